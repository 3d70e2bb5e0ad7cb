"""Images and series in one form, `(N, channels, height, width)`. A series is one line high."""

import math
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from ...data.modality import Modality

_WORKING_SIDE, _MARK_SIDE = 64, 8  # a large image is reduced, but neither it nor a typical mark below these sides


@dataclass(frozen=True)
class Planes:
    """How rows become planes, and how scores on the planes become masks of the rows."""

    modality: Modality  # without a channel axis, if a series' marks differ between its channels
    reduction: float = 1.0

    @classmethod
    def of(cls, x: Tensor, masks: Tensor, modality: Modality, reduce: bool) -> Planes:
        """`x` and `masks` are those of some marked rows."""
        marked = modality.to_channels_first((masks != 0).expand_as(x))
        if modality.kind == "series":
            marks_single_channels = bool((marked != marked[:, :1]).any())
            return cls(Modality("image") if marks_single_channels else modality)
        areas = marked.any(1).flatten(1).sum(1)
        mark_side = math.sqrt(areas[areas > 0].median())
        reduction = min(min(marked.shape[2:]) / _WORKING_SIDE, mark_side / _MARK_SIDE)
        return cls(modality, max(reduction, 1.0) if reduce else 1.0)

    def values(self, x: Tensor) -> Tensor:
        planes = self._unreduced(x).float()
        if self.reduction == 1:
            return planes
        height, width = (max(round(side / self.reduction), 1) for side in planes.shape[2:])
        return F.adaptive_avg_pool2d(planes, (height, width))

    def marks(self, masks: Tensor, x: Tensor) -> Tensor:
        """A position is marked if any of its channels is."""
        shares = self.values((masks != 0).expand_as(x)).amax(1, keepdim=True)
        return (shares >= shares.amax((2, 3), keepdim=True).clamp_min(1e-6) / 2).float()

    def masks(self, found: Tensor, x: Tensor) -> Tensor:
        """Flags on a grid of any size as masks of x, which all its channels share."""
        masks = resized(found.float(), self._unreduced(x)) >= 0.5
        return self.modality.from_channels_first(masks[:, :, 0] if self.modality.kind == "series" else masks)

    def _unreduced(self, x: Tensor) -> Tensor:
        planes = self.modality.to_channels_first(x)
        return planes[:, :, None] if self.modality.kind == "series" else planes


def resized(values: Tensor, like: Tensor) -> Tensor:
    return values if values.shape[2:] == like.shape[2:] else F.interpolate(values, like.shape[2:], mode="bilinear")
