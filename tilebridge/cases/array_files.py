"""Reads and writes one array as `.npy`, `.pt` or raw little-endian `.bin`."""

import math
import pickle
import warnings
from pathlib import Path

import numpy as np

from tiling.layouts import memory_order

_NPY_CAUSES = {  # by the words of numpy's own message
    "Python objects": "holds pickled objects, which are never loaded",
    "mmap length": "is truncated",
    "magic string is not correct": "was not written by numpy.save: it may be a pickle, an archive or raw bytes",
}


def read(path: str | Path, shape: tuple[int, ...], dtype: np.dtype, layout: str) -> np.ndarray:
    """The array in logical order, mapped rather than loaded where the format allows."""
    path = Path(path).expanduser()
    suffix, size = path.suffix.lower(), path.stat().st_size
    if suffix not in (".bin", ".npy", ".pt", ".pth") or not path.is_file():
        raise ValueError(f"{path} must be a .npy, .pt or .bin file")
    if suffix == ".bin":
        return _read_raw(path, size, shape, dtype, layout)
    array = _read_npy(path, dtype) if suffix == ".npy" else _read_pt(path)
    if array.dtype.newbyteorder("=") != dtype:
        raise ValueError(f"{path} holds {array.dtype.name}, but the problem's dtype is {dtype.name}: see --dtype")
    if array.shape != shape:
        raise ValueError(f"{path} has shape {array.shape}, but {shape} is expected, in PyTorch's order of axes")
    return array.astype(dtype, copy=False)


def write_raw(path: Path, array: np.ndarray, layout: str) -> None:
    np.ascontiguousarray(array.transpose(memory_order(array.ndim, layout))).tofile(path)


def _read_raw(path: Path, size: int, shape: tuple[int, ...], dtype: np.dtype, layout: str) -> np.ndarray:
    expected = math.prod(shape) * dtype.itemsize
    if size != expected:
        raise ValueError(f"{path} has {size} bytes, but {dtype.name} of shape {shape} takes {expected} bytes")
    order = memory_order(len(shape), layout)
    flat = np.asarray(np.memmap(path, dtype, "r")) if size else np.empty(0, dtype)
    return flat.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())


def _read_npy(path: Path, dtype: np.dtype) -> np.ndarray:
    try:
        array = np.asarray(np.lib.format.open_memmap(path, "r"))
    except Exception as error:  # a damaged header can raise whatever Python's tokenizer and parser raise
        cause = next((text for sign, text in _NPY_CAUSES.items() if sign in str(error)), "is truncated or damaged")
        raise ValueError(f"{path} {cause} ({error})") from None
    if array.dtype.str[1:] in ("V2", "u2", "i2") and array.dtype != dtype:  # the format has no name for bfloat16
        if dtype.name != "bfloat16":
            raise ValueError(f"{path} holds {array.dtype}, not {dtype}; if those are bfloat16, say --dtype bfloat16")
        return array.astype(array.dtype.newbyteorder("="), copy=False).view(dtype)
    return array


def _read_pt(path: Path) -> np.ndarray:
    import torch

    from tilebridge.running.tensors import to_array

    try:
        with warnings.catch_warnings(action="ignore"):
            loaded = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(f"{path} holds pickled objects other than tensors, which are never loaded") from None
    except Exception as error:  # as for .npy
        raise ValueError(f"{path} is truncated or was not written by torch.save ({error!r:.120})") from None
    if not isinstance(loaded, torch.Tensor):
        raise ValueError(f"{path} must hold one tensor, got a {type(loaded).__name__}")
    if loaded.layout != torch.strided or loaded.is_complex() or loaded.is_quantized or loaded.is_meta:
        raise ValueError(f"{path} must hold a dense tensor of real values, got {loaded.layout} {loaded.dtype}")
    return to_array(loaded)
