"""Compares backends, and explains Ascend's tiling. Each function returns what its command prints with `--json`."""

from tilebridge.cases.folders import export
from tilebridge.commands.comparison import compare
from tilebridge.commands.explanation import explain
from tilebridge.commands.key_search import keys
from tilebridge.commands.scanning import scan
from tiling import __version__ as __version__

__all__ = ["compare", "explain", "export", "keys", "scan"]
