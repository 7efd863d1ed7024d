"""Times the kernels on a GPU (`python -m benchmarks`), or emulates them without one (`.traffic`, `.sampling`)."""
