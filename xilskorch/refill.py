"""Other contents for the masked part of a row."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .names import look_up
from .rows import Batch, Rows

Refill = str | Callable[[Tensor, Tensor], Tensor]

# Masks of images and series that cover more than this share are backgrounds, not patches.
BACKGROUND_SHARE = 0.25
_SURVEYED_ROWS = 256


class Donors:
    """The rows that refills draw their contents from."""

    def __init__(self, rows: Rows, prepare: Callable[[Batch], Batch], rng: np.random.Generator) -> None:
        self.rows, self.prepare, self.rng = rows, prepare, rng
        self.everyone = np.arange(len(rows))

    def refill(self, batch: Batch, how: Refill) -> Tensor:
        """`batch.x` with its masked part replaced."""
        x, masks = batch.x, _masks_of(batch)
        if isinstance(how, str):
            return look_up("refill", how, REFILLS)(self, x, masks)
        refilled = torch.as_tensor(how(x.clone(), masks.expand_as(x).clone())).to(x)
        if refilled.shape != x.shape:
            raise ValueError(f"refill must return x's shape {tuple(x.shape)}, not {tuple(refilled.shape)}.")
        return refilled

    def swap(self, x: Tensor, masks: Tensor) -> Tensor:
        """Contents of a random row, which vary a shortcut's value, place and presence."""
        if not self.has_backgrounds:
            donor = self.draw(self.everyone, len(x))
            return blend(x, donor.x, torch.maximum(masks, _masks_of(donor)))
        # The union of two backgrounds would cover the subject, and the donor's subject must stay out.
        donor = self.draw(self.annotated, len(x))
        theirs = _masks_of(donor)
        return blend(x, blend(_masked_mean(donor.x, theirs), donor.x, theirs), masks)

    def noise(self, x: Tensor, masks: Tensor) -> Tensor:
        """Uniform noise over the range of the data, as in the paper. Tables keep each column's range."""
        seen = self.sample.x
        low, high = (seen.amin(0), seen.amax(0)) if x.ndim == 2 else (seen.min(), seen.max())
        uniform = torch.from_numpy(self.rng.random(x.shape, dtype=np.float32)).to(x.device)
        return blend(x, (low + uniform * (high - low)).to(x.dtype), masks)

    def draw(self, candidates: np.ndarray, count: int) -> Batch:
        return self.prepare(self.rows.batch(candidates[self.rng.integers(len(candidates), size=count)]))

    @cached_property
    def annotated(self) -> np.ndarray:
        return self.rows.annotated.get("masks", self.everyone[:0])

    @cached_property
    def sample(self) -> Batch:
        return self.prepare(self.rows.batch(_spread(self.everyone)))

    @cached_property
    def has_backgrounds(self) -> bool:
        if len(self.rows.shape) == 2 or not len(self.annotated):
            return False
        masks = _masks_of(self.prepare(self.rows.batch(_spread(self.annotated))))
        return float((masks > 0).float().mean()) > BACKGROUND_SHARE


REFILLS = {"swap": Donors.swap, "noise": Donors.noise}


def check_refill(how: Refill) -> None:
    if isinstance(how, str):
        look_up("refill", how, REFILLS)
    elif not callable(how):
        raise ValueError(f"refill must be one of {list(REFILLS)} or a callable (x, masks) -> x, not {how!r}.")


def blend(x: Tensor, other: Tensor, weights: Tensor) -> Tensor:
    """`other` where the weights are 1, and `x` where they are 0. Token ids cannot be mixed."""
    return torch.lerp(x, other, weights) if x.is_floating_point() else torch.where(weights > 0, other, x)


def _masks_of(batch: Batch) -> Tensor:
    return torch.zeros_like(batch.x) if batch.masks is None else batch.masks


def _masked_mean(x: Tensor, masks: Tensor) -> Tensor:
    """The mean of each row's masked content, per channel."""
    positions = tuple(range(2, x.ndim))
    weights = masks.expand_as(x) + 1e-9
    return ((x * weights).sum(positions, keepdim=True) / weights.sum(positions, keepdim=True)).expand_as(x)


def _spread(positions: np.ndarray) -> np.ndarray:
    """Enough rows to estimate a summary, taken evenly."""
    return positions[:: -(-len(positions) // _SURVEYED_ROWS)]
