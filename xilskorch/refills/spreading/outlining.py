"""From a finder's chances to marks."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..grids import BACKGROUND_SHARE
from .examples import Examples
from .finder import Finder
from .planes import resized

_WITHIN_A_ROW = np.pad(np.ones((1, 1, 3, 3), bool), [(1, 1), (1, 1), (0, 0), (0, 0)])
_FEWEST_FOR_A_PLACE = 3


@dataclass(frozen=True)
class Outliner:
    finder: Finder
    threshold: float
    least_area: float  # smaller specks are dropped
    fixed_place: Tensor | None  # what every mark of a background covers, which is background whatever it looks like

    @classmethod
    def of(cls, finder: Finder, examples: Examples) -> Outliner:
        """The threshold lies midway between the thing's chance and the rest's, which rough marks keep from 1 and 0."""
        planes, marks = examples.take(examples.is_marked)
        chances, threshold = resized(finder(planes), planes), 0.5
        for _ in range(10):
            is_thing = chances > threshold
            if is_thing.any() and not is_thing.all():
                threshold = float(chances[is_thing].mean() + chances[~is_thing].mean()) / 2
        typical_area = np.median(_areas(marks > 0)[marks > 0])
        has_place = examples.share > BACKGROUND_SHARE and len(marks) >= _FEWEST_FOR_A_PLACE
        least_area = min(typical_area / 4, marks[0].numel() / 64)
        return cls(finder, threshold, least_area, marks.all(0, keepdim=True) if has_place else None)

    def __call__(self, planes: Tensor) -> Tensor:
        found = resized(self.finder(planes), planes) > self.threshold
        found &= _areas(found) >= self.least_area
        if self.fixed_place is None:
            return found
        return found | (resized(self.fixed_place.float(), planes) >= 0.5)


def _areas(flags: Tensor) -> Tensor:
    """For each position, the size of the connected piece that it belongs to."""
    pieces, _ = ndimage.label(flags.numpy(), _WITHIN_A_ROW)
    return torch.from_numpy(np.bincount(pieces.ravel())[pieces])
