"""Refills for tables, which must not leave a one-hot group with two categories, or with none."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._utils.names import canonical
from ..data.batch import Batch
from .refiller import Refill, Refiller, blend, masks_of

_FEWEST_ROWS = 16  # with fewer, columns look like a group by chance


class TableRefiller(Refiller):
    """A mask on one column of a one-hot group counts for all of them."""

    def refill(self, batch: Batch, how: Refill) -> Batch:
        refilled = super().refill(batch, how)
        if not (isinstance(how, str) and canonical(how) != "swap" and self.groups and batch.masks is not None):
            return refilled
        x, seen = refilled.x.clone(), self.sample.x
        for group in self.groups:  # "neutral" is the most common category, and "noise" any
            categories, counts = seen[:, group].unique(dim=0, return_counts=True)
            choice = counts.argmax() if canonical(how) == "neutral" else self.rng.integers(len(counts), size=len(x))
            x[:, group] = blend(batch.x[:, group], categories[choice], batch.masks[:, group].amax(1, keepdim=True))
        return replace(batch, x=x)

    @cached_property
    def marks_whole_columns(self) -> bool:
        """Whether all annotated rows have the same mask, and that mask has no partial weights."""
        if not len(self.annotated):
            return False
        masks = masks_of(self.marked_sample)
        return bool((masks == masks[:1].round()).all())

    def widened(self, masks: Tensor) -> Tensor:
        if not self.groups:
            return masks
        masks = masks.clone()
        for group in self.groups:
            masks[:, group] = masks[:, group].amax(1, keepdim=True)
        return masks

    def _range(self) -> tuple[Tensor, Tensor]:
        """Each column keeps its own, unless the columns hold ids."""
        seen = self.sample.x
        return seen.aminmax(dim=0) if seen.is_floating_point() else super()._range()

    @cached_property
    def groups(self) -> list[slice]:
        seen = self.sample.x
        return one_hot_groups(seen) if seen.is_floating_point() and len(seen) >= _FEWEST_ROWS else []


def one_hot_groups(x: Tensor) -> list[slice]:
    """Runs of two-valued columns, of which exactly one is high in each row."""
    low, high = x.aminmax(dim=0)
    is_binary = ((x == low) | (x == high)).all(0).tolist()
    if not any(is_binary):
        return []
    hot = torch.where(low == high, False, x == high).cpu().numpy()
    groups, start = [], 0
    while start < len(is_binary):
        end, covered = start, np.zeros(len(x), bool)
        while end < len(is_binary) and is_binary[end] and not (covered.all() or (covered & hot[:, end]).any()):
            covered |= hot[:, end]
            end += 1
        is_group = bool(covered.all() and hot[:, start].any())
        if is_group:
            groups.append(slice(start, end))
        start = end if is_group else start + 1
    return groups
