"""A rough forecast of a tile's traffic counts, to choose between ways of loading."""

import math

WARP, LINE_BYTES, SECTOR_BYTES = 32, 128, 32
DRAM_BYTES = 64  # of one access
KEPT_BYTES = 2**23  # of neighbouring programs, that L2 is assumed to keep
_ISSUE_LIMIT, L1_LIMIT, _AFFORDED = 4, 6, 9.7  # an H100 affords about as much of either
_L2_LIMIT, _WEIGHTED_L2_LIMIT, _L2_SEVERE = 1.5, 1.8, 2.1
WEIGHTS_ALLOW = 1.5  # times the limits of issue and L1
IN_FLIGHT_BYTES = 2**22 + 2**19  # that all threads together should have under way
SMS = 132  # of an H100
LEAST_BYTES = 32 * 2**10 * SMS  # under way, at the limit. IN_FLIGHT_BYTES has a margin for a forecast
NEEDED_BYTES = 20 * 2**10 * SMS  # with fewer, it waits
SM_REGISTERS = 512  # for each thread of one program
WEIGHT_REGISTERS = 80  # for the weights of a segment. With more, a stream finds them anew for each row
RESIDENT_THREADS = 2**15 + 2**10  # of a GPU, if each has all the registers that it may
SPREAD_THREADS = 3 * RESIDENT_THREADS // 4  # with fewer, some SMs are idle. No count shows that


def strain(instructions: float, lines: float, useful_bytes: float, l2_bytes: float = 0) -> float:
    """Of a thread's instructions and its warp's cache lines: about 1 at the limit, and 2 at what a GPU affords."""
    issue = _against(instructions / useful_bytes, _ISSUE_LIMIT)
    cache = _against(lines * LINE_BYTES / WARP / useful_bytes, L1_LIMIT)
    sectors = _against(l2_bytes / useful_bytes, _L2_LIMIT, _L2_SEVERE) if l2_bytes else 0
    return max(issue, cache, sectors) + (issue + cache) / 8


def weighted_strain(issue: float, lines: float, sectors: float, in_flight: float) -> float:
    """From the counts of a sum with weights, and the bytes that all threads have under way. About 1.5 at the limits."""
    issuing, cache = issue / (_ISSUE_LIMIT * WEIGHTS_ALLOW), lines / (L1_LIMIT * WEIGHTS_ALLOW)
    each = issuing, cache, sectors / _WEIGHTED_L2_LIMIT, IN_FLIGHT_BYTES / in_flight
    slowed = max(issue / _AFFORDED, lines / _AFFORDED, sectors / _WEIGHTED_L2_LIMIT, NEEDED_BYTES / in_flight, 1)
    return max(each) + sum(each) / 8 + 2 * (slowed - 1)


def _against(count: float, limit: float, severe: float = _AFFORDED) -> float:
    return count / limit if count < limit else 1 + (count - limit) / (severe - limit)


def lines_touched(pieces: float, piece_bytes: float, distance_bytes: float) -> float:
    """By one access of so many unaligned pieces, so far apart."""
    return min(pieces * (1 + piece_bytes / LINE_BYTES), 1 + ((pieces - 1) * distance_bytes + piece_bytes) / LINE_BYTES)


def sector_bytes(elements: float, element_bytes: int, unit: int = 1) -> float:
    """That are moved for each of so many neighbours, if they start anywhere at a multiple of `unit`."""
    return element_bytes + (SECTOR_BYTES - math.gcd(unit * element_bytes, SECTOR_BYTES)) / elements
