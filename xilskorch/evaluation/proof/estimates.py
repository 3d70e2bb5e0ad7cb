"""Each measure as a mean over rows, which gives all of them the same bootstrap."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_RESAMPLES = 1000
_RESOLUTION = 200  # values are rounded to this many steps of a unit for resampling, which then costs nothing per row


class Measure(NamedTuple):
    """The mean of each stratum's `values`, and then the mean or the least of those. NaN leaves a row out."""

    values: np.ndarray
    strata: np.ndarray
    takes_worst: bool = False
    unit: float = 1.0  # the size of a usual value

    @property
    def value(self) -> float:
        means = pd.Series(self.values).groupby(self.strata).mean()
        return float(means.min() if self.takes_worst else means.mean())

    def only(self, rows: np.ndarray) -> Measure:
        return self._replace(values=np.where(rows, self.values, np.nan))


class OverOutputs(NamedTuple):
    """The mean or the largest of one measure of several labels or numbers."""

    parts: dict[str, Measure]
    takes_largest: bool

    @property
    def value(self) -> float:
        values = pd.Series([part.value for part in self.parts.values()])
        return float(values.max() if self.takes_largest else values.mean())


AnyMeasure = Measure | OverOutputs


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    rows: int


class _Resampled(NamedTuple):
    """The last axis has the measure, and the one that is subtracted from it."""

    values: np.ndarray  # (2,)
    draws: np.ndarray  # (resamples, 2)
    rows: int


def estimate(measure: AnyMeasure, rng: np.random.Generator, minus: Any = None) -> Estimate:
    """The value with its 95 % interval. With `minus`, it is the difference from that measure on the same rows."""
    found = _resampled(measure, minus, rng) if isinstance(measure, Measure) else _resampled_outputs(measure, minus, rng)
    if found is None:
        return Estimate(np.nan, np.nan, np.nan, 0)
    low, high = np.quantile(np.subtract(*found.draws.T), [0.025, 0.975])
    return Estimate(float(np.subtract(*found.values)), float(low), float(high), found.rows)


def _resampled(measure: Measure, minus: Measure | None, rng: np.random.Generator) -> _Resampled | None:
    columns = pd.DataFrame({"own": measure.values, "other": 0 if minus is None else minus.values}).dropna()
    if columns.empty:
        return None
    strata = [part.to_numpy() for _, part in columns.groupby(measure.strata[columns.index])]
    means = np.array([values.mean(0) for values in strata])
    resampled = measure.unit * np.array([_resampled_means(values / measure.unit, rng) for values in strata])
    combine: Any = np.min if measure.takes_worst else np.mean
    n_rows = len(strata[means[:, 0].argmin()]) if measure.takes_worst else len(columns)
    return _Resampled(combine(means, axis=0), combine(resampled, axis=0), n_rows)


def _resampled_outputs(measure: OverOutputs, minus: OverOutputs | None, rng: np.random.Generator) -> _Resampled | None:
    """The outputs share their rows. They are taken to err all in one direction, so the interval is rather too wide."""
    found = (_resampled(part, minus.parts[name] if minus else None, rng) for name, part in measure.parts.items())
    parts = [part for part in found if part is not None]
    if not parts:
        return None
    in_order = [part.draws[np.subtract(*part.draws.T).argsort()] for part in parts]
    combine: Any = np.max if measure.takes_largest else np.mean
    values = combine([part.values for part in parts], axis=0)
    return _Resampled(values, combine(in_order, axis=0), max(part.rows for part in parts))


def _resampled_means(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The bootstrap `(resamples, columns)`, by how often each distinct row is drawn."""
    rounded = np.round(values * _RESOLUTION) / _RESOLUTION
    distinct, counts = np.unique(rounded, axis=0, return_counts=True)
    means = rng.multinomial(len(values), counts / len(values), _RESAMPLES) @ distinct / len(values)
    return means + (values.mean(0) - rounded.mean(0))
