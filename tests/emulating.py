"""A second process that runs compiled kernels in the PTX emulator: one process cannot both interpret and compile."""

import functools
import gc
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor


def _start():
    os.environ.pop("TRITON_INTERPRET", None)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from ptx_emulator import EmulatedDriver  # only now, since Triton reads its variable when it is imported

    EmulatedDriver()
    gc.set_threshold(50_000)  # Triton makes millions of short-lived objects


@functools.cache
def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start)


def _call(message):
    function, arguments = pickle.loads(message)
    return pickle.dumps(function(*arguments))


def emulated(function, *arguments):
    """`function(*arguments)` in that process. Plain pickling copies a tensor with its strides and storage offset."""
    return pickle.loads(_process().submit(_call, pickle.dumps((function, arguments))).result())
