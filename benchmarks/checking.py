"""Checks whole results on the device, where the numpy reference would take minutes."""

import itertools
import math

import numpy as np
import torch

import reference
from reference import weighted
from tilebridge.cases.case import Case
from tilebridge.running.tensors import pytorch, pytorch_forward, to_array, to_tensor
from tiling.families.weighted import Resize
from tiling.problems import Problem

_SCALES = (0.7, 1.2, 1.5, 1.7, 2.0, 2.3, 3.0)
_PROBED = [("3-D forward", "upsample_nearest", (1, 1, 1, 1)), ("2-D backward", "upsample_nearest2d_grad", (1, 1, 1))]


class Checker:
    """Sums in float64, by the sources that PyTorch's forward picks out of a ramp, or by the reference's weights."""

    def __init__(self, problem: Problem, operand: torch.Tensor) -> None:
        self._sums, self._info = problem.sums, torch.finfo(operand.dtype)
        if isinstance(problem, Resize):
            self._exact, self._magnitudes, self._terms = _weighted_sums(problem, operand)
            return
        if not problem.backward:
            self._exact = pytorch_forward(problem, operand)
            return
        count = math.prod(problem.input_shape)
        ramp = torch.arange(count, dtype=torch.float64, device=operand.device).view(problem.input_shape)
        sources, values = pytorch_forward(problem, ramp).long().flatten(), operand.double().flatten()
        self._exact, self._magnitudes, self._terms = (
            torch.zeros_like(ramp).flatten().index_add_(0, sources, terms).view_as(ramp)
            for terms in (values, values.abs(), torch.ones_like(values))
        )

    def is_right(self, result: torch.Tensor, rounds_often: bool = False) -> bool:
        """By our bound; or, with `rounds_often`, by one that allows a rounding to the dtype at every addition."""
        if not self._sums:
            return torch.equal(result, self._exact)
        half_ulp = self._exact.abs().clamp(min=self._info.tiny).log2().floor().exp2() * self._info.eps / 2
        slack = self._terms * self._magnitudes * (self._info.eps / 2 if rounds_often else 2.0**-24)
        return bool(((result.double() - self._exact).abs() <= half_ulp + slack).all())


def _weighted_sums(problem: Resize, operand: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The sums, those of the terms' magnitudes, and the count in the error bound."""
    real = np.float64 if problem.dtype == "float64" else np.float32
    how = problem.scales, problem.mode, problem.align_corners, real
    exact, magnitudes, terms = operand.double(), operand.double().abs(), operand.new_ones((), dtype=torch.float64)
    for axis, (inputs, weights) in weighted.all_taps(problem.input_size, problem.output_size, *how).items():
        matrix = np.zeros((problem.input_shape[axis], problem.output_shape[axis]))
        np.add.at(matrix, (inputs, np.arange(inputs.shape[1])), weights)
        by = torch.from_numpy(matrix.T if problem.backward else matrix).to(operand.device)
        exact, magnitudes = (
            (values.movedim(axis, -1) @ each).movedim(-1, axis)
            for values, each in ((exact, by), (magnitudes, by.abs()))
        )
        terms = terms * by.count_nonzero(0).view(-1, *[1] * (operand.dim() - 1 - axis))
    return exact, magnitudes, terms + len(problem.output_size)


def nearest_disagreements(device: torch.device, longest: int) -> dict[str, list[list[float | None]]]:
    """The lengths and scales at which PyTorch's nearest operators differ from the reference on `device`."""
    lengths = range(1, longest + 1)
    resizes: list[tuple[int, int, float | None]] = [(n, m, None) for n in lengths for m in lengths]
    resizes += [(n, int(n * scale), scale) for n in lengths for scale in _SCALES if n * scale >= 1]
    found: dict[str, list[list[float | None]]] = {}
    for (name, op, lead), exact in itertools.product(_PROBED, (False, True)):
        differing = found[name + ", exact" * exact] = []
        for inputs, outputs, scale in resizes:
            resize = {"output_size": (*lead[2:], outputs), "scales": (*(None for _ in lead[2:]), scale)}
            case = Case.of(op, dtype="float32", input_shape=(*lead, inputs), exact=exact, **resize)
            shape = case.problem.operand_shape
            ramp = np.arange(1, shape[-1] + 1, dtype=np.float32).reshape(shape)
            theirs = to_array(pytorch(case.problem, to_tensor(ramp, device=device)))
            if not np.array_equal(theirs, case.call(reference, ramp)):
                differing.append([inputs, outputs, scale])
    return found
