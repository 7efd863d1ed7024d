"""What to compute and how to cut it up. Imports neither torch nor triton."""

from tiling.ascend import plan
from tiling.ascend.plans import Plan, Unsupported
from tiling.ascend.platforms import PLATFORMS, Platform

__version__ = "0.1.0"
__all__ = ["PLATFORMS", "Plan", "Platform", "Unsupported", "plan"]
