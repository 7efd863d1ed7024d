"""A rough forecast of a tile's traffic counts, to choose between ways of loading."""

WARP, LINE_BYTES, SECTOR_BYTES = 32, 128, 32
_ISSUE_LIMIT, L1_LIMIT, _AFFORDED = 4, 6, 9.7  # an H100 affords about as much of either
WEIGHTS_ALLOW = 1.5  # times those limits


def strain(instructions: float, lines: float, useful_bytes: float) -> float:
    """Of a thread's instructions and its warp's cache lines: about 1 at the limit, and 2 at what a GPU affords."""
    issue = _against(instructions / useful_bytes, _ISSUE_LIMIT)
    cache = _against(lines * LINE_BYTES / WARP / useful_bytes, L1_LIMIT)
    return max(issue, cache) + (issue + cache) / 8


def _against(count: float, limit: float) -> float:
    return count / limit if count < limit else 1 + (count - limit) / (_AFFORDED - limit)


def lines_touched(pieces: float, piece_bytes: float, distance_bytes: float) -> float:
    """By one access of so many unaligned pieces, so far apart."""
    return min(pieces * (1 + piece_bytes / LINE_BYTES), 1 + ((pieces - 1) * distance_bytes + piece_bytes) / LINE_BYTES)
