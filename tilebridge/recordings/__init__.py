"""What Ascend's own tools record: the dumps of msprobe, and the profiler's tables."""
