"""Reads options as people type them, and writes them back."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from tiling import PLATFORMS, Platform, checks
from tiling.ascend.platforms import ALIASES

if TYPE_CHECKING:
    from tilebridge.families import Family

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
LAYOUTS = {
    **dict.fromkeys(["contiguous", "contiguous_format", "channels_first", "nd", "ncl", "nchw", "ncdhw"], "contiguous"),
    **dict.fromkeys(["channels_last", "channels_last_3d", "nlc", "nhwc", "ndhwc"], "channels_last"),
    "nc1hwc0": "nc1hwc0",
}
_PREFIX = re.compile(r"^((torch\.ops\.)?aten(\.|::)|(torch|np|numpy|ml_dtypes)\.|(dt|acl)_)")


def _bare(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).strip().lower()
    return re.sub(r"[\s_-]", "", _PREFIX.sub("", plain))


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


def platform(text: str) -> str | Platform:
    if "," not in text:
        known = {_bare(alias).removeprefix("ascend"): ALIASES.get(alias, alias) for alias in (*PLATFORMS, *ALIASES)}
        if (part := _bare(text).removeprefix("ascend")) in known:
            return known[part]
        raise ValueError(  # a similar name is no guide to the number of cores
            f"unknown platform {text!r}; valid ones are {', '.join(PLATFORMS)}. For any other part, give its four "
            "fields: vector cores, cube cores, buffer bytes and workspace bytes, as in --platform 48,24,196352,16777216"
        )
    fields = numbers("--platform", text, int, "32,16,196352,16777216")
    if len(fields) != 4:
        raise ValueError(f"--platform takes vector cores, cube cores, buffer bytes and workspace bytes, got {text!r}")
    return Platform(*fields)


def flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def as_words(keywords: dict[str, Any]) -> list[str]:
    """The options that state `keywords`."""
    words = []
    for keyword, value in keywords.items():
        option = flag(keyword.replace("input_shape", "shape"))
        if value is True:
            words.append(option)
        elif isinstance(value, list):
            words += [option, ",".join(map(str, value)) or "()"]
        elif value is not None and value is not False and (keyword, value) != ("layout", "contiguous"):
            words += [option, str(value)]
    return words


def printable(text: str) -> str:
    """With escapes for what a terminal would act on, such as a newline in a file's name."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def problem(
    op: str, family: "type[Family]", shape: str | None, dtype: str | None, layout: str | None, **options: Any
) -> dict[str, Any]:
    """The keywords of a problem, from the options that the commands share. Those not given are None."""
    given = {keyword: value for keyword, value in options.items() if value is not None}
    if stray := [flag(keyword) for keyword in given if keyword not in family.options]:
        raise ValueError(f"{op} does not take {', '.join(stray)}")
    missing = ["--shape"] * (shape is None) + [
        flag(key) for key in family.options if key not in (*given, *family.optional)
    ]
    if missing or shape is None:
        raise ValueError(f"{op} needs {', '.join(missing)}")

    given["input_shape"] = checks.shape("--shape", numbers("--shape", shape, int, "2,3,8,8"))
    given["dtype"] = name("dtype", dtype or "float32", _DTYPES)
    if layout and "layout" in family.optional:
        given["layout"] = name("layout", layout, LAYOUTS)
    elif layout and name("layout", layout, LAYOUTS) != "contiguous":
        raise ValueError(f"{op} takes only the layout contiguous, got {layout}")
    return given | family.parse(op, given)
