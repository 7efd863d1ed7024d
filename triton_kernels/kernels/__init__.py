"""The Triton code: one kernel, and the index map of each operator."""
