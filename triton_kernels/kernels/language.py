"""Small pieces that exist for the sake of Triton's compiler or its interpreter."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl
from triton.language.target_info import is_cuda

INTERPRETED = tl.constexpr(bool(triton.knobs.runtime.interpret))

# A warp's lanes run along a provably contiguous dimension, and then along the first of the others in Triton 3.6,
# but the last from 3.7 on. Tiles are written for the former, and mirrored for the latter.
MIRRORED = tl.constexpr(not triton.__version__.startswith("3.6."))
# 3.6 would lay out the lanes of a loop or a branch anew, and badly, if all its loads were `load_or_anything`.
LANES_NEED_A_LOAD = tl.constexpr(not MIRRORED)
NO_MODIFIER = tl.constexpr("")  # of a load. 3.6 takes no bare string as the default of an argument


def device_function(function: Callable[..., Any]) -> Any:
    """`triton.jit` for a helper. The interpreter patches the language anew on each jit call; plain Python is faster."""
    return function if INTERPRETED else triton.jit(function)


@device_function
def everywhere() -> tl.tensor:
    """A mask that the compiler removes."""
    return tl.full((1, 1, 1, 1, 1), 1, tl.int1)


@device_function
def elements(stride: tl.tuple, like: tl.tensor) -> tl.tensor:
    """A `Stride` in elements, as an index of the same type as `like`: the interpreter types arguments by value."""
    return tl.cast(stride.units, like.dtype) * stride.UNIT


@device_function
def divide(n: tl.tensor, magic: tl.tensor, shift: tl.tensor) -> tl.tensor:
    """`n // d` for `n >= 0`, by the multiplier and shift of a `Divisor`: a fraction of the cost of a division."""
    UNSIGNED: tl.constexpr = tl.uint64 if n.dtype == tl.int64 else tl.uint32
    bits = n.to(UNSIGNED)
    high = tl.umulhi(bits, tl.broadcast_to(tl.cast(magic, n.dtype).to(UNSIGNED), n.shape))
    return ((high + bits) >> tl.cast(shift, UNSIGNED)).to(n.dtype)


@device_function
def offset_in(tensor: tl.tensor, pointer: tl.tensor, like: tl.tensor) -> tl.tensor:
    """In elements, as an index of the same type as `like`. The compiler undoes the addition that made `pointer`."""
    BYTES: tl.constexpr = tensor.dtype.element_ty.primitive_bitwidth // 8
    return ((pointer.to(tl.int64) - tensor.to(tl.int64)) // BYTES).to(like.dtype)


@device_function
def within(index: tl.tensor, length: tl.tensor) -> tl.tensor:
    """`0 <= index < length`, in one comparison."""
    UNSIGNED: tl.constexpr = tl.uint64 if index.dtype == tl.int64 else tl.uint32
    return index.to(UNSIGNED) < tl.cast(length, UNSIGNED)


@device_function
def widen(values: tl.tensor) -> tl.tensor:
    """To the type that sums are made in. The interpreter's own conversion loses bfloat16 subnormals."""
    if INTERPRETED and values.dtype == tl.bfloat16:
        wide = (values.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    elif values.dtype == tl.float64:
        wide = values
    else:
        wide = values.to(tl.float32)
    return wide


@device_function
def as_if_loaded(index: tl.tensor) -> tl.tensor:
    """With its lanes as a load has them. The mask is never true.

    Triton 3.6 would not compute all that follows from it anew, but pass each address and weight through shared memory.
    """
    if LANES_NEED_A_LOAD and not INTERPRETED:
        nowhere = tl.cast(0, tl.int64).to(tl.pointer_type(index.dtype))
        index = tl.load(tl.broadcast_to(nowhere, index.shape), index < -(2**30), index)
    return index


@device_function
def opaque(sums: tl.tensor) -> tl.tensor:
    """The same, by no instruction. Triton 3.9 would otherwise cancel a split of them against the join before it."""
    if not INTERPRETED and is_cuda() and sums.dtype == tl.float32:
        sums = tl.inline_asm_elementwise("", "=r,0", [sums], tl.float32, True, 1)
    return sums


@device_function
def mark_branch(NUMBER: tl.constexpr) -> None:
    """At its end, by no instruction. LLVM then cannot merge it with a branch that has another number."""
    if not INTERPRETED and is_cuda():
        tl.inline_asm_elementwise(f"// {NUMBER}", "=r", [], tl.int32, False, 1)


@device_function
def end_the_loads() -> None:
    """ptxas then issues all loads before this point without waiting for any.

    It moves arithmetic across a barrier, a branch or a single loop, but not across nested ones. These never run.
    """
    if not INTERPRETED and is_cuda():
        left = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tl.num_programs(0)], tl.int32, False, 1)
        while left < 0:
            tl.debug_barrier()
            left <<= 1
            while left < -9:
                tl.debug_barrier()
                left <<= 2


@device_function
def widen_vectors(values: tl.tensor) -> tl.tensor:
    """`widen`, for what was loaded as vectors. LLVM would spend two instructions on the upper bfloat16 of each word."""
    if not INTERPRETED and is_cuda() and values.dtype == tl.bfloat16 and values.shape[4] > 1:
        CODE: tl.constexpr = "shl.b32 $0, $2, 16; and.b32 $1, $2, -65536;"
        wide = tl.inline_asm_elementwise(CODE, "=&r,=r,r", [values], tl.float32, True, 2)
    else:
        wide = widen(values)
    return wide


@device_function
def widen_once(values: tl.tensor) -> tl.tensor:
    """`widen`. Short of registers, ptxas repeats a shift of a bfloat16, and the products after it, for each use."""
    if not INTERPRETED and is_cuda() and values.dtype == tl.bfloat16:
        pair = tl.zeros_like(values), values
        wide = tl.inline_asm_elementwise("mov.b32 $0, {$1, $2};", "=r,h,h", pair, tl.float32, True, 1)
    else:
        wide = widen(values)
    return wide


@device_function
def halves(pair: tl.tensor, DTYPE: tl.constexpr) -> tl.tuple:
    """The two 16-bit floats in each word, widened. Unless it is told how, LLVM first regroups them among the words."""
    if tl.bfloat16 == DTYPE:
        parts = (pair << 16).to(tl.float32, bitcast=True), (pair >> 16 << 16).to(tl.float32, bitcast=True)
    elif not INTERPRETED and is_cuda():
        parts = tl.inline_asm_elementwise("mov.b32 {$0, $1}, $2;", "=h,=h,r", [pair], (tl.float16, tl.float16), True, 1)
    else:
        parts = pair.to(tl.uint16).to(DTYPE, bitcast=True), (pair >> 16).to(tl.uint16).to(DTYPE, bitcast=True)
    return widen(parts[0]), widen(parts[1])


@device_function
def funnelled(low: tl.tensor, high: tl.tensor, bits: tl.tensor) -> tl.tensor:
    """The word that starts so many `bits` into a pair of words, modulo 32."""
    if not INTERPRETED and is_cuda():
        CODE: tl.constexpr = "shf.r.wrap.b32 $0, $1, $2, $3;"
        word = tl.inline_asm_elementwise(CODE, "=r,r,r,r", [low, high, bits], tl.uint32, True, 1)
    else:
        word = ((high.to(tl.uint64) << 32 | low.to(tl.uint64)) >> (bits & 31).to(tl.uint64)).to(tl.uint32)
    return word


@device_function
def load_or_anything(pointer: tl.tensor, mask: tl.tensor, MODIFIER: tl.constexpr) -> tl.tensor:
    """A 16-bit load that leaves a masked-off value undefined. Triton's own spends an instruction on clearing it."""
    if not INTERPRETED and is_cuda():
        CODE: tl.constexpr = "@$2 ld.global" + MODIFIER + ".b16 { $0 }, [ $1 + 0 ];"
        bits = tl.inline_asm_elementwise(CODE, "=h,l,b", [pointer.to(tl.int64), mask], tl.uint16, True, 1)
        values = bits.to(pointer.dtype.element_ty, bitcast=True)
    else:
        values = tl.load(pointer, mask, cache_modifier=MODIFIER)
    return values


@device_function
def pair_mask(low: tl.tensor, high: tl.tensor, DTYPE: tl.constexpr) -> tl.tuple:
    """For `masked_halves`, from whether each half is kept."""
    upper = tl.where(high, -0x10000, 0).to(tl.uint32, bitcast=True)
    return (low.to(tl.uint32) << 16, upper) if tl.bfloat16 == DTYPE else (tl.where(low, upper | 0xFFFF, upper),)


@device_function
def masked_halves(pair: tl.tensor, mask: tl.tuple, DTYPE: tl.constexpr) -> tl.tuple:
    """`halves`, with zero for one that is not kept. In bfloat16, one instruction both masks and widens."""
    if tl.bfloat16 == DTYPE:
        parts = (pair * mask[0]).to(tl.float32, bitcast=True), (pair & mask[1]).to(tl.float32, bitcast=True)
    else:
        parts = halves(pair & mask[0], DTYPE)
    return parts


@device_function
def zeros(pointer: tl.tensor) -> tl.tensor:
    """Empty sums, one for each address."""
    return tl.full(pointer.shape, 0, tl.float64 if pointer.dtype.element_ty == tl.float64 else tl.float32)


@device_function
def narrow(values: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """Rounds to nearest even. The interpreter's own conversion to bfloat16 truncates."""
    if INTERPRETED and tl.bfloat16 == DTYPE:
        bits = values.to(tl.uint32, bitcast=True)
        rounded = tl.where(values != values, 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
        narrowed = rounded.to(tl.uint16).to(tl.bfloat16, bitcast=True)
    else:
        narrowed = values.to(DTYPE)
    return narrowed


@device_function
def weigh(total: tl.tensor, weight: tl.tensor, value: tl.tensor) -> tl.tensor:
    """`total + weight * value`, fused in single precision. The interpreter's own `fma` rounds the product."""
    if value.dtype == tl.float64:
        total = total + weight * value
    elif INTERPRETED:
        total = (total.to(tl.float64) + weight.to(tl.float64) * value.to(tl.float64)).to(tl.float32)
    else:
        total = tl.fma(weight, value, total)
    return total


@device_function
def weigh_if(present: tl.tensor, total: tl.tensor, weight: tl.tensor, value: tl.tensor) -> tl.tensor:
    """`weigh` as one predicated instruction. Given a selection, ptxas sometimes keeps that as a second."""
    if not INTERPRETED and is_cuda() and value.dtype == tl.float32:
        CODE: tl.constexpr = "@$4 fma.rn.f32 $0, $2, $3, $0;"
        total = tl.inline_asm_elementwise(CODE, "=r,0,r,r,b", [total, weight, value, present], tl.float32, True, 1)
    else:
        total = tl.where(present, weigh(total, weight, value), total)
    return total


@device_function
def weigh_if_any(total: tl.tensor, weight: tl.tensor, value: tl.tensor) -> tl.tensor:
    return weigh_if(weight != 0, total, weight, value)


@device_function
def product_if_any(weight: tl.tensor, value: tl.tensor) -> tl.tensor:
    """`weigh_if_any` of an empty sum, for a weight of +0 or more. It needs none of a thread's seven predicates."""
    BITS: tl.constexpr = tl.int64 if value.dtype == tl.float64 else tl.int32
    mask = -weight.to(BITS, bitcast=True) >> (BITS.primitive_bitwidth - 1)
    return ((weight * value).to(BITS, bitcast=True) & mask).to(value.dtype, bitcast=True)


@device_function
def union(bits: tl.tensor, COUNT: tl.constexpr) -> tl.tensor:
    """The bitwise or of a tile of COUNT-bit numbers. The interpreter would reduce them one by one in Python."""
    if INTERPRETED:
        united = 0
        for bit in tl.static_range(COUNT):
            united |= tl.max(bits & (1 << bit))
    else:
        united = tl.reduce_or(bits, 0)
    return united


@device_function
def columns(values: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    """`values[..., k::COUNT]` for each `k`."""
    if COUNT == 1:
        parts = (values,)
    else:
        even, odd = tl.split(tl.reshape(values, values.shape[:4] + (values.shape[4] // 2, 2)))
        evens, odds, parts = columns(even, COUNT // 2), columns(odd, COUNT // 2), ()
        for k in tl.static_range(COUNT // 2):
            parts = parts + (evens[k], odds[k])
    return parts


@device_function
def joined(parts: tl.tuple) -> tl.tensor:
    """The inverse of `columns`."""
    if len(parts) == 1:
        values = parts[0]
    else:
        evens, odds = (), ()
        for k in tl.static_range(len(parts) // 2):
            evens, odds = evens + (parts[2 * k],), odds + (parts[2 * k + 1],)
        pairs = tl.join(joined(evens), joined(odds))
        values = tl.reshape(pairs, pairs.shape[:4] + (2 * pairs.shape[4],))
    return values


@device_function
def padded(parts: tl.tuple, COUNT: tl.constexpr) -> tl.tuple:
    """Filled up for `joined`, with copies that are not to be stored."""
    for _ in tl.static_range(COUNT - len(parts)):
        parts = parts + (parts[0],)
    return parts
