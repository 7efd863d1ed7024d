"""Compares backends, and explains Ascend's tiling. Each function returns what its command prints with `--json`."""

from tilebridge.case_files import export
from tilebridge.comparison import compare
from tilebridge.explanation import explain
from tilebridge.key_search import keys

__all__ = ["compare", "explain", "export", "keys"]
