"""Suspects in a table: columns, whether they are filled, stand-ins for marked ones, and the order of the rows."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.feature_selection import f_classif

from .._utils.pausing import pause
from ..data.rows import Rows
from ..refills.refiller import masks_of
from ..refills.tables import one_hot_groups
from .association import Association, as_codes, association_of, clearest, of_own_class, posteriors
from .candidates import Candidate
from .sample import Sample, TooFewRows

MOST_COLUMNS, _MOST_TESTED = 12, 300
_LEAST_PEAK = 0.15
_EXPLAINS = 0.9  # the share of a column's association that its empty cells must have, to be named for it
_LEAST_FOR_A_PROXY, _TWINS = 0.5, 0.98
_PROXY_PRIOR = 4.0  # the model turns to a proxy only once the marked column is out of use


def search_columns(
    rows: Rows, sample: Sample, sources: Mapping[str, str], is_missing: np.ndarray | None, order: np.ndarray
) -> list[Candidate]:
    """`rows` are those of the sample. `sources` has the column that each feature was made of, if that is known."""
    batch = rows.batch(np.arange(len(rows)))
    x, names = batch.x.numpy(), getattr(rows.source, "columns", None)
    columns = _columns(x, names, sources)
    is_marked = (masks_of(batch) != 0).any(0).numpy()
    marked = {
        name: as_codes(_as_one(x[:, places]), sample) for name, places in columns.items() if is_marked[places].any()
    }
    columns = _likeliest({name: places for name, places in columns.items() if name not in marked}, x, marked, sample)

    found: list[tuple[Candidate, list[int]]] = []
    for name, places in columns.items():
        pause()
        empty = _empty_cells(x, places, names, is_missing)
        found += _candidate(name, places, _as_one(x[:, places]), empty, marked, sample, n_tests=len(columns) + 1)
    found.sort(key=lambda pair: -pair[0].association.score * pair[0].prior)
    return [
        *_with_twins_joined(found[: 2 * MOST_COLUMNS], x, sample)[:MOST_COLUMNS],
        *_row_order(order, sample, len(columns) + 1),
    ]


def _columns(x: np.ndarray, names: list[str] | None, sources: Mapping[str, str]) -> dict[str, list[int]]:
    """The features of each column. Without `sources`, a one-hot group is one column."""
    names = names or [f"column {place}" for place in range(x.shape[1])]
    own = [sources.get(name, name) for name in names]
    for group in () if sources else one_hot_groups(torch.from_numpy(x)):
        listed = names[group]
        own[group] = [", ".join(listed[:4]) + (" and the rest of their group" if len(listed) > 4 else "")] * len(listed)
    return {name: places.tolist() for name, places in pd.Series(own).groupby(own, sort=False).groups.items()}


def _likeliest(
    columns: dict[str, list[int]], x: np.ndarray, marked: dict[str, np.ndarray], sample: Sample
) -> dict[str, list[int]]:
    """Of very many columns, those whose means differ most between the classes, or with a marked column."""
    if len(columns) <= _MOST_TESTED:
        return columns
    rows = sample.search
    with warnings.catch_warnings(action="ignore"):  # of constant columns
        ratios = np.nan_to_num([f_classif(x[rows], codes[rows])[0] for codes in (sample.classes, *marked.values())])
    kept = sorted(columns, key=lambda name: -ratios[:, columns[name]].max())[:_MOST_TESTED]
    return {name: columns[name] for name in kept}


def _as_one(features: np.ndarray) -> np.ndarray:
    """A number, with NaN where its flag says that it was empty, or a category's code as text."""
    if features.shape[1] == 1:
        return features[:, 0]
    if len(np.unique(features[:, 0])) > 2:
        return np.where(features[:, 1] > 0, np.nan, features[:, 0])
    return np.unique(features, axis=0, return_inverse=True)[1].ravel().astype(str)


def _empty_cells(
    x: np.ndarray, places: list[int], names: list[str] | None, is_missing: np.ndarray | None
) -> np.ndarray:
    flags = [place for place in places if names and names[place].endswith("=(empty)")]
    is_empty = x[:, flags] > 0 if flags or is_missing is None else is_missing[:, places]
    return np.asarray(is_empty.any(1))


def _candidate(
    name: str,
    places: list[int],
    values: np.ndarray,
    empty: np.ndarray,
    marked: dict[str, np.ndarray],
    sample: Sample,
    n_tests: int,
) -> Iterator[tuple[Candidate, list[int]]]:
    codes, column = as_codes(values, sample), name
    association = association_of(codes, sample)
    if empty.any():
        by_empty = association_of(empty.astype(int), sample)
        if by_empty.score >= _EXPLAINS * association.score:
            name, association, codes = f"whether {name} is missing", by_empty, empty.astype(int)
    stands_for = tuple(other for other, own in marked.items() if _is_proxy(values, own, association, sample, n_tests))
    if stands_for or (association.is_beyond_chance(n_tests) and association.peak >= _LEAST_PEAK):
        examples = clearest(of_own_class(posteriors(codes, sample), sample), sample)
        candidate = Candidate(name, "column", association, examples, partial(_masks, places), columns=(column,))
        yield replace(candidate, stands_for=stands_for, prior=_PROXY_PRIOR if stands_for else 1.0), places


def _is_proxy(values: np.ndarray, marked: np.ndarray, with_label: Association, sample: Sample, n_tests: int) -> bool:
    """Any useful column tells of one that gives the label away. A proxy tells more of it than of the label."""
    try:
        by_marked = Sample.of(marked, len(marked), np.random.default_rng(0))
    except TooFewRows:  # it has no two common values
        return False
    told = association_of(as_codes(values[by_marked.positions], by_marked), by_marked)
    is_closer = told.score >= min(with_label.score + 0.05, _TWINS)
    return told.is_beyond_chance(n_tests) and told.score >= _LEAST_FOR_A_PROXY and is_closer


def _with_twins_joined(found: list[tuple[Candidate, list[int]]], x: np.ndarray, sample: Sample) -> list[Candidate]:
    """Marking one of two columns that say the same would leave the other."""
    kept: list[tuple[Candidate, list[int]]] = []
    for candidate, places in found:
        twin = next((number for number, (_, other) in enumerate(kept) if _are_twins(x[:, places], x[:, other])), None)
        if twin is None:
            kept.append((candidate, places))
        else:
            first, joined = kept[twin][0], [*kept[twin][1], *places]
            name, columns = f"{first.name} and {candidate.name}", first.columns + candidate.columns
            kept[twin] = replace(first, name=name, columns=columns, masks_of=partial(_masks, joined)), joined
    return [candidate for candidate, _ in kept]


def _are_twins(own: np.ndarray, other: np.ndarray) -> bool:
    """Whether each feature of one column follows a feature of the other."""
    scaled = [(features - features.mean(0)) / (features.std(0) + 1e-12) for features in (own, other)]
    return bool((np.abs(scaled[0].T @ scaled[1]).max(1) / len(own) > _TWINS).all())


def _row_order(order: np.ndarray, sample: Sample, n_tests: int) -> Iterator[Candidate]:
    codes = as_codes(order, sample)
    association = association_of(codes, sample)
    if association.is_beyond_chance(n_tests) and association.score >= 2 * _LEAST_PEAK:
        examples = clearest(of_own_class(posteriors(codes, sample), sample), sample)
        yield Candidate("the order of the rows", "property", association, examples, prior=0.25)


def _masks(places: list[int], rows: Rows) -> np.ndarray:
    return np.tile(np.isin(np.arange(rows.shape[1]), places), (len(rows), 1))
