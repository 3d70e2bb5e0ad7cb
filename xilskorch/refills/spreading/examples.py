"""The marked rows that a finder learns from, and how its guesses at other marks are scored."""

from typing import NamedTuple, Self

import torch.nn.functional as F
from torch import Tensor

from ..grids import BACKGROUND_SHARE

_LEEWAY = 8  # false alarms of this many times a small mark's area cancel finding it


class Examples(NamedTuple):
    """Planes with their marks `(N, 1, H, W)`. A row without any is one that a person saw and left unmarked."""

    planes: Tensor
    marks: Tensor

    def take(self, rows: Tensor) -> Self:
        return type(self)(self.planes[rows], self.marks[rows])

    @property
    def is_marked(self) -> Tensor:
        return self.marks.flatten(1).any(1)

    @property
    def share(self) -> float:
        """How much of a marked row its marks cover."""
        return float(self.marks[self.is_marked].mean())

    @property
    def false_alarm_weight(self) -> float:
        """What marking a position wrongly costs, where missing one costs 1. Marking everything gains nothing."""
        return max(self.share / max(1 - self.share, 1e-3), 1 / _LEEWAY)

    def usual_place(self) -> Tensor:
        """How often each position is marked, blurred over an eighth of each side."""
        reach = [side // 16 for side in self.marks.shape[2:]]
        often = self.marks[self.is_marked].mean(0, keepdim=True)
        return F.avg_pool2d(often, [2 * distance + 1 for distance in reach], 1, reach, count_include_pad=False)


class Foretelling(NamedTuple):
    """How well guesses match marks that they were not made from."""

    found: float  # the share of the marks that the guesses cover
    score: float  # the same, less the false alarms: 1 is perfect, and 0 is chance

    @classmethod
    def of(cls, guesses: Tensor, held_out: Examples) -> Self:
        marks = held_out.marks
        found = float((guesses * marks).sum() / marks.sum())
        false_alarms = float((guesses * (1 - marks)).sum() / marks.sum())
        return cls(found, max(0.0, found - held_out.false_alarm_weight * false_alarms))


def by_place(marks: Tensor) -> Tensor:
    """The guess from the places of some marks alone: every place of a patch, and the usual ones of a background."""
    often = marks.mean(0, keepdim=True)
    return often > (0.5 if often.mean() > BACKGROUND_SHARE else 0)
