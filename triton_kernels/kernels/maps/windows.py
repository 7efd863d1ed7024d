"""The gradient of unfold as a stream of whole windows, for `tiling.families.window_maps.WindowsMap`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, elements, halves, narrow, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.tile import advance
from triton_kernels.kernels.words import last_vector, load_words


@device_function
def stream_windows(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, share: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    """Adds each window to the sums that it overlaps, and stores those that no later window reaches."""
    STEP: tl.constexpr = tile.stream.map.STEP
    pointer = advance(source[0], source[2])
    last = last_vector(tile.stream.map.words, tensors[0])
    done, sums = tl.cast(1 - tile.stream.TAPS, share.dtype), ()
    for _ in tl.static_range(tile.stream.map.words.SLOTS - STEP):
        sums = sums + (zeros(pointer),)
    while done < tile.stream.length:
        first, windows = share * tile.stream.length + done, ()
        for row in tl.static_range(tile.stream.ROWS):
            windows = windows + (load_window(tile.stream.map, pointer, source[1], first + row, last),)
        for row in tl.static_range(tile.stream.ROWS):
            added = ()
            for k in tl.static_range(len(sums)):
                added = added + (sums[k] + windows[row][k],)
            added = added + windows[row][len(sums) :]
            if done + row >= 0:  # an earlier window's rows are another thread's
                store_rows(target, (first + row) * STEP, added, tile.stream)
            sums = added[len(added) - len(sums) :]
        done += tile.stream.ROWS


@device_function
def load_window(map: tl.tuple, pointer: tl.tensor, used: tl.tensor, window: tl.tensor, last: tl.tuple) -> tl.tuple:
    present, slots = used & (window >= 0) & (window < map.windows), ()
    words = load_words(map.words, pointer + window * elements(map.window_stride, window), present, last)
    for k in tl.static_range((map.words.SLOTS + 1) // 2 if map.words.PAIRS else map.words.SLOTS):
        word = tl.where(present, words[k], 0) if map.words.RAGGED else words[k]
        slots = slots + (halves(word, pointer.dtype.element_ty) if map.words.PAIRS else (word,))
    return slots[: map.words.SLOTS]


@device_function
def store_rows(target: tl.tuple, first: tl.tensor, sums: tl.tuple, stream: tl.tuple) -> None:
    """The rows of one step. Those in a gap between windows are zeros."""
    stride = elements(stream.result_stride, first)
    pointer, left = target[0] + first * stride, tl.where(target[1], stream.inputs - first, 0)
    for k in tl.static_range(stream.map.STEP):
        total = sums[k] if k < len(sums) else zeros(pointer)
        tl.store(pointer, narrow(total, pointer.dtype.element_ty), k < left)
        pointer += stride


WINDOWS = MapFunctions(None, stream=stream_windows)
