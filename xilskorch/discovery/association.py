"""How well one thing gives the label by itself, on rows that it was not found in."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import chi2, hypergeom
from sklearn.tree import DecisionTreeClassifier

from .sample import Sample

_FALSE_ALARMS = 0.01  # the chance that a whole family of tests on noise gives a finding


class Association(NamedTuple):
    """`score` is the balanced accuracy, from 0 for chance to 1. `peak` is the same for the one class told best."""

    score: float
    peak: float
    p_value: float

    @classmethod
    def of(cls, guesses: np.ndarray, sample: Sample) -> Self:
        """From a guess of the class of each held-out row."""
        truth, n_classes = sample.classes[sample.held_out], sample.n_classes
        counts = np.zeros((n_classes, n_classes))
        np.add.at(counts, (truth, guesses), 1)
        rates = counts / counts.sum(1, keepdims=True)
        false_alarms = (rates.sum(0) - rates.diagonal()) / (n_classes - 1)
        gains = rates.diagonal() - false_alarms
        # Fisher's exact test of each class against the rest, and of all together by his method.
        by_class = hypergeom.sf(counts.diagonal() - 1, len(truth), counts.sum(1), counts.sum(0)).clip(1e-300)
        together = chi2.sf(-2 * np.log(by_class[1:]).sum(), 2 * (n_classes - 1))
        p_value = by_class.min() if n_classes == 2 else min(2 * n_classes * by_class.min(), 2 * together)
        return cls(max(float(gains.mean()), 0.0), max(float(gains.max()), 0.0), float(p_value))

    def is_beyond_chance(self, n_tests: int) -> bool:
        return self.p_value < _FALSE_ALARMS / n_tests


def posteriors(codes: np.ndarray, sample: Sample) -> np.ndarray:
    """For each row, the chance of each class `(N, K)` among the searched rows that have its code."""
    rows = sample.search
    counts = np.zeros((codes.max() + 1, sample.n_classes))
    np.add.at(counts, (codes[rows], sample.classes[rows]), sample.weights[rows] * len(rows))
    counts += 1 / sample.n_classes
    return (counts / counts.sum(1, keepdims=True))[codes]


def association_of(codes: np.ndarray, sample: Sample) -> Association:
    return Association.of(posteriors(codes, sample)[sample.held_out].argmax(1), sample)


def as_codes(values: np.ndarray, sample: Sample) -> np.ndarray:
    """A code for each value if they are few, and else for each of the ranges that part the classes best."""
    if values.dtype.kind not in "fiu" or len(np.unique(values)) <= max(2 * sample.n_classes, 12):
        return pd.factorize(values, use_na_sentinel=False)[0]
    rows, column = sample.search, pd.Series(values).rank(method="dense").to_numpy()[:, None]
    tree = DecisionTreeClassifier(max_leaf_nodes=2 * sample.n_classes + 2, min_samples_leaf=3, random_state=0)
    return tree.fit(column[rows], sample.classes[rows], sample.weights[rows]).apply(column)


def clearest(certainty: np.ndarray, sample: Sample, count: int = 12) -> np.ndarray:
    """The positions of the rows in which a thing tells their class most surely. The classes take turns."""
    order = np.argsort(-certainty, kind="stable")
    order = order[certainty[order] >= 0.8 * certainty.max()]
    turns = pd.Series(order).groupby(sample.classes[order]).cumcount().to_numpy()
    first_turns = np.argsort(turns, kind="stable")[:count]
    return sample.positions[order[first_turns]]


def of_own_class(chances: np.ndarray, sample: Sample) -> np.ndarray:
    return chances[np.arange(len(sample)), sample.classes]
