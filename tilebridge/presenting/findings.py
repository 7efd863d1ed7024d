"""What a failure's figures say, in words, with the likeliest cause first."""

from typing import Any

CAVEAT = (
    "A block index is not a physical core: the device's log gives both. And PyTorch may have reached another Ascend "
    "kernel than the modelled one, with other blocks: scan --profile checks that."
)
_REGIONS = {"border": "all at borders", "interior": "all in the interior", "both": "at borders and in the interior"}


def blames_a_block(figures: dict[str, Any]) -> bool:
    return bool(figures["wrong_blocks"]) and not figures["likely_cause"]


def lines(name: str, figures: dict[str, Any]) -> list[str]:
    """`figures` holds the plan's summary too."""
    kinds = f"{figures['gross_errors']} gross and {figures['rounding_errors']} rounding-sized errors"
    heading = f"{name}: {kinds}, {_REGIONS[figures['region']]}"
    if figures["likely_cause"]:
        return [heading, f"  likely cause: {figures['likely_cause']}"]
    values = f"got {figures['worst_got']}, expected {figures['worst_expected']}"
    worst = f"worst at {tuple(figures['worst_index'])}: {values}"
    found = [*(_blocks(figures) if figures["wrong_blocks"] else []), worst]
    if not figures["gross_errors"] and name.startswith("dump"):
        found.append("--tolerance rounding allows errors of this size")
    return [heading, *(f"  {line}" for line in found)]


def _blocks(figures: dict[str, Any]) -> list[str]:
    def named(blocks: list[int]) -> str:
        return "every block" if len(blocks) == figures["block_count"] > 1 else f"blocks {blocks}"

    gross, key, first = figures["gross_blocks"], figures["key"], figures["first_pass_blocks"]
    kind = "gross" if gross else "rounding-sized"
    found = [f"{kind} errors in {named(gross or figures['wrong_blocks'])} of key {key}"]
    if first and figures["likelier_pass"] == "first":
        found = [f"{kind} errors from {named(first)} of the first pass of key {key}"]
        found.append(f"or, less likely, from {named(gross or figures['wrong_blocks'])} of its last pass")
    elif first:
        likely = "less likely" if figures["likelier_pass"] else "as likely"
        found.append(f"or, {likely}, from {named(first)} of its first pass")
    if figures["overrun_blocks"]:
        found.append(f"some start exactly at the end of blocks {figures['overrun_blocks']}, which may write past it")
    if gross and (noisy := len(figures["wrong_blocks"]) - len(gross)):
        found.append(f"{noisy} more blocks have only rounding-sized errors")
    return found
