"""Other contents for the masked part of a row."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._utils.devices import to_device
from .._utils.names import look_up
from ..data.batch import Batch, RowSource
from ..data.masks import has_marks
from ..data.rows import chunks

Refill = str | Callable[[Tensor, Tensor], Tensor]

REFILLS = {name: name for name in ("swap", "neutral", "noise")}  # each is a method of `Refiller`
_SURVEYED_VALUES = 2**22


class Refiller:
    """Draws other contents from `rows`, and lends their masks to rows without any. Each modality has a subclass."""

    can_lend = True

    def __init__(self, rows: RowSource, prepare: Callable[[Batch], Batch], rng: np.random.Generator) -> None:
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
            return replace(batch, x=getattr(self, look_up("refill", how, REFILLS))(x, masks))
        refilled = torch.as_tensor(how(x.clone(), masks.expand_as(x).clone())).to(x)
        if refilled.shape != x.shape:
            raise ValueError(f"refill must return x's shape {tuple(x.shape)}, not {tuple(refilled.shape)}.")
        return replace(batch, x=refilled)

    def swap(self, x: Tensor, masks: Tensor) -> Tensor:
        """Contents of a random row, which vary a shortcut's value, place and presence."""
        donor = self.augment(self.draw_donors(self.everyone, len(x)))
        marked_in_either = torch.maximum(masks, sized_like(masks_of(donor), x))
        return blend(x, sized_like(donor.x, x), self.widened(marked_in_either))

    def neutral(self, x: Tensor, masks: Tensor) -> Tensor:
        """Nothing in particular: each position's median over the rows."""
        return blend(x, sized_like(self.sample.x.median(0, keepdim=True).values, x), masks)

    def noise(self, x: Tensor, masks: Tensor) -> Tensor:
        """Uniform noise over the range of the data, as in the paper."""
        low, high = self._range()
        return blend(x, (low + self.uniform(x.shape, x.device) * (high - low)).to(x.dtype), masks)

    def lend(self, batch: Batch) -> Batch:
        """Give each row that has no feedback the mask of a random annotated row, with what lies under it."""
        if self.annotated_share == 1:
            return batch
        own, lender = masks_of(batch), self.draw_donors(self.annotated, len(batch))
        lent = self.widened(sized_like(masks_of(lender), batch.x) * ~has_marks(own))
        x = blend(batch.x, sized_like(lender.x, batch.x), lent)
        return replace(batch, x=x, masks=own + lent, weights=self._weights_after_lending(batch, lent))

    @cached_property
    def annotated_share(self) -> float:
        return self.share_of(self.annotated)

    def share_of(self, positions: np.ndarray) -> float:
        """The share of all rows that these are. Rows that only lend their marks do not count."""
        return int((positions < len(self.everyone)).sum()) / len(self.everyone)

    @property
    def marks_backgrounds(self) -> bool:
        return False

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
    def marked_sample(self) -> Batch:
        """The same of the annotated rows."""
        return self.sample if np.array_equal(self.annotated, self.everyone) else self._survey(self.annotated)

    def _range(self) -> tuple[Tensor, Tensor]:
        return self.sample.x.aminmax()

    def _weights_after_lending(self, batch: Batch, lent: Tensor) -> Tensor | None:
        return batch.weights

    def _survey(self, positions: np.ndarray) -> Batch:
        size = min(max(_SURVEYED_VALUES // math.prod(self.rows.shape[1:]), 16), self.rows.most_surveyed)
        if len(positions) > size:
            positions = np.sort(np.random.default_rng(0).permutation(positions)[:size])
        return self.read(positions)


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
