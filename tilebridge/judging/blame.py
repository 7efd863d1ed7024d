"""Which blocks a result's errors point to."""

import math
from typing import Any

import numpy as np

from tilebridge.cases.case import Case
from tilebridge.families.nearest import NearestFamily
from tilebridge.judging.ownership import count_by_block, elements_by_block, owners, slices
from tilebridge.judging.verdicts import GROSS
from tiling import Plan
from tiling.splits import Box, Split

_DENSE = 0.75  # of the elements up to the last wrong one


def blame(case: Case, plan: Plan | None, kinds: np.ndarray) -> dict[str, Any]:
    """Where some errors are gross, only those decide the first pass and the overruns."""
    gross = kinds == GROSS
    telling = gross if gross.any() else kinds > 0
    figures: dict[str, Any] = {}
    for name, flags in (("wrong", kinds), ("gross", gross)):
        counts = count_by_block(plan, flags) if plan and telling.any() else []
        figures[f"{name}_blocks"] = [block for block, count in enumerate(counts) if count]
        figures[f"{name}_per_block"] = [count for count in counts if count]
    blamed = figures["gross_blocks"] or figures["wrong_blocks"]
    figures |= {"first_pass_blocks": None, "likelier_pass": None, "overrun_blocks": []}
    if plan is None:
        return figures
    figures["overrun_blocks"] = _overruns(plan, gross, figures["gross_blocks"])
    if plan.first_pass and isinstance(case.family, NearestFamily):
        rows = case.family.source(2, np.arange(case.problem.output_shape[2]))
        found = _first_pass(plan.first_pass, rows, telling)
        if found is not None:
            figures["first_pass_blocks"], reached = found
            owned = elements_by_block(plan, kinds.shape)
            first, last = (len(found[0]), reached), (len(blamed), sum(owned[block] for block in blamed))
            figures["likelier_pass"] = None if first == last else "first" if first < last else "last"
        else:
            figures["likelier_pass"] = "last"
    return figures


def _first_pass(split: Split, sources: np.ndarray, wrong: np.ndarray) -> tuple[list[int], int] | None:
    """The fewest blocks that reach every wrong element, and how many elements they reach; None if some have no terms.

    The blocks that reach an element are consecutive, so it is enough to choose one for each run of elements that have
    a block in common. Where several would do, it is the one whose reach is most wrong.
    """
    height, width = wrong.shape[2:]
    wrong, reaches = wrong.reshape(-1, width), np.zeros(len(split.blocks), int)
    first, last = (np.full(wrong.shape, -1, np.int8) for _ in range(2))  # there are 50 blocks at most
    explained = np.zeros(len(split.blocks), int)
    for index, block in enumerate(split.blocks):
        for (start, stop), columns in block:
            planes, rows = np.divmod(np.arange(start, stop), len(sources))
            reach = np.unique(planes * height + sources[rows]), slice(*columns)
            first[reach], last[reach] = np.where(first[reach] < 0, index, first[reach]), index
            reaches[index] += wrong[reach].size
            explained[index] += np.count_nonzero(wrong[reach])
    pairs = np.unique(first[wrong].astype(np.int16) * 256 + last[wrong])
    if (pairs < 0).any():
        return None
    choices = [range(low, high + 1) for low, high in (divmod(int(pair), 256) for pair in pairs)]
    chosen = {choice[0] for choice in choices if len(choice) == 1}
    groups: list[range] = []
    for choice in sorted((each for each in choices if chosen.isdisjoint(each)), key=lambda each: each.stop):
        if groups and choice.start < groups[-1].stop:
            groups[-1] = range(max(choice.start, groups[-1].start), groups[-1].stop)
        else:
            groups.append(choice)
    chosen |= {max(group, key=lambda block: explained[block] / reaches[block]) for group in groups}
    return sorted(chosen), sum(int(reaches[block]) for block in chosen)


def _overruns(split: Split, wrong: np.ndarray, blamed: list[int]) -> list[int]:
    """The blocks at whose very end all the errors of another block start, as when a last store is not masked."""
    if not blamed:
        return []
    by_view, owner = wrong.reshape(*split.view, -1), owners(split, split.view).ravel()
    found: set[int] = set()
    for index in blamed:
        starts = [_prefixes(split, box, by_view) for box in split.blocks[index]]
        if all(each is not None and each.all() for each in starts):
            found.update(owner[np.concatenate([each for each in starts if each is not None]) - 1].tolist())
    return sorted(found - set(blamed))


def _prefixes(split: Split, box: Box, wrong: np.ndarray) -> np.ndarray | None:
    """Where in the view the box's faulty stretches of memory start, if only a short start of each is wrong."""
    cut = max((axis for axis, span in enumerate(box) if span != (0, split.view[axis])), default=0)
    outer = [stop - start for start, stop in box[:cut]]
    stretches = wrong[slices(box)].reshape(math.prod(outer), -1)
    faulty = np.flatnonzero(stretches.any(1))
    stretches = stretches[faulty]
    ends = stretches.shape[1] - stretches[:, ::-1].argmax(1)
    if not (stretches[:, 0] & (2 * ends <= stretches.shape[1]) & (stretches.sum(1) >= _DENSE * ends)).all():
        return None
    offsets = np.unravel_index(faulty, outer + [1] * (len(box) - cut))
    return np.ravel_multi_index([at + start for at, (start, _) in zip(offsets, box, strict=True)], split.view)
