"""Rows as skorch's training loop and its callbacks want them."""

from typing import NamedTuple, Self

import skorch.dataset

from ..data.rows import Rows


class SkorchRows(Rows, skorch.dataset.Dataset):
    """A scoring callback finds the labels only in a Dataset of skorch's own class."""

    @classmethod
    def of(cls, rows: Rows) -> Self:
        same = cls.__new__(cls)
        same.__dict__ = dict(vars(rows))
        return same

    @property
    def X(self) -> Self:
        """What such a callback passes to its scorer, beside `y`."""
        return self


class TrainValid(NamedTuple):
    train: Rows
    valid: Rows | None
