"""How a dense tensor lies in memory."""

LAYOUTS = ("contiguous", "channels_last")


def has_channels_last(rank: int, spatial_axes: int) -> bool:
    """Whether a tensor can count as channels-last: only batched 2-D and 3-D ones do."""
    return spatial_axes in (2, 3) and rank == spatial_axes + 2


def memory_order(rank: int, layout: str) -> list[int]:
    """The axes from the slowest to the fastest."""
    return [0, *range(2, rank), 1] if layout == "channels_last" else list(range(rank))


def dense_strides(shape: tuple[int, ...], layout: str) -> tuple[int, ...]:
    strides, stride = [0] * len(shape), 1
    for axis in reversed(memory_order(len(shape), layout)):
        strides[axis], stride = stride, stride * max(shape[axis], 1)
    return tuple(strides)
