"""Each measure as a mean over rows, which gives all of them the same bootstrap."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from .evidence import Evidence

_RESAMPLES = 1000
_RESOLUTION = 200  # values are rounded to this many steps for resampling, which then costs nothing per row


class Measure(NamedTuple):
    """The mean of each stratum's `values`, and then the mean or the least of those. NaN leaves a row out."""

    values: np.ndarray
    strata: np.ndarray
    takes_worst: bool = False

    @property
    def value(self) -> float:
        means = pd.Series(self.values).groupby(self.strata).mean()
        return float(means.min() if self.takes_worst else means.mean())

    def only(self, rows: np.ndarray) -> Measure:
        return self._replace(values=np.where(rows, self.values, np.nan))


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    rows: int


def measures_of(evidence: Evidence, groups: np.ndarray | None = None) -> dict[str, Measure]:
    """All measures that need no explainer, by their name in a table."""
    labels, one_stratum = evidence.labels, np.zeros(len(evidence.targets))
    right = (evidence.probabilities.argmax(1) == evidence.targets).astype(float)
    measures = {
        "accuracy": Measure(right, one_stratum),
        "balanced_accuracy": Measure(right, labels),
        "worst_class_accuracy": Measure(right, labels, takes_worst=True),
    }
    seen = np.unique(labels)
    if len(seen) > 1:
        measures["auc"] = Measure(_auc_by_row(evidence), labels)
    measures |= {f"recall_{label}": measures["accuracy"].only(labels == label) for label in seen}
    if groups is not None:
        measures |= {f"group_accuracy_{name}": measures["accuracy"].only(groups == name) for name in np.unique(groups)}
        measures["worst_group_accuracy"] = Measure(right, groups, takes_worst=True)
    if evidence.is_tested.any():
        measures |= {
            "factual_accuracy": measures["balanced_accuracy"].only(evidence.is_tested),
            "counterfactual_accuracy": Measure(evidence.right_when_refilled, labels),
            "reliance": Measure(evidence.changed, labels),
            "directed_reliance": Measure(evidence.directed, labels),
        }
    return measures


def estimate(measure: Measure, rng: np.random.Generator, minus: Measure | None = None) -> Estimate:
    """The value with its 95 % interval. With `minus`, it is the difference from that measure on the same rows."""
    columns = pd.DataFrame({"own": measure.values, "other": 0 if minus is None else minus.values}).dropna()
    if columns.empty:
        return Estimate(np.nan, np.nan, np.nan, 0)
    strata = [part.to_numpy() for _, part in columns.groupby(measure.strata[columns.index])]
    means = np.array([values.mean(0) for values in strata])
    resampled = np.array([_resampled_means(values, rng) for values in strata])
    combine: Any = np.min if measure.takes_worst else np.mean
    value, other = combine(means, axis=0)
    low, high = np.quantile(np.subtract(*combine(resampled, axis=0).T), [0.025, 0.975])
    n_rows = len(strata[means[:, 0].argmin()]) if measure.takes_worst else len(columns)
    return Estimate(float(value - other), float(low), float(high), n_rows)


def check_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's group as text. Several columns make one group of each combination."""
    if groups is None:
        return None
    table = np.asarray(groups, object)
    if table.ndim not in (1, 2) or len(table) != n_rows:
        raise ValueError(f"groups must name a group for each of the {n_rows} rows, but has shape {table.shape}.")
    return np.array([", ".join(map(str, row)) for row in table.reshape(n_rows, -1)])


def _resampled_means(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The bootstrap `(resamples, columns)`, by how often each distinct row is drawn."""
    rounded = np.round(values * _RESOLUTION) / _RESOLUTION
    distinct, counts = np.unique(rounded, axis=0, return_counts=True)
    means = rng.multinomial(len(values), counts / len(values), _RESAMPLES) @ distinct / len(values)
    return means + (values.mean(0) - rounded.mean(0))


def _auc_by_row(evidence: Evidence) -> np.ndarray:
    """The mean one-against-the-rest AUC, plus each row's influence on it, which averages to zero."""
    outputs, counts = np.unique(evidence.targets, return_counts=True)
    aucs, influence = [], np.zeros(len(evidence.targets))
    for output in outputs:
        scores, is_own = evidence.probabilities[:, output], evidence.targets == output
        ranks, n_own, n_rest = rankdata(scores), is_own.sum(), (~is_own).sum()
        beats = (ranks[is_own] - rankdata(scores[is_own])) / n_rest
        is_beaten = 1 - (ranks[~is_own] - rankdata(scores[~is_own])) / n_own
        aucs.append(beats.mean())
        influence[is_own] += (beats - aucs[-1]) / n_own
        influence[~is_own] += (is_beaten - aucs[-1]) / n_rest
    return np.mean(aucs) + influence * counts[np.searchsorted(outputs, evidence.targets)]
