"""The tile for the gradient of pyramid pooling with channels last: a stream in which a thread has all a row's bins.

It loads each element once and finds no weight along the row. The rows of a segment go to different threads.
"""

from dataclasses import replace

from tiling.arithmetic import ceil_div, round_up
from tiling.gpu import streams
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Map
from tiling.gpu.shares import DoesNotFit, Share, Stream, Tile

_BINS = range(2, 9)
_MOST_TERMS = 128  # of a row; each takes a register
_FEW_TERMS = 16  # of a bin, which the usual stream has room for
_WORD = 4  # bytes of a thread's channels
_BUSY_BYTES = 2**22 + 2**19  # that all threads together should have under way
_MOST_APART, _ROW_TERMS = 16, 4  # every thread finds the weights of all rows, and needs so many terms for each


def _find(job: Job) -> Map | None:
    if len(job.summed) != 2 or job.axes[0].map is not COPY:
        return None
    row = job.summed[1]
    return row.map.for_all_steps(_MOST_TERMS) if row.length in _BINS and row.cut is None else None


def pays(job: Job) -> bool:
    return job.large and job.axes[0].operand_stride == 1 and bool(_find(job)) and job.summed[1].map.terms > _FEW_TERMS


def bins_tile(job: Job) -> Tile:
    if not (bins := _find(job)) or not (segments := job.summed[0].map.segments()):
        raise DoesNotFit("its rows have no few bins")
    (axis, row), width = job.summed, min(job.fast.load_width, _WORD // job.size) or 1
    fast = Share(job.axes[0], width=width, vectors=job.fast.vectors and COPY.in_vectors(width))
    others = job.elements // (axis.length * row.length * width)
    usual, apart = max(segments.outputs, 1), 1
    while apart < min(usual, _MOST_APART) and 2 * apart * _ROW_TERMS <= bins.terms:
        if others * apart * bins.terms * width * job.size * usual / round_up(usual, apart) >= _BUSY_BYTES:
            break
        apart *= 2
    length = ceil_div(segments.length, streams.count_parts(segments, 2 * others * apart))
    stream = Stream(axis, streams.numbered(axis, segments, length), segments, length, apart, apart > 1)
    shares = [*map(Share, job.axes), fast, Share(row._replace(map=bins), row.length), stream.parts]
    return replace(streams.side_by_side(job, streams.ordered(job, shares), stream, apart), variant="bins")
