"""Times the kernels on a GPU (`python -m benchmarks`), or counts their instructions without one (`.static_cost`)."""
