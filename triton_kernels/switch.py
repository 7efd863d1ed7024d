"""The switch that routes PyTorch's own operators to our kernels, in every thread."""

import contextlib
import functools
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from tiling import checks
from triton_kernels import devices, dispatching, internals, locks, sharding
from triton_kernels.operators import BYPASSES, ROUTES
from triton_kernels.operators.base import FLOATS, Bypass
from triton_kernels.routings import Routing

_CPU = torch.device("cpu")
_COMPOSITE = "CompositeImplicitAutograd"  # such an operator has no backward of its own, so it is taken above autograd

_NOT_ON_SHARDS = "_pad_circular", "unfold_backward"  # the first gets a DTensor whole, and PyTorch cannot unfold one

_lock = locks.fork_safe()
_requests: dict[object, set[str]] = {}  # the families of each enable() still in force, oldest first
_overrides: dict[str, contextlib.ExitStack] = {}
_routed: Counter[str] = Counter()
_reasons: Counter[tuple[str, str]] = Counter()
_was_on = False


def _outside_graphs(function: internals.F) -> internals.F:
    """Compiled code breaks its graph for such a function, and traces none of it."""
    internals.never_compiled(function)

    @functools.wraps(function)
    @internals.never_compiled
    def call(*arguments: Any, **keywords: Any) -> Any:
        return (torch.compiler.disable(function) if is_dynamo_compiling() else function)(*arguments, **keywords)

    return call  # type: ignore[return-value]


@_outside_graphs
def enable(only: str | Iterable[str] | None = None) -> None:
    """Routes PyTorch's operators to our kernels until the matching `disable()`.

    `only` chooses among "upsample" (nearest), "upsample_linear", "upsample_bicubic", "circular_pad", "reflection_pad",
    "replication_pad" and "unfold". Calls nest: a family is routed while any call that chose it is in force.
    """
    _request(only)


@_outside_graphs
def disable() -> None:
    """Undoes the latest `enable()` that is still in force, if there is one."""
    with _lock:
        _release(next(reversed(_requests), None))


@contextlib.contextmanager
def enabled(only: str | Iterable[str] | None = None) -> Iterator[None]:
    """`enable(only)` for the length of a `with` block. In a compiled graph, which bypasses it, it does nothing."""
    token = None if is_dynamo_compiling() else _request(only)
    try:
        yield
    finally:
        if token is not None:
            _release(token)


@_outside_graphs
def routing(*, reset: bool = False) -> Routing:
    """The calls that the switch has seen, by ATen operator name. Print it for a report. `reset` starts anew."""
    global _was_on
    with _lock:
        counts = Routing(_routed.copy(), Counter())
        counts.reasons, counts.families, counts.was_on = _reasons.copy(), tuple(sorted(_overrides)), _was_on
        for (name, _), count in _reasons.items():
            counts.fell_back[name] += count
        if reset:
            _routed.clear()
            _reasons.clear()
            _was_on = bool(_overrides)
    return counts


@internals.never_compiled
def _request(only: str | Iterable[str] | None) -> object:
    global _was_on
    names = ROUTES if only is None else [only] if isinstance(only, str) else only
    families, token = {checks.choice("only", name, ROUTES) for name in names}, object()
    with _lock:
        _requests[token], _was_on = families, True
        for family in families - _overrides.keys():
            _overrides[family] = _override(family)
    return token


@internals.never_compiled
def _release(token: object) -> None:
    with _lock:
        _requests.pop(token, None)
        for family in _overrides.keys() - set().union(*_requests.values()):
            _overrides.pop(family).close()


def _override(family: str) -> contextlib.ExitStack:
    """Returns what undoes it."""
    library, undo = torch.library.Library("aten", "IMPL"), contextlib.ExitStack()
    undo.callback(internals.destroy_library, library)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, ours in ROUTES[family].items():
            # Only the kernels that PyTorch has are replaced. One more would change how tracers treat the operator,
            # and they remember that after the switch is off.
            for key in ("CPU", "CUDA", _COMPOSITE):
                if internals.has_own_kernel(f"aten::{name}", key):
                    theirs = torch.library.get_kernel(f"aten::{name}", "CPU" if key == _COMPOSITE else key)
                    library.impl(name, _router(name, ours, theirs, key == _COMPOSITE), key, with_keyset=True)
    sharding.teach_dtensor((name for name in ROUTES[family] if name not in _NOT_ON_SHARDS), undo)
    if bypass := BYPASSES.get(family):
        theirs = getattr(internals.decompositions, bypass.decomposition)
        setattr(internals.decompositions, bypass.decomposition, _bypass_router(bypass, theirs))
        undo.callback(setattr, internals.decompositions, bypass.decomposition, theirs)
    return undo


def _router(name: str, ours: Callable[..., torch.Tensor], theirs: Any, composite: bool) -> Callable[..., torch.Tensor]:
    @internals.never_compiled
    def route(keyset: Any, operand: torch.Tensor, *arguments: Any) -> torch.Tensor:
        result = _attempt(name, ours, composite, operand, arguments)
        return theirs.call_boxed(keyset, operand, *arguments) if result is None else result

    return route


def _bypass_router(bypass: Bypass, theirs: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    @internals.never_compiled
    def route(operand: torch.Tensor, *arguments: Any) -> torch.Tensor:
        if torch.compiler.is_compiling():
            return theirs(operand, *arguments)
        result = _attempt(bypass.operator(operand, *arguments), bypass.ours, True, operand, arguments)
        return theirs(operand, *arguments) if result is None else result

    return route


def _attempt(
    name: str, ours: Callable[..., torch.Tensor], above_autograd: bool, operand: torch.Tensor, arguments: Any
) -> torch.Tensor | None:
    """Our result, or None for a call that is PyTorch's. Either is counted."""
    result = None
    try:
        if not (reason := _obstacle(operand, above_autograd)):
            result = ours(operand, *arguments)
    except checks.Refusal as refusal:
        reason = str(refusal).partition("got ")[0].rstrip(",;: ")  # without the values, there are few reasons
    with _lock:
        if reason:
            _reasons[name, reason] += 1
        else:
            _routed[name] += 1
    return result


def _obstacle(operand: torch.Tensor, above_autograd: bool) -> str | None:
    if above_autograd and dispatching.is_being_recorded(operand):
        return "a tracer or a tensor subclass must see PyTorch's own operators"
    if above_autograd and (operand.layout != torch.strided or operand.is_nested):
        return "the tensor is sparse or nested"
    if not (devices.accepts(_CPU) if operand.is_cpu else operand.is_cuda):
        return f"the tensor is on {operand.device.type}, where the kernels do not run"
    if operand.dtype not in FLOATS:
        return f"the dtype is {operand.dtype}"
    return None if operand.numel() else "the tensor is empty"
