"""The switch that routes PyTorch's own operators to our kernels, in every thread."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch

from tiling import checks
from triton_kernels import devices, dispatching, internals, locks
from triton_kernels.operators import ROUTES

_DTYPES = {getattr(torch, name) for name in checks.SUMMED_DTYPES}
_CPU = torch.device("cpu")
_COMPOSITE = "CompositeImplicitAutograd"  # such an operator has no backward of its own, so it is taken above autograd


class Routing(NamedTuple):
    """How many calls of each ATen operator went to our kernels, and how many on to PyTorch's."""

    routed: Counter[str]
    fell_back: Counter[str]


_lock = locks.fork_safe()
_requests: dict[object, set[str]] = {}  # the families of each enable() still in force, oldest first
_libraries: dict[str, torch.library.Library] = {}
_counts = Routing(Counter(), Counter())


def enable(only: str | Iterable[str] | None = None) -> None:
    """Routes PyTorch's operators to our kernels until the matching `disable()`.

    `only` chooses among "upsample", "circular_pad", "reflection_pad", "replication_pad" and "unfold". Calls nest: a
    family is routed while any call that chose it is in force.
    """
    _request(only)


def disable() -> None:
    """Undoes the latest `enable()` that is still in force, if there is one."""
    with _lock:
        _release(next(reversed(_requests), None))


@contextlib.contextmanager
def enabled(only: str | Iterable[str] | None = None) -> Iterator[None]:
    """`enable(only)` for the length of a `with` block."""
    token = _request(only)
    try:
        yield
    finally:
        _release(token)


def routing(*, reset: bool = False) -> Routing:
    """The calls that the switch has seen, by ATen operator name. `reset` starts the count anew."""
    with _lock:
        counts = Routing(*(counter.copy() for counter in _counts))
        if reset:
            for counter in _counts:
                counter.clear()
    return counts


def _request(only: str | Iterable[str] | None) -> object:
    names = ROUTES if only is None else [only] if isinstance(only, str) else only
    families, token = {checks.choice("only", name, ROUTES) for name in names}, object()
    with _lock:
        _requests[token] = families
        for family in families - _libraries.keys():
            _libraries[family] = _override(ROUTES[family])
    return token


def _release(token: object) -> None:
    with _lock:
        _requests.pop(token, None)
        for family in _libraries.keys() - set().union(*_requests.values()):
            internals.destroy_library(_libraries.pop(family))


def _override(operators: dict[str, Callable[..., torch.Tensor]]) -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, ours in operators.items():
            # Only the kernels that PyTorch has are replaced. One more would change how tracers treat the operator,
            # and they remember that after the switch is off.
            for key in ("CPU", "CUDA", _COMPOSITE):
                if internals.has_own_kernel(f"aten::{name}", key):
                    theirs = torch.library.get_kernel(f"aten::{name}", "CPU" if key == _COMPOSITE else key)
                    library.impl(name, _router(name, ours, theirs, key == _COMPOSITE), key, with_keyset=True)
    return library


def _router(name: str, ours: Callable[..., torch.Tensor], theirs: Any, composite: bool) -> Callable[..., torch.Tensor]:
    @internals.never_compiled
    def route(keyset: Any, operand: torch.Tensor, *arguments: Any) -> torch.Tensor:
        try:
            result = ours(operand, *arguments) if _takes(operand, composite) else None
        except checks.Refusal:
            result = None
        with _lock:
            (_counts.fell_back if result is None else _counts.routed)[name] += 1
        return theirs.call_boxed(keyset, operand, *arguments) if result is None else result

    return route


def _takes(operand: torch.Tensor, composite: bool) -> bool:
    if composite and (dispatching.is_traced(operand) or operand.layout != torch.strided or operand.is_nested):
        return False
    on_our_device = devices.accepts(_CPU) if operand.is_cpu else operand.is_cuda
    return on_our_device and operand.dtype in _DTYPES and operand.numel() > 0
