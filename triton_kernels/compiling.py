"""A backend for `torch.compile`: our kernels where a gradient is needed, and Inductor for the rest.

It replaces calls in Dynamo's graph before Inductor sees it. So every cache is keyed by a graph that names us.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from tiling.checks import Refusal
from triton_kernels import functional, internals
from triton_kernels.operators.unfold import UNFOLD_GRAD

_UNFOLD_BACKWARD = torch.ops.aten.unfold_backward.default


def backend(
    graph: GraphModule, example_inputs: Sequence[Any], *, mode: str | None = None, options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    """For `torch.compile(model, backend=...)`, whose `mode` and `options` go to Inductor."""
    unfolds = False
    for module in (module for module in graph.modules() if isinstance(module, GraphModule)):
        for node in filter(internals.is_decomposed_pad, list(module.graph.nodes)):
            _restore_pad(node)
        for node in module.graph.nodes:
            _take_over(node)
            unfolds |= node.target is unfold
        module.recompile()
    return internals.compile_with_inductor(graph, example_inputs, mode, options, _WithOurUnfold() if unfolds else None)


backend.reset = internals.reset_inductor  # type: ignore[attr-defined]


def _restore_pad(node: Node) -> None:
    _, _, operand, *amounts = node.args
    for result in list(node.users):  # each takes the one item of its list
        if result.meta["example_value"].requires_grad:
            result.target, result.args = functional.pytorch_pad, (operand, tuple(amounts), "replicate")
    for unused in [node, *node.all_input_nodes[:2]]:
        if not unused.users:
            node.graph.erase_node(unused)


def _take_over(node: Node) -> None:
    example = node.meta.get("example_value")
    if not isinstance(example, torch.Tensor) or not example.requires_grad:
        return
    if node.target is torch.Tensor.unfold or (node.op, node.target) == ("call_method", "unfold"):
        node.op, node.target = "call_function", unfold
    elif node.op == "call_function" and (ours := _OURS.get(node.target)):
        node.target = ours
        node.kwargs = {**node.kwargs, "dtype": example.dtype, "memory_format": internals.suggest_memory_format(example)}


def interpolate(input: torch.Tensor, *arguments: Any, dtype: torch.dtype, memory_format: Any, **keywords: Any) -> Any:
    """The rest of the graph was traced for PyTorch's result, so ours gets its `dtype` and `memory_format`."""
    try:
        return functional.interpolate(input.to(dtype), *arguments, **keywords).contiguous(memory_format=memory_format)
    except Refusal:
        return functional.pytorch_interpolate(input, *arguments, **keywords)


def pad(
    input: torch.Tensor, pad: Any, mode: str = "constant", value: Any = None, *, dtype: torch.dtype, memory_format: Any
) -> Any:
    try:
        result = functional.padded(input.to(dtype), pad, mode, value, memory_format == torch.contiguous_format)
    except Refusal:
        return functional.pytorch_pad(input, pad, mode, value)
    return result if mode == "constant" else result.contiguous(memory_format=memory_format)


def unfold(x: torch.Tensor, *arguments: Any, **keywords: Any) -> torch.Tensor:
    """The view stays PyTorch's. This marks the graph as one whose gradient is decomposed into ours."""
    return x.unfold(*arguments, **keywords)


class _WithOurUnfold(dict[Any, Callable[..., Any]]):
    """Inductor's decompositions, but for that gradient."""

    def __init__(self) -> None:
        super().__init__(internals.inductors_decompositions())
        self._theirs, self[_UNFOLD_BACKWARD] = self[_UNFOLD_BACKWARD], self._unfold_backward

    def _unfold_backward(self, grad: torch.Tensor, input_shape: Sequence[int], *window: int) -> torch.Tensor:
        ours = UNFOLD_GRAD if functional.takes(UNFOLD_GRAD, grad) else self._theirs
        return ours(grad, tuple(input_shape), *window)

    def __reduce__(self) -> tuple[Any, ...]:
        """Inductor pickles them into the key of its cache. It would fail on their functions, and then cache nothing."""
        return _WithOurUnfold, ()


_OURS: dict[Any, Callable[..., Any]] = {
    functional.pytorch_interpolate: interpolate,
    functional.pytorch_pad: pad,
    internals.builtin_pad: pad,
}
