"""Reads options as people type them."""

import difflib
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tiling import PLATFORMS, Platform, checks
from tiling.ascend import RULES

T = TypeVar("T")

_DTYPES = {name: name for name in checks.ELEMENT_BYTES if not name.startswith("float8")} | {
    alias: name
    for name, aliases in {
        "float16": "fp16 f16 half",
        "bfloat16": "bf16",
        "float32": "fp32 f32 float single",
        "float64": "fp64 f64 double",
    }.items()
    for alias in aliases.split()
}
_LAYOUTS = {
    **dict.fromkeys(["contiguous", "contiguous_format", "channels_first", "nd", "ncl", "nchw", "ncdhw"], "contiguous"),
    **dict.fromkeys(["channels_last", "channels_last_3d", "nlc", "nhwc", "ndhwc"], "channels_last"),
    "nc1hwc0": "nc1hwc0",
}
_NEEDED = {"upsample": (), "unfold": ("dim", "size", "step"), "pad": ("pad",)}
_OPTIONAL = {"upsample": ("output_size", "scales", "exact"), "unfold": (), "pad": ()}


def _bare(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).strip().lower()
    return re.sub(r"[\s_-]", "", re.sub(r"^(torch|np|numpy|ml_dtypes)\.", "", plain))


def name(what: str, text: str, meanings: Mapping[str, str]) -> str:
    """What `text` means, whatever its letter case and punctuation."""
    by_bare = {_bare(spelling): meaning for spelling, meaning in meanings.items()}
    if _bare(text) in by_bare:
        return by_bare[_bare(text)]
    close = "".join(f" (is it {by_bare[match]}?)" for match in difflib.get_close_matches(_bare(text), by_bare, 1))
    raise ValueError(f"unknown {what} {text!r}{close}; valid ones are {', '.join(dict.fromkeys(meanings.values()))}")


def numbers(option: str, text: str, convert: Callable[[str], T], example: str) -> list[T]:
    """`2,3,8`, `2x3x8`, `2 3 8`, `(2, 3, 8)`, `[2, 3, 8]` or `torch.Size([2, 3, 8])`."""
    plain = unicodedata.normalize("NFKC", text).lower().replace("−", "-").strip().removeprefix("torch.size")
    plain = plain.strip("()[] \t").removesuffix(",")
    try:
        return [convert(item) for item in re.split(r"\s*[,x×*;]\s*|\s+", plain)] if plain else []
    except ValueError:
        raise ValueError(f"{option} takes numbers such as {example}, got {text!r}") from None


def operator(text: str) -> str:
    return name("operator", text, {op: op for op in RULES})


def platform(text: str) -> str | Platform:
    if "," not in text:
        return name("platform", text, {alias: full for full in PLATFORMS for alias in (full, full[len("ascend") :])})
    fields = numbers("--platform", text, int, "32,16,196352,16777216")
    if len(fields) != 4:
        raise ValueError(f"--platform takes vector cores, cube cores, buffer bytes and workspace bytes, got {text!r}")
    return Platform(*fields)


def _flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def problem(op: str, shape: str | None, dtype: str | None, layout: str | None, **options: Any) -> dict[str, Any]:
    """The keywords of a problem, from the options that the commands share. Those not given are None."""
    family = next(family for family in _NEEDED if family in op)
    given = {keyword: value for keyword, value in options.items() if value is not None}
    if stray := [_flag(keyword) for keyword in given if keyword not in _NEEDED[family] + _OPTIONAL[family]]:
        raise ValueError(f"{op} does not take {', '.join(stray)}")
    missing = ["--shape"] * (shape is None) + [_flag(keyword) for keyword in _NEEDED[family] if keyword not in given]
    if missing or shape is None:
        raise ValueError(f"{op} needs {', '.join(missing)}")

    input_shape = checks.shape("--shape", numbers("--shape", shape, int, "2,3,8,8"))
    keywords = given | {"input_shape": input_shape, "dtype": name("dtype", dtype or "float32", _DTYPES)}
    layout = name("layout", layout or "contiguous", _LAYOUTS)
    if layout != "contiguous":
        if family == "unfold":
            raise ValueError(f"{op} takes only the layout contiguous, got {layout}")
        keywords["layout"] = layout
    if family == "pad":
        keywords["pad"] = numbers("--pad", given["pad"], int, "1,1,2,2")
    if family == "upsample":
        keywords |= _sizes(op, input_shape[2 : 4 if layout == "nc1hwc0" else None], given)
    return keywords


def _sizes(op: str, inputs: tuple[int, ...], given: dict[str, Any]) -> dict[str, Any]:
    def per_axis(keyword: str, convert: Callable[[str], Any], example: str) -> tuple[Any, ...]:
        values = numbers(_flag(keyword), given[keyword], convert, example)
        return checks.per_axis(_flag(keyword), values[0] if len(values) == 1 else values, len(inputs))

    def scale(text: str) -> float | None:
        return None if text in ("none", "null") else float(text)

    scales = (
        [checks.scale("--scales", s) for s in per_axis("scales", scale, "2 or 1.5,2")] if "scales" in given else None
    )
    if "output_size" in given:
        return {"output_size": per_axis("output_size", int, "16,16"), "scales": scales}
    if scales is None or None in scales:
        raise ValueError(f"{op} needs --output-size, or --scales for every spatial axis")
    sizes = [math.floor(min(length * (s or 0), 2**63)) for length, s in zip(inputs, scales, strict=True)]
    return {"output_size": sizes, "scales": scales}
