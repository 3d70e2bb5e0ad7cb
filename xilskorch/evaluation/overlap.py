"""The formula of wr, on chunks of rows and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..data.masks import to_array
from ..probe import normalise, row_mean

# Gives the maps, masks and present positions of the annotated rows in chunks, from the given row on.
Chunks = Callable[[int], Iterable[tuple[Tensor, Tensor, Tensor | None]]]
_KEPT_VALUES = 2**23


class WrongReason(NamedTuple):
    """wr, and what went into it."""

    score: float
    per_row: np.ndarray  # the wr of each row that was scored
    threshold: float
    n_blank: int  # rows left out because their map has no positive contrast
    n_unannotated: int  # rows left out because they have no feedback


class _Marked(NamedTuple):
    """What wr needs of a chunk's maps that are not blank."""

    n_rows: int  # with the blank ones
    means: np.ndarray
    counts: np.ndarray  # of each row's marked positions
    values: np.ndarray
    weights: np.ndarray

    def active_shares(self, threshold: float) -> np.ndarray:
        starts = np.cumsum(self.counts) - self.counts
        active_weights = self.weights * (self.values > threshold)
        active = np.add.reduceat(active_weights, starts, dtype=float)
        return active / np.add.reduceat(self.weights, starts, dtype=float)


def overlap(chunks: Chunks, n_rows: int, threshold: float | None) -> WrongReason:
    """The default threshold depends on all maps. Those that there is no room to keep until then are made again."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise ValueError(f"threshold applies to maps scaled to [0, 1], but got {threshold}.")
    kept: list[_Marked] = []
    if threshold is None:
        means, n_values = [], 0
        for marked in _marked(chunks(0)):
            means.append(marked.means)
            n_values = n_values + len(marked.values)
            if n_values <= _KEPT_VALUES:
                kept.append(marked)
        row_means = np.concatenate(means, dtype=float)
        threshold = float(row_means.mean()) if len(row_means) else 0.0
    rest = _marked(chunks(sum(marked.n_rows for marked in kept)))
    sizes, shares = zip(*((m.n_rows, m.active_shares(threshold)) for m in chain(kept, rest)), strict=True)
    per_row = np.concatenate(shares)
    score = float(per_row.mean()) if len(per_row) else 1.0
    return WrongReason(score, per_row, threshold, sum(sizes) - len(per_row), n_rows - sum(sizes))


def _marked(chunks: Iterable[tuple[Tensor, Tensor, Tensor | None]]) -> Iterator[_Marked]:
    for maps, masks, present in chunks:
        scaled = normalise(maps.relu(), present)
        visible = scaled.flatten(1).amax(1) > 0
        means, scaled, weights = (part[visible] for part in (row_mean(scaled, present), scaled, masks))
        weights = weights.flatten(1)
        marked = weights > 0
        yield _Marked(len(maps), *map(to_array, (means, marked.sum(1), scaled.flatten(1)[marked], weights[marked])))
