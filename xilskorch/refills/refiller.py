"""Other contents for the masked part of a row."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._utils.devices import to_device
from .._utils.names import look_up
from ..data.batch import Batch
from ..data.rows import Rows, chunks

Refill = str | Callable[[Tensor, Tensor], Tensor]

# Masks of images and series that cover more than this share are backgrounds, not patches.
BACKGROUND_SHARE = 0.25
_SURVEYED_VALUES = 2**22


class Refiller:
    """The rows that refills draw their contents from, and that lend their masks to rows without any."""

    can_lend = True

    def __init__(self, rows: Rows, prepare: Callable[[Batch], Batch], rng: np.random.Generator) -> None:
        self.rows, self.prepare, self.rng = rows, prepare, rng
        self.everyone = np.arange(len(rows))
        self.augment: Callable[[Batch], Batch] = lambda batch: batch  # what a fit does to the rows that are refilled
        self.pick_donors = self.pick  # the measures pick from all classes alike
        self.plain_share = 0.0  # of the backgrounds, a fit makes this share one plain colour
        self.last_donors = self.everyone[:0]  # the row that gave each row of the last refill its contents, or -1

    def refill(self, batch: Batch, how: Refill) -> Batch:
        """The batch with its masked part replaced."""
        x, masks = batch.x, masks_of(batch)
        self.last_donors = np.full(len(x), -1)
        if isinstance(how, str):
            return replace(batch, x=look_up("refill", how, REFILLS)(self, x, masks))
        refilled = torch.as_tensor(how(x.clone(), masks.expand_as(x).clone())).to(x)
        if refilled.shape != x.shape:
            raise ValueError(f"refill must return x's shape {tuple(x.shape)}, not {tuple(refilled.shape)}.")
        return replace(batch, x=refilled)

    def swap(self, x: Tensor, masks: Tensor) -> Tensor:
        """Contents of a random row, which vary a shortcut's value, place and presence."""
        if self._never_varies:
            return self.neutral(x, masks)
        if self._common_background is None:
            donor = self.augment(self.draw_donors(self.everyone, len(x)))
            return blend(x, sized_like(donor.x, x), self.widened(torch.maximum(masks, sized_like(masks_of(donor), x))))
        # The union of two backgrounds would cover the subject, and the donor's subject must stay out.
        common = self._common_background
        donor = self.draw_donors(self._background_donors, len(x))
        donor = self.augment(replace(donor, masks=torch.maximum(masks_of(donor), common)))
        backgrounds = sized_like(_without_subject(donor.x, masks_of(donor)), x)
        return blend(x, self._some_plain(backgrounds) if self.plain_share else backgrounds, masks)

    def _some_plain(self, backgrounds: Tensor) -> Tensor:
        """The data may have no black or white background, yet the model should not mind one."""
        (count, channels), device = backgrounds.shape[:2], backgrounds.device
        shape = (count, 1, *[1] * (backgrounds.ndim - 2))
        low, high = (bound.view(1, channels, *shape[2:]) for bound in self._range_of_channels)
        shade = (2 * self.uniform(shape, device) - 0.5).clamp(0, 1)  # a quarter each are the darkest and the lightest
        hue = self.uniform((count, channels, *shape[2:]), device)
        colours = low + (high - low) * torch.where(self.uniform(shape, device) < 2 / 3, shade, hue)
        return torch.where(self.uniform(shape, device) < self.plain_share, colours, backgrounds)

    def neutral(self, x: Tensor, masks: Tensor) -> Tensor:
        """Nothing in particular: each channel's median in the row, or each column's in a table."""
        if x.ndim == 2:
            return blend(x, sized_like(self.sample.x.median(0, keepdim=True).values, x), masks)
        return blend(x, x.flatten(2).median(2).values.view(*x.shape[:2], *[1] * (x.ndim - 2)), masks)

    def noise(self, x: Tensor, masks: Tensor) -> Tensor:
        """Uniform noise over the range of the data, as in the paper. Tables keep each column's range."""
        seen = self.sample.x
        low, high = (seen.amin(0), seen.amax(0)) if x.ndim == 2 and x.is_floating_point() else seen.aminmax()
        return blend(x, (low + self.uniform(x.shape, x.device) * (high - low)).to(x.dtype), masks)

    def lend(self, batch: Batch) -> Batch:
        """Give each row that has no feedback the mask of a random annotated row, with what lies under it."""
        if len(self.annotated) == len(self.everyone):
            return batch
        own, lender = masks_of(batch), self.draw_donors(self.annotated, len(batch))
        borrows = ~own.flatten(1).any(1).view(-1, *[1] * (own.ndim - 1))
        lent = self.widened(sized_like(masks_of(lender), batch.x) * borrows)
        lending = replace(batch, x=blend(batch.x, sized_like(lender.x, batch.x), lent), masks=own + lent)
        if self._common_background is not None:  # a borrowed background may hide the subject, and so void the label
            spared = (lent <= sized_like(self._common_background, lent)).flatten(1).all(1)
            lending.weights = spared if batch.weights is None else spared * batch.weights
        return lending

    @property
    def marks_backgrounds(self) -> bool:
        return self._common_background is not None

    @property
    def marks_whole_columns(self) -> bool:
        return False

    def widened(self, masks: Tensor) -> Tensor:
        """The masks, with whatever cannot be replaced apart from them."""
        return masks

    def pick(self, candidates: np.ndarray, count: int) -> np.ndarray:
        return candidates[self.rng.integers(len(candidates), size=count)]

    def read(self, positions: np.ndarray) -> Batch:
        return self.prepare(self.rows.batch(positions))

    def draw(self, candidates: np.ndarray, count: int) -> Batch:
        return self.read(self.pick(candidates, count))

    def draw_donors(self, candidates: np.ndarray, count: int) -> Batch:
        self.last_donors = self.pick_donors(candidates, count)
        return self.read(self.last_donors)

    def uniform(self, shape: tuple[int, ...], device: torch.device) -> Tensor:
        return to_device(torch.from_numpy(self.rng.random(shape, dtype=np.float32)), device)

    @cached_property
    def annotated(self) -> np.ndarray:
        return self.with_feedback.get("masks", self.everyone[:0])

    @cached_property
    def with_feedback(self) -> dict[str, np.ndarray]:
        """For each kind of mask that is given, the rows that have one. A mark on padding is none."""
        given = self.rows.annotated
        if not given or self.read(self.everyone[:1]).present is None:
            return given

        def marked(kind: str, positions: np.ndarray) -> np.ndarray:
            return positions[getattr(self.read(positions), kind).flatten(1).any(1).cpu().numpy()]

        return {
            kind: np.concatenate([rows[:0], *(marked(kind, part) for part in chunks(rows, 1024))])
            for kind, rows in given.items()
        }

    @cached_property
    def sample(self) -> Batch:
        """Enough rows to estimate a summary of the data."""
        return self._survey(self.everyone)

    @cached_property
    def _range_of_channels(self) -> tuple[Tensor, Tensor]:
        return self.sample.x.movedim(1, 0).flatten(1).aminmax(dim=1)

    @cached_property
    def _common_background(self) -> Tensor | None:
        """What every mask marks, which is taken as background in rows without one too. None for patches."""
        if len(self.rows.shape) == 2 or not len(self.annotated):
            return None
        masks = masks_of(self._survey(self.annotated))
        return masks.amin(0, keepdim=True) if (masks > 0).float().mean() > BACKGROUND_SHARE else None

    @cached_property
    def _background_donors(self) -> np.ndarray:
        common = self._common_background
        return self.everyone if common is not None and common.any() else self.annotated

    @cached_property
    def _never_varies(self) -> bool:
        """Whether all images or series are alike wherever one is marked, as when each has the same logo."""
        if len(self.rows.shape) == 2 or not len(self.annotated):
            return False
        marked, seen = self._survey(self.annotated), self.sample.x
        differs = (seen != sized_like(marked.x[:1], seen)).any(0) | (sized_like(marked.x, seen) != seen[:1]).any(0)
        return not (differs & sized_like(masks_of(marked), seen).any(0)).any()

    def _survey(self, positions: np.ndarray) -> Batch:
        size = int(np.clip(_SURVEYED_VALUES // np.prod(self.rows.shape[1:]), 16, 512))
        return self.read(np.sort(np.random.default_rng(0).permutation(positions)[:size]))


REFILLS = {"swap": Refiller.swap, "neutral": Refiller.neutral, "noise": Refiller.noise}


def check_refill(how: Refill) -> None:
    if isinstance(how, str):
        look_up("refill", how, REFILLS)
    elif not callable(how):
        raise ValueError(f"refill must be one of {list(REFILLS)} or a callable (x, masks) -> x, not {how!r}.")


def blend(x: Tensor, other: Tensor, weights: Tensor) -> Tensor:
    """`other` where the weights are 1, and `x` where they are 0. Token ids cannot be mixed."""
    return torch.lerp(x, other, weights) if x.is_floating_point() else torch.where(weights > 0, other, x)


def sized_like(theirs: Tensor, x: Tensor) -> Tensor:
    """Other rows at the size of x. Rows that are padded per batch differ in length, and are cut or repeated."""
    for axis, (have, want) in enumerate(zip(theirs.shape[1:], x.shape[1:], strict=True), start=1):
        if have not in (1, want):
            theirs = theirs.index_select(axis, torch.arange(want, device=x.device) % have)
    return theirs


def masks_of(batch: Batch) -> Tensor:
    return torch.zeros_like(batch.x) if batch.masks is None else batch.masks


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
