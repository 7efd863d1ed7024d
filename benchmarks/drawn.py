"""Seeded random calls. They show how often a shape that no tile was tuned for misses the limits."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice
from random import Random
from typing import Any

import torch

from benchmarks import workloads
from benchmarks.workloads import CHANNELS_LAST, DTYPES, Workload

GROUP = "random"
CALLS = 100  # of each kind
BYTES = range(10**7, 3 * 10**8)

_BATCHES = 1, 2, 4, 8, 16, 32, 64
_CHANNELS = 1, 3, 4, 8, 16, 19, 21, 32, 64, 96, 128, 150, 256, 512, 768
_SIDES = {1: (200, 20000), 2: (8, 512), 3: (8, 128)}  # by the number of axes
_FACTORS = 0.25, 0.5, 1.5, 2, 2, 2, 3, 4, 4, 8, 16
_UNEVEN = 1.1, 6


def _length(random: Random, least: int, most: int) -> int:
    """Each doubling is as likely as the next. Half are multiples of 8."""
    unit = random.choice((1, 8))
    return max(round(least * (most / least) ** random.random() / unit), 1) * unit


def _tensor(random: Random, axes: int) -> dict[str, Any]:
    sides = [_length(random, *_SIDES[axes]) for _ in range(axes)]
    sides[-1] = random.choice((sides[-1], sides[max(axes - 2, 0)]))
    shape = random.choice(_BATCHES), random.choice(_CHANNELS), *sides
    layout = random.choice((None, CHANNELS_LAST)) if axes > 1 else None
    return {"dtype": random.choice(DTYPES), "shape": shape, "layout": layout}


def _resized(random: Random, axes: int) -> dict[str, Any]:
    call, factor = _tensor(random, axes), random.choice((*_FACTORS, random.uniform(*_UNEVEN)))
    return call | {"output_size": tuple(int(side * factor) for side in call["shape"][2:])}


def _either(random: Random, forward: str, gradient: str, call: dict[str, Any]) -> Workload:
    op = random.choice((forward, gradient))
    return workloads.dense(f"{op},{workloads.label(call)}", GROUP, op, **call)


def _weighted(mode: str, axes: int, random: Random) -> Workload:
    how = {"mode": mode, "align_corners": random.random() < 1 / 4}
    return _either(random, "resize", "resize_grad", _resized(random, axes) | how)


def _nearest(random: Random) -> Workload:
    axes = random.choice((1, 2, 2, 3))
    return _either(random, "upsample_nearest", f"upsample_nearest{max(axes, 2)}d_grad", _resized(random, axes))


def _pad(random: Random) -> Workload:
    axes, most = random.choice((1, 2, 2, 3)), random.choice((1, 1, 2, 3, 7))
    pad = random.choice(((most,) * 2 * axes, tuple(random.randint(0, most) for _ in range(2 * axes))))
    how = {"pad": pad, "mode": random.choice(("circular", "reflect", "replicate"))}
    return _either(random, "pad", "pad_grad", _tensor(random, axes) | how)


def _unfold(random: Random) -> Workload:
    size, channels = _length(random, 2, 512), random.choice(((), (random.choice(_CHANNELS),)))
    shape = _length(random, 1, 4096), 2 * size + _length(random, *_SIDES[1]), *channels
    step = random.choice((1, max(size // 4, 1), max(size // 2, 1), size))
    call = {"dtype": random.choice(DTYPES), "shape": shape, "dim": 1, "size": size, "step": step}
    return _either(random, "unfold_grad", "unfold_grad", call)


def _permuted(random: Random) -> Workload:
    """The operand's axes lie in memory in a random order."""
    workload = random.choice((partial(_weighted, "bilinear", 2), _nearest, _pad, _unfold))(random)
    shape = workload.case.problem.operand_shape
    order = tuple(random.sample(range(len(shape)), len(shape)))
    strides = torch.empty_permuted(shape, order, device="meta").stride()
    return replace(workload, name=f"{workload.name},{workloads.label({'order': order})}", strides=strides)


def _varied_twice(random: Random) -> Workload:
    """A linear or replicating workload, with two of the changes that make its variations."""
    _, op, call = random.choice(workloads.varied_calls())
    for _ in range(2):
        call = call | random.choice(list(workloads.changes(call)))
    return _either(random, op, f"{op}_grad", call)


_KINDS: dict[str, Callable[[Random], Workload]] = {
    "varied": _varied_twice,
    "linear": partial(_weighted, "linear", 1),
    "bilinear": partial(_weighted, "bilinear", 2),
    "trilinear": partial(_weighted, "trilinear", 3),
    "bicubic": partial(_weighted, "bicubic", 2),
    "nearest": _nearest,
    "pad": _pad,
    "unfold": _unfold,
    "permuted": _permuted,
}


def calls() -> Iterator[Workload]:
    """Each name begins with its kind."""
    for kind, draw in _KINDS.items():
        every = (draw(Random(f"{kind} {number}")) for number in count())
        for workload in islice((found for found in every if found.bytes in BYTES), CALLS):
            yield replace(workload, name=f"{kind}/{workload.name}")
