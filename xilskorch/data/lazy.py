"""Arrays whose rows are made only when they are asked for."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np


class LazyArray(ABC):
    """Selecting rows costs nothing. One row by its number, or `np.asarray`, gives their values."""

    def __init__(self, index: np.ndarray, row_shape: tuple[int, ...]) -> None:
        self.index, self.row_shape = index, row_shape

    @abstractmethod
    def read(self) -> np.ndarray:
        """The values of the stored rows at `index`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.index), *self.row_shape)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Any) -> Any:
        part, index = copy.copy(self), self.index[rows]
        part.index = np.atleast_1d(index)
        return part if np.ndim(index) else part.read()[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.read(), dtype)

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self.shape}"


class SparseMasks(LazyArray):
    """Masks for some rows. Each is stored once, and as bits unless it holds weights.

    A row whose own mask is blank was seen by a person, who found nothing to mark. The rows without one get `shared`.
    """

    def __init__(
        self, masks: Iterable[tuple[Any, np.ndarray]], shape: tuple[int, ...], shared: np.ndarray | None = None
    ) -> None:
        """`masks` pairs a row with its mask. One of booleans may end early, as that of a short text does."""
        super().__init__(np.full(shape[0], -1), shape[1:])
        self.stored: list[np.ndarray] = []
        for row, mask in masks:
            self.index[row] = len(self.stored)
            self.stored.append(_packed(mask))
        self.stored.append(_packed(np.zeros(self.row_shape, bool) if shared is None else shared))  # at the index -1
        self.has_marks = np.array([mask.any() for mask in self.stored])
        self.has_more_marks = self.has_marks  # than those that all rows share
        if self.has_marks[-1]:
            is_free = self._unpacked(-1) == 0
            self.has_more_marks = np.array([self._unpacked(place)[is_free].any() for place in range(len(self.stored))])
        self.dtype = np.result_type(bool, *{mask.dtype for mask in self.stored if mask.dtype.kind == "f"})

    @property
    def marked(self) -> np.ndarray:
        return self.has_marks[self.index]

    @property
    def has_own(self) -> np.ndarray:
        return self.index >= 0

    @property
    def adds_marks(self) -> np.ndarray:
        return self.has_more_marks[self.index]

    @property
    def shared(self) -> np.ndarray:
        return self._unpacked(-1).reshape(self.row_shape) != 0

    def read(self) -> np.ndarray:
        dense = np.zeros((len(self), math.prod(self.row_shape)), self.dtype)
        for row in np.flatnonzero(self.marked):
            dense[row] = self._unpacked(self.index[row])
        return dense.reshape(self.shape)

    def _unpacked(self, place: int) -> np.ndarray:
        mask = self.stored[place]
        return mask if mask.dtype.kind == "f" else np.unpackbits(mask, count=math.prod(self.row_shape))

    def reshape(self, shape: tuple[int, ...]) -> Self:
        part = copy.copy(self)
        part.row_shape = shape[1:]
        return part


def _packed(mask: np.ndarray) -> np.ndarray:
    return mask.ravel() if mask.dtype.kind == "f" else np.packbits(mask != 0)
