"""Some rows as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from .masks import KINDS, has_marks

TRIAL_ROWS = 8


@dataclass
class Batch:
    """Some rows as tensors. `x` is the input that masks and explanations describe."""

    x: Tensor
    key: str | None = None  # the keyword of x, if X is a dict
    others: dict[str, Tensor] = field(default_factory=dict)  # the rest of that dict
    masks: Tensor | None = None  # both kinds broadcast against x
    reward_masks: Tensor | None = None
    y: Any = None  # the labels that a DataLoader gave with this batch
    target: Tensor | None = None  # each row's label as the task encodes it
    weights: Tensor | None = None  # how much each row's label counts in a term
    sample_weight: Tensor | None = None  # how much each row counts in the prediction loss and in every term
    present: Tensor | None = None  # False on padding; it broadcasts against x
    pads_left: bool = False  # True if that is known, also where these rows happen to have no padding

    def __len__(self) -> int:
        return self.x.shape[0]

    @property
    def inputs(self) -> Tensor | dict[str, Tensor]:
        """The rows in the form of the user's X."""
        return self.x if self.key is None else {self.key: self.x, **self.others}

    @property
    def known_target(self) -> Tensor:
        if self.target is None:
            raise ValueError("These rows have no labels. Use probe.predicted outside training.")
        return self.target

    def weighted(self, losses: Tensor) -> Tensor:
        return losses if self.weights is None else losses * self.weights

    def head(self) -> Self:
        """A few rows for a trial pass."""
        return self.take(torch.arange(min(len(self), TRIAL_ROWS)))

    def take(self, index: Tensor) -> Self:
        per_row = {name: getattr(self, name) for name in ("x", "target", "weights", "sample_weight", "present", *KINDS)}
        taken: dict[str, Any] = {name: value[index] for name, value in per_row.items() if value is not None}
        return replace(self, others={key: value[index] for key, value in self.others.items()}, **taken)


class MarkedWords(NamedTuple):
    """Says that some rows' masks are `Words`."""

    alternatives: list[list[int]]  # with swap=True, the tokens of each word


class RowSource(Protocol):
    """Rows that refills and terms draw from: a whole data set, or what is at hand of a stream."""

    shape: tuple[int, ...]
    marked_words: MarkedWords | None
    most_surveyed: int  # rows, for a summary of the data

    def __len__(self) -> int: ...

    @property
    def annotated(self) -> dict[str, np.ndarray]:
        """For each kind of mask, the positions of the rows with marks. Rows past the length only lend theirs."""

    @property
    def own_targets(self) -> np.ndarray: ...

    def batch(self, positions: Sequence[int] | np.ndarray) -> Batch: ...


def outside_the_reward(batch: Batch) -> Tensor:
    """Masks of all that the reward masks leave out, in the rows that have one."""
    rewards: Any = batch.reward_masks
    outside = 1 - rewards if rewards.is_floating_point() else rewards == 0
    return outside * has_marks(rewards)
