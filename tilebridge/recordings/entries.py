"""Turns the arguments that msprobe recorded for a function into a case of ours."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tiling import checks
from tiling.families.pad_maps import MODES
from tiling.families.weighted import RANKS


class Operators(NamedTuple):
    forward: str | None  # None for a view, which has no kernel
    backward: str
    keywords: dict[str, Any]  # besides the dtype and the input's shape


def _plain(recorded: Any) -> Any:
    if isinstance(recorded, list):
        return [_plain(item) for item in recorded]
    if isinstance(recorded, dict) and recorded.get("type") == "torch.Tensor":
        if recorded["shape"] != []:
            return recorded
        return recorded["Max"] if "float" in recorded["dtype"] else int(recorded["Max"])
    return recorded["value"] if isinstance(recorded, dict) else recorded


def _resize(
    result: dict[str, Any],
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Operators | None:
    keywords = {"output_size": result["shape"][2:], "scales": None if recompute_scale_factor else scale_factor}
    if mode in ("nearest", "nearest-exact"):
        backward = f"upsample_nearest{3 if len(result['shape']) == 5 else 2}d_grad"
        return Operators("upsample_nearest", backward, keywords | {"exact": mode == "nearest-exact"})
    if mode in RANKS and not antialias:
        return Operators("resize", "resize_grad", keywords | {"mode": mode, "align_corners": bool(align_corners)})
    return None


def _pad(result: dict[str, Any], input: Any, pad: Any, mode: str = "constant", value: Any = None) -> Operators | None:
    if mode not in MODES:
        return None
    named = {("circular", 4): "circular_pad_grad", ("circular", 6): "circular_pad_grad"}
    backward = (named | {("reflect", 6): "reflection_pad3d_grad"}).get((mode, len(checks.integers("pad", pad))))
    return Operators("pad", backward or "pad_grad", {"pad": pad, "mode": mode})


def _unfold(result: dict[str, Any], self: Any, dimension: int, size: int, step: int) -> Operators:
    return Operators(None, "unfold_grad", {"dim": dimension, "size": size, "step": step})


FUNCTIONS: dict[str, Callable[..., Operators | None]] = {
    "Functional.interpolate": _resize,
    "Functional.upsample": _resize,
    "Functional.upsample_nearest": _resize,
    "Functional.upsample_bilinear": partial(_resize, mode="bilinear", align_corners=True),
    "Functional.pad": _pad,
    "Tensor.unfold": _unfold,
}


def operand_of(forward: dict[str, Any]) -> dict[str, Any]:
    positional, named = forward["input_args"], forward.get("input_kwargs") or {}
    return dict(positional[0] if positional else named["input"])


def operators_of(function: str, forward: dict[str, Any]) -> Operators | None:
    """None for a call that is of no family of ours, such as a constant pad."""
    named = {name: _plain(value) for name, value in (forward.get("input_kwargs") or {}).items()}
    return FUNCTIONS[function](forward["output"][0], *_plain(forward["input_args"]), **named)
