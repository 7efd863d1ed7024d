"""The device functions of each index map. A map names its own in `Map.functions`; nothing else knows of them."""

from typing import Any, NamedTuple


class MapFunctions(NamedTuple):
    """`map` is the tuple from `Map.parameters`. Offsets are in operand elements, of which `stride` make one index."""

    # (map, index, stride) -> the offset of each element's term 0, whether it has one, and a tuple for `term`
    # For the rows of a fold, the columns come fourth. The offset is that of column 0.
    first_term: Any
    # (map, that tuple, number) -> the offset from term 0 to a later term, and whether the element has it.
    # If the map `loops`, its parameters hold `terms`, and `number` may be a tensor. If it has no border either, then
    # `number` may be 0, and the terms must be evenly spaced.
    # If it is `weighted`, `number` may be 0, and the term's weight comes third.
    term: Any = None
    # If it `shares_terms`, `first_term` gets the first index of a share and then the numbers of its steps, and the
    # terms are those of all the steps. This weighs one: (map, that tuple, number, sums, term) -> the steps' new sums
    add: Any = None
    # If the map `adds_itself`, in place of `term`: (map, that tuple, pointer, mask) -> the sums.
    # Then `first_term` also gets the operand's address. In another axis's border, a cache modifier comes fifth.
    # With more results than a vector holds, the sums are a tuple of vectors.
    # If it `shares_terms` side by side, or in a pane: (source, axes, tile, depth) of `add_terms` -> the sums.
    total: Any = None
    # If it has `segments`, as in `kernels/streams.py`: ((operand, result), source, target, part, axes, tile)
    stream: Any = None
    # And if that one weighs: (map, segment) -> its first output, and (map, output, segment) -> the weight of each tap
    first_output: Any = None
    weights: Any = None
    # If it has `load_registers`: (map, that tuple, pointer, mask) -> all that `total` adds, which gets that fifth
    load: Any = None
