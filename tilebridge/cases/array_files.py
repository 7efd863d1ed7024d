"""Reads one array as `.npy`, `.npz`, `.pt`, `.safetensors` or raw little-endian `.bin`, and writes it."""

import math
import os
import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tiling.layouts import memory_order

FORMATS = ".npy, .npz, .pt, .safetensors or .bin"
_NPY_CAUSES = {  # by the words of numpy's own message
    "Python objects": "holds pickled objects, which are never loaded",
    "allow_pickle": "holds pickled objects, which are never loaded",
    "mmap length": "is truncated",
    "magic string is not correct": "was not written by numpy.save: it may be a pickle, an archive or raw bytes",
}
_HALVES = ("float16", "bfloat16")
_MOST_HEADER_BYTES = 2**16


def path_of(option: str, text: str | Path) -> Path:
    if not os.fspath(text):
        raise ValueError(f"{option} is empty: is a variable of the shell unset?")
    return Path(os.path.expanduser(text))


def read(path: Path, shape: tuple[int, ...], dtype: np.dtype, layout: str, *, widens: bool = False) -> np.ndarray:
    """The array in logical order, mapped rather than loaded where the format allows.

    `layout` is the order of a file without axes. 16-bit values may be saved as float32, and with `widens` the reverse.
    """
    suffix, size = path.suffix.lower(), path.stat().st_size
    if suffix not in (".bin", ".npy", ".npz", ".pt", ".pth", ".safetensors") or not path.is_file():
        raise ValueError(f"{path} must be a {FORMATS} file")
    if suffix == ".bin":
        array = _read_raw(path, size, shape, dtype)
    else:
        array = _read_numpy(path, shape, dtype) if suffix in (".npy", ".npz") else _read_torch(path)
    if array.shape == (math.prod(shape),):
        array = from_flat(array, shape, layout)
    array = _converted(path, array, dtype, widens)
    if array.shape != shape:
        raise ValueError(f"{path} has shape {array.shape}, but {shape} is expected, in PyTorch's order of axes")
    return array


def is_channels_last(array: np.ndarray) -> bool:
    """Whether its strides are in that order, and not in the contiguous one as well."""

    def in_order(layout: str) -> bool:
        strides = [array.strides[axis] for axis in memory_order(array.ndim, layout) if array.shape[axis] > 1]
        return 0 not in strides and strides == sorted(strides, reverse=True)

    return array.ndim in (4, 5) and in_order("channels_last") and not in_order("contiguous")


def from_flat(flat: np.ndarray, shape: tuple[int, ...], layout: str) -> np.ndarray:
    order = memory_order(len(shape), layout)
    return flat.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())


def to_flat(array: np.ndarray, layout: str) -> np.ndarray:
    return array.transpose(memory_order(array.ndim, layout)).ravel()


def write_raw(file: BinaryIO, array: np.ndarray, layout: str) -> None:
    """Through Python's own file, since numpy's `tofile` and `save` miss a failure of their last write."""
    file.write(to_flat(array, layout).view(np.uint8).data)


def write_npy(file: BinaryIO, array: np.ndarray) -> None:
    header = np.lib.format.header_data_from_array_1_0(array) | {"fortran_order": False}
    np.lib.format.write_array_header_1_0(file, header)
    write_raw(file, array, "contiguous")


def _converted(path: Path, array: np.ndarray, dtype: np.dtype, widens: bool) -> np.ndarray:
    held = array.dtype.newbyteorder("=")
    if held == dtype or (widens and held.name in _HALVES and dtype == np.float32):
        return array.astype(dtype, copy=False)
    if held == np.float32 and dtype.name in _HALVES:
        with np.errstate(over="ignore", invalid="ignore"):
            narrow = array.astype(dtype)
            if np.array_equal(narrow, array, equal_nan=True):
                return narrow
    raise ValueError(f"{path} holds {array.dtype.name}, but the problem's dtype is {dtype.name}: see --dtype")


def _read_raw(path: Path, size: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    expected = math.prod(shape) * dtype.itemsize
    if size and size == 2 * expected and dtype.name in _HALVES:
        dtype = np.dtype(np.float32)
    elif size != expected:
        hint = ": see --dtype" if size and expected in (2 * size, size / 2) else ""
        raise ValueError(f"{path} has {size} bytes, but {dtype.name} of shape {shape} takes {expected} bytes{hint}")
    return np.asarray(np.memmap(path, dtype, "r")) if size else np.empty(0, dtype)


def _read_numpy(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    try:
        if path.suffix.lower() == ".npy":
            array = np.asarray(np.lib.format.open_memmap(path, "r"))
        else:
            with zipfile.ZipFile(path) as archive:
                entry = _only(path, archive.infolist(), archive.namelist())
                if entry.file_size > 8 * math.prod(shape) + _MOST_HEADER_BYTES:
                    raise _Unusable(f"{path} unpacks to {entry.file_size} bytes, too many for shape {shape}")
                array = np.lib.format.read_array(archive.open(entry))
    except _Unusable:
        raise
    except Exception as error:  # a damaged header can raise whatever Python's tokenizer and parser raise
        cause = next((text for sign, text in _NPY_CAUSES.items() if sign in str(error)), "is truncated or damaged")
        raise ValueError(f"{path} {cause} ({error})") from None
    if array.dtype.str[1:] in ("V2", "u2", "i2") and array.dtype != dtype:  # the format has no name for bfloat16
        if dtype.name != "bfloat16":
            raise ValueError(f"{path} holds {array.dtype}, not {dtype}; if those are bfloat16, say --dtype bfloat16")
        return array.astype(array.dtype.newbyteorder("="), copy=False).view(dtype)
    return array


def _read_torch(path: Path) -> np.ndarray:
    import torch

    from tilebridge.running.tensors import to_array

    try:
        with warnings.catch_warnings(action="ignore"):
            if path.suffix.lower() == ".safetensors":
                from safetensors.torch import load_file

                loaded: Any = load_file(path)
            else:
                loaded = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(f"{path} holds pickled objects other than tensors, which are never loaded") from None
    except Exception as error:  # as for .npy
        raise ValueError(f"{path} is truncated, or is not what its name says ({error!r:.120})") from None
    if isinstance(loaded, (tuple, list, dict)):
        named = loaded if isinstance(loaded, dict) else dict(enumerate(loaded))
        named = {name: value for name, value in named.items() if value is not None}
        loaded = _only(path, list(named.values()), list(named))
    if not isinstance(loaded, torch.Tensor):
        raise ValueError(f"{path} must hold one tensor, got a {type(loaded).__name__}")
    unusual = loaded.is_complex() or loaded.is_quantized or loaded.is_meta or loaded.is_nested
    if unusual or loaded.layout != torch.strided:
        kind = "nested" if loaded.is_nested else "meta" if loaded.is_meta else loaded.layout
        raise ValueError(f"{path} must hold a dense tensor of real values, got a {kind} one of {loaded.dtype}")
    return to_array(loaded)


class _Unusable(ValueError):
    """A sound file that holds the wrong thing."""


def _only(path: Path, values: list[Any], names: list[Any]) -> Any:
    if len(values) != 1:
        raise _Unusable(f"{path} must hold one tensor, got {len(values)} entries: {names!r:.120}")
    return values[0]
