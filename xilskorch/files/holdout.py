"""Choosing the test rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, hstack
from scipy.sparse.csgraph import connected_components


class KnownTestRows(NamedTuple):
    """The test rows of an earlier split. Their names and labels may be unknown, and are then empty."""

    keys: list[str]
    names: list[str]
    labels: list[str]

    def among(self, keys: np.ndarray, names: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Which of today's rows they are. One whose contents changed goes by its name, if no row has moved."""
        is_test, earlier = pd.Index(keys).isin(self.keys), [*zip(*self, strict=False)]
        today, pairs = {*keys}, {*zip(keys, names, strict=True)}
        labels = dict(zip(names, map(str, y), strict=True))
        have_moved = any(key in today and (key, name) not in pairs for key, name, _ in earlier)
        changed = {name: label for key, name, label in earlier if key not in today and name in labels}
        if have_moved or any(labels[name] != label for name, label in changed.items()):
            return is_test
        return is_test | pd.Index(names).isin(changed)


def held_out(y: np.ndarray, annotated: np.ndarray, ties: Sequence[np.ndarray], share: float, seed: int) -> np.ndarray:
    """Which rows are for the test. Rows that agree in one of `ties` stay together.

    Such units are lined up by being annotated, then by label, and are taken at even steps. So each stratum gets
    its share however small it is. No class, and no set of annotations, loses its last training rows.
    """
    labels, units = pd.factorize(y, sort=True)[0], _units(ties, len(y))
    counts = coo_array((np.ones(len(y), int), (units, labels))).tocsr()
    sizes, n_marked = counts.sum(1), np.bincount(units, annotated)
    chance = np.random.default_rng(seed).random(len(sizes))
    commonest = np.lexsort((counts.indices, -counts.data, counts.tocoo().row))[counts.indptr[:-1]]
    order = np.lexsort((chance, counts.data[commonest] / sizes, counts.indices[commonest], n_marked > 0))

    counts = hstack([counts, coo_array(n_marked[:, None])], "csr")  # the annotations count as one more class
    left, is_test, owed = counts.sum(0), np.zeros(len(sizes), bool), 0.0

    def holdings(unit: int) -> tuple[np.ndarray, np.ndarray]:
        entries = slice(counts.indptr[unit], counts.indptr[unit + 1])
        return counts.indices[entries], counts.data[entries]

    def is_spare(unit: int) -> bool:
        classes, numbers = holdings(unit)
        return bool((numbers < left[classes]).all())

    for unit in order:
        owed += share * sizes[unit]
        if owed >= sizes[unit] / 2 and is_spare(unit):
            is_test[unit], owed = True, owed - sizes[unit]
            np.subtract.at(left, *holdings(unit))
    if not is_test.any():
        spare = [*filter(is_spare, order)]
        if not spare:
            raise ValueError("No test rows can be spared, as each class has only one row or group. Give a test set.")
        is_test[min(spare, key=sizes.__getitem__)] = True
    return is_test[units]


def _units(ties: Sequence[np.ndarray], size: int) -> np.ndarray:
    rows = np.arange(size)
    firsts = [pd.Series(rows).groupby(tie).transform("first").to_numpy() for tie in (rows, *ties)]
    links = coo_array((np.ones(size * len(firsts)), (np.tile(rows, len(firsts)), np.concatenate(firsts))), (size, size))
    return connected_components(links, directed=False)[1]
