"""Whether tensors share elements, decided exactly from addresses and strides. No memory is read."""

from types import SimpleNamespace

import numpy as np
import torch

_EFFORT = 10**6  # interleavings too intricate to settle within this count as overlapping


def _footprint(tensor: torch.Tensor) -> np.ndarray:
    size = tensor.element_size()
    interface = {
        "version": 3,
        "typestr": f"V{size}",
        "data": (tensor.data_ptr(), True),
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * size for stride in tensor.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _share(a: np.ndarray, b: np.ndarray) -> bool:
    try:
        return bool(np.shares_memory(a, b, _EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.numel() > 0 and b.numel() > 0 and _share(_footprint(a), _footprint(b))


def overlaps_itself(tensor: torch.Tensor) -> bool:
    """Two indices that meet first differ on some axis; there, slice 0 meets the later slices."""
    if tensor.is_contiguous():
        return False
    footprint = _footprint(tensor)
    faces = (footprint[(0,) * axis] for axis in range(tensor.dim()))
    return any(_share(face[:1], face[1:]) for face in faces)
