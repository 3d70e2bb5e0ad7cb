"""The rows that a scan looks at: one half in which to find things, and one in which to test them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

MOST_CLASSES = 50
_FEWEST_ROWS = 6  # of a class


class TooFewRows(ValueError):
    pass


@dataclass(frozen=True)
class Sample:
    """Its classes are numbered from 0, and `labels` has the label of each."""

    positions: np.ndarray  # in X
    classes: np.ndarray
    labels: np.ndarray
    is_held_out: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, most_rows: int, rng: np.random.Generator) -> Self:
        """The classes take turns, so that a rare one keeps its rows and has some in both halves."""
        counts = pd.Series(y).value_counts()
        labels = np.sort(counts[counts >= _FEWEST_ROWS].index[:MOST_CLASSES].to_numpy(y.dtype))
        if len(labels) < 2:
            raise TooFewRows(f"A scan needs two classes with {_FEWEST_ROWS} rows each at least. Pass more rows.")
        shuffled = rng.permutation(np.flatnonzero(np.isin(y, labels)))
        classes = np.searchsorted(labels, y[shuffled])
        turns = pd.Series(classes).groupby(classes).cumcount().to_numpy()
        chosen = np.argsort(turns, kind="stable")[:most_rows]
        return cls(shuffled[chosen], classes[chosen], labels, turns[chosen] % 2 == 1)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    @cached_property
    def search(self) -> np.ndarray:
        """The places in the sample of the rows to search in."""
        return np.flatnonzero(~self.is_held_out)

    @cached_property
    def held_out(self) -> np.ndarray:
        return np.flatnonzero(self.is_held_out)

    @cached_property
    def weights(self) -> np.ndarray:
        """In each half they sum to 1, and to the same for each class."""
        strata = 2 * self.classes + self.is_held_out
        return 1 / (np.bincount(strata)[strata] * self.n_classes)

    def without_copies(self, keys: np.ndarray) -> Self:
        """Copies of a row in both halves would confirm whatever was found in it."""
        is_first = ~pd.Series(keys).duplicated().to_numpy()
        has_both_halves = len(np.unique((2 * self.classes + self.is_held_out)[is_first])) == 2 * self.n_classes
        return self.take(is_first) if has_both_halves else self

    def take(self, kept: np.ndarray) -> Self:
        return type(self)(self.positions[kept], self.classes[kept], self.labels, self.is_held_out[kept])
