"""Refills for series and images, whose marks are patches or backgrounds."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..data.batch import Batch, RowSource
from ..data.modality import Modality
from .refiller import Refiller, blend, masks_of, sized_like

BACKGROUND_SHARE = 0.25  # masks that cover more than this share are backgrounds, not patches


class GridRefiller(Refiller):
    def __init__(
        self, rows: RowSource, prepare: Callable[[Batch], Batch], rng: np.random.Generator, modality: Modality
    ) -> None:
        super().__init__(rows, prepare, rng)
        self.modality = modality

    def swap(self, x: Tensor, masks: Tensor) -> Tensor:
        if self._never_varies:
            return self.neutral(x, masks)
        if self._common_background is None:
            return super().swap(x, masks)
        return blend(x, self._backgrounds_for(x, self._common_background), masks)

    def neutral(self, x: Tensor, masks: Tensor) -> Tensor:
        """Each channel's median in the row."""
        grids = self.modality.to_channels_first(x)
        medians = grids.flatten(2).median(2).values.view(*grids.shape[:2], *[1] * (grids.ndim - 2))
        return blend(x, self.modality.from_channels_first(medians), masks)

    @property
    def marks_backgrounds(self) -> bool:
        return self._common_background is not None

    def _backgrounds_for(self, x: Tensor, common: Tensor) -> Tensor:
        """The union of two backgrounds would cover the subject, and the donor's subject must stay out."""
        donor = self.draw_donors(self._background_donors, len(x))
        donor = self.augment(replace(donor, masks=torch.maximum(masks_of(donor), common)))
        backgrounds = _without_subject(*map(self.modality.to_channels_first, (donor.x, masks_of(donor))))
        if self.plain_share:
            backgrounds = self._some_plain(backgrounds)
        return sized_like(self.modality.from_channels_first(backgrounds), x)

    def _some_plain(self, backgrounds: Tensor) -> Tensor:
        """The data may have no black or white background, yet the model should not mind one."""
        (count, channels), device = backgrounds.shape[:2], backgrounds.device
        shape = (count, 1, *[1] * (backgrounds.ndim - 2))
        low, high = (bound.view(1, channels, *shape[2:]) for bound in self._range_of_channels)
        shade = (2 * self.uniform(shape, device) - 0.5).clamp(0, 1)  # a quarter each are the darkest and the lightest
        hue = self.uniform((count, channels, *shape[2:]), device)
        colours = low + (high - low) * torch.where(self.uniform(shape, device) < 2 / 3, shade, hue)
        return torch.where(self.uniform(shape, device) < self.plain_share, colours, backgrounds)

    def _weights_after_lending(self, batch: Batch, lent: Tensor) -> Tensor | None:
        """A borrowed background may hide the subject, and so void the label."""
        if self._common_background is None:
            return batch.weights
        spares_subject = (lent <= sized_like(self._common_background, lent)).flatten(1).all(1)
        return spares_subject if batch.weights is None else spares_subject * batch.weights

    @cached_property
    def _range_of_channels(self) -> tuple[Tensor, Tensor]:
        return self.modality.to_channels_first(self.sample.x).movedim(1, 0).flatten(1).aminmax(dim=1)

    @cached_property
    def _common_background(self) -> Tensor | None:
        """What every mask marks, which is taken as background in rows without one too. None for patches."""
        if not len(self.annotated):
            return None
        masks = masks_of(self.marked_sample)
        return masks.amin(0, keepdim=True) if (masks > 0).float().mean() > BACKGROUND_SHARE else None

    @cached_property
    def _background_donors(self) -> np.ndarray:
        common = self._common_background
        return self.everyone if common is not None and common.any() else self.annotated

    @cached_property
    def _never_varies(self) -> bool:
        """Whether all images or series are alike wherever one is marked, as when each has the same logo."""
        if not len(self.annotated):
            return False
        marked, seen = self.marked_sample, self.sample.x
        differs = (seen != sized_like(marked.x[:1], seen)).any(0) | (sized_like(marked.x, seen) != seen[:1]).any(0)
        return not (differs & sized_like(masks_of(marked), seen).any(0)).any()


def _without_subject(x: Tensor, background: Tensor) -> Tensor:
    """Each row with its subject painted over by other parts of its background, and failing that, by their mean."""
    axes = tuple(range(2, x.ndim))
    painted = _mean_under(background, x)
    for quarters in (1, 3, 2, 0):
        shifts = [size * quarters // 4 for size in x.shape[2:]]
        painted = blend(painted, x.roll(shifts, axes), background.roll(shifts, axes))
    return painted


def _mean_under(masks: Tensor, x: Tensor) -> Tensor:
    """The mean of each row's masked content, per channel."""
    positions = tuple(range(2, x.ndim))
    weights = masks.expand_as(x) + 1e-9
    return ((x * weights).sum(positions, keepdim=True) / weights.sum(positions, keepdim=True)).expand_as(x)
