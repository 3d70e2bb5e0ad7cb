"""Images and series in one form, `(N, channels, height, width)`. A series is one line high."""

import math
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

_MOST_COLOURS = 4
_WORKING_SIDE, _MARK_SIDE = 64, 8  # a large image is reduced, but neither it nor a typical mark below these sides


@dataclass(frozen=True)
class Planes:
    """How rows become planes, and how scores on the planes become masks of the rows."""

    channel_axis: int | None  # None if the rows have no channels
    reduction: float = 1.0

    @classmethod
    def of(cls, x: Tensor, masks: Tensor, reduce: bool) -> "Planes":
        """The channels lie along the first or the last axis: a short one, or one along which no mask changes."""
        masks = (masks != 0).expand_as(x)
        ends = sorted([1, -1], key=lambda axis: x.shape[axis])
        shared = [axis for axis in ends if (masks == masks.narrow(axis, 0, 1)).all()]
        if x.ndim == 3:
            return cls(shared[0] if shared else None)
        channel_axis = shared[0] if shared and x.shape[ends[0]] > _MOST_COLOURS else ends[0]
        marked = masks.any(channel_axis)
        areas = marked.flatten(1).sum(1)
        mark_side = math.sqrt(areas[areas > 0].median())
        reduction = min(min(marked.shape[1:]) / _WORKING_SIDE, mark_side / _MARK_SIDE)
        return cls(channel_axis, max(reduction, 1.0) if reduce else 1.0)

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
        shape = list(x.shape)
        if self.channel_axis is not None:
            shape[self.channel_axis] = 1
        masks = (resized(found.float(), self._unreduced(x)) >= 0.5).reshape(shape)
        return masks.expand_as(x) if x.ndim == 4 and self.channel_axis == -1 else masks  # the form that fit takes

    def _unreduced(self, x: Tensor) -> Tensor:
        if self.channel_axis is None:
            return x[:, None]
        planes = x.movedim(self.channel_axis, 1)
        return planes[:, :, None] if x.ndim == 3 else planes


def resized(values: Tensor, like: Tensor) -> Tensor:
    return values if values.shape[2:] == like.shape[2:] else F.interpolate(values, like.shape[2:], mode="bilinear")
