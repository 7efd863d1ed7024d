"""What the switch has seen, and why it left calls to PyTorch."""

from collections import Counter
from typing import NamedTuple


class _Counts(NamedTuple):
    routed: Counter[str]
    fell_back: Counter[str]


class Routing(_Counts):
    """A pair: how many calls of each ATen operator went to our kernels, and how many on to PyTorch's.

    `reasons` counts the latter by operator and reason. `str()` gives a report.
    """

    reasons: Counter[tuple[str, str]] = Counter()  # noqa: RUF012
    families: tuple[str, ...] = ()  # that are routed now
    was_on = False  # since the count began

    def __str__(self) -> str:
        now = f"on for {', '.join(self.families)}" if self.families else "off"
        if not self.was_on:
            return "The switch has not been on, so nothing was routed. See triton_kernels.enable()."
        if not (self.routed or self.fell_back):
            return f"The switch is {now}. While on, it saw no call of its operators; compiled code bypasses it."
        lines = [f"The switch is {now}."]
        for name in sorted(self.routed | self.fell_back):
            lines.append(f"{name}: {self.routed[name]} routed, {self.fell_back[name]} fell back")
            lines += [f"  {count} because {reason}" for (of, reason), count in self.reasons.items() if of == name]
        return "\n".join(lines)
