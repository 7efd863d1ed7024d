"""What the commands know of each family of operators."""

from tilebridge.families.base import Family
from tilebridge.families.nearest import NearestFamily
from tilebridge.families.padding import PadFamily
from tilebridge.families.unfold import UnfoldFamily
from tilebridge.families.weighted import WeightedFamily

_ALL = NearestFamily, UnfoldFamily, PadFamily, WeightedFamily
BY_PROBLEM: dict[type, type[Family]] = {family.problem_type: family for family in _ALL}
OPERATORS: dict[str, type[Family]] = {op: family for family in _ALL for op in family.operators}
ALIASES = {alias: op for family in _ALL for alias, op in family.aliases.items()}
