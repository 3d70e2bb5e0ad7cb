"""Choosing the test rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def held_out(y: np.ndarray, annotated: np.ndarray, ties: Sequence[np.ndarray], share: float, seed: int) -> np.ndarray:
    """Which rows are for the test. Rows that agree in one of `ties` stay together.

    Such units are lined up by being annotated, then by label, and are taken at even steps. So each stratum gets
    its share however small it is. No class, and no set of annotations, loses its last training rows.
    """
    labels, units = pd.factorize(y, sort=True)[0], _units(ties, len(y))
    counts = coo_array((np.ones(len(y), int), (units, labels))).toarray()
    sizes, n_marked = counts.sum(1), np.bincount(units, annotated)
    chance = np.random.default_rng(seed).random(len(sizes))
    order = np.lexsort((chance, counts.max(1) / sizes, counts.argmax(1), n_marked > 0))
    counts = np.column_stack([counts, n_marked])
    left, is_test, owed = counts.sum(0), np.zeros(len(sizes), bool), 0.0

    def is_spare(unit: int) -> bool:
        return bool(((counts[unit] == 0) | (counts[unit] < left)).all())

    for unit in order:
        owed += share * sizes[unit]
        if owed >= sizes[unit] / 2 and is_spare(unit):
            is_test[unit], owed, left = True, owed - sizes[unit], left - counts[unit]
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
