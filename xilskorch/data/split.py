"""One part of a data set."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .for_labels import bare, held_for
from .labels import column_names
from .masks import KINDS, is_text, marks_any
from .modality import Modality, modality_of
from .task import TASKS, Task, TaskName
from .text_masks import Spans, Words
from .with_masks import WithMasks, take, take_masks


@dataclass(frozen=True, repr=False)
class Split:
    """Rows with their labels and masks. Indexing selects the same rows of each.

    Parameters
    ----------
    X : array of shape (N, ...)
    y : array of shape (N,), or a DataFrame with several labels or numbers
    masks, reward_masks : array of shape (N, ...), rule or None
        What must not matter, and what should.
    names, groups : array of shape (N,) or None
        For rows from files.
    cells : DataFrame or None
        For a table from a file, the cells that X was made from.
    preprocessing : object or None
        The steps that made X from files.
    order : array of shape (N,) or None
        For rows from files, their places there.
    task : {"classification", "multi_label", "regression"}
    only_for : list or None
        The columns of y that the masks hold for, if not all.

    Examples
    --------
    >>> from xilskorch.datasets import load_decoy_digits
    >>> load_decoy_digits()[0][:5].masks.shape
    (5, 1, 28, 28)
    """

    X: Any
    y: Any
    masks: Any = None
    reward_masks: Any = None
    names: Any = None
    groups: Any = None
    cells: Any = None
    preprocessing: Any = None
    order: Any = None
    task: TaskName = "classification"
    only_for: list[Any] | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> Self:
        index = rows if isinstance(rows, slice) else np.atleast_1d(np.arange(len(self))[rows])
        given = [name for name in ("X", "y", "names", "groups", "cells", "order") if getattr(self, name) is not None]
        parts = {name: take(getattr(self, name), index) for name in given}
        return replace(self, **parts, **{kind: take_masks(getattr(self, kind), index) for kind in KINDS})

    @cached_property
    def modality(self) -> Modality:
        return modality_of(self.X.shape[1:], holds_tokens=is_text(self.X))

    @property
    def with_masks(self) -> WithMasks:
        return WithMasks(self.X, *(held_for(masks, self.only_for) for masks in (self.masks, self.reward_masks)))

    @cached_property
    def strata(self) -> np.ndarray:
        """What a split keeps the shares of: the classes, each row's rarest label, or ranges of the numbers."""
        return self.y if self.task == "classification" else self._task.strata(self._task.encode(self.y))

    @cached_property
    def written(self) -> np.ndarray:
        """Each row's label as text."""
        return np.array(self._task.written(np.asarray(self.y)), object)

    @property
    def _task(self) -> Task:
        return TASKS[self.task](column_names(self.y))

    @cached_property
    def marked(self) -> np.ndarray:
        """The positions of the rows that have a mask, or if there are no masks, a reward mask."""
        masks = bare(self.reward_masks if self.masks is None else self.masks)
        if masks is None:
            return np.arange(0)
        if isinstance(masks, Words):
            return np.flatnonzero([*map(len, masks.spans([*self.X]))])
        marked = [*map(bool, masks.entries)] if isinstance(masks, Spans) else marks_any(masks)
        return np.flatnonzero(np.broadcast_to(marked, len(self)))

    def sample(self, size: int) -> Self:
        """At most `size` random rows with a mask, and as many without, which refills draw from too."""
        marked = self.marked
        rng, parts = np.random.default_rng(0), (marked, np.setdiff1d(np.arange(len(self)), marked))
        return self[np.sort(np.concatenate([rng.choice(rows, min(size, len(rows)), replace=False) for rows in parts]))]

    def __repr__(self) -> str:
        return f"Split(X={self.X.shape}, y, masks, reward_masks)"
