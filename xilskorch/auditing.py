"""Every measure of one model in one table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .explainers import with_map
from .inspection import by_name, examining, suited
from .labels import encode
from .metrics import annotated_rows, counterfactual_answers, floor_of, probabilities, refilled_answers, wrong_reason_of
from .refill import Refill
from .rows import labelled

_RESAMPLES, _EXPLAINED_VALUES = 1000, 2**20


def audit(
    net: Any,
    X: Any,
    y: Any = None,
    masks: Any = None,
    explainers: Sequence[Any] | None = None,
    *,
    wr_rows: int | None = None,
    refill: Refill = "swap",
    n_refills: int = 5,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Does a model use the masked features? All measures, each with a 95 % bootstrap interval over rows.

    Parameters
    ----------
    net
        As in `explain`: it may be a bare module that was trained elsewhere.
    explainers
        Those to report wr for. By default the paper's four, without Grad-CAM if it does not suit the model.
    wr_rows
        wr is computed on at most this many annotated rows, drawn at random. By default that is 200, and fewer
        for large rows, down to 10 for photos of 224×224, where LIME takes seconds for each.
    refill, n_refills, random_state
        As in `reliance_score`.

    Returns
    -------
    table : DataFrame
        One row per measure, with its `value`, the interval's `low` and `high`, and the number of `rows`. A wr
        also has its count of `blank` maps and its `floor`: the wr of the same network with the masked features
        held at zero, where it cannot use them.
    """
    rng = np.random.default_rng(random_state)
    with examining(net, X, y, masks) as subject:
        if explainers is None:
            explainers = suited(subject, ["input_gradient", "grad_cam", "integrated_gradients", "lime"])
        chosen = {name: with_map(explainer) for name, explainer in by_name(explainers).items()} if explainers else {}
        labels, annotated = labelled(subject.rows), annotated_rows(subject)
        target = encode(labels, subject.classes(labels))
        right = probabilities(subject, np.arange(len(target))).argmax(1) == target
        before, after = refilled_answers(subject, annotated, refill, n_refills, random_state)
        positions, counterfactual = counterfactual_answers(subject, after, random_state)
        table = {
            "accuracy": _mean(right, rng),
            "worst_class_accuracy": _worst_class(right, target, rng),
            "counterfactual_accuracy": _mean((counterfactual.argmax(2) == target[positions]).mean(0), rng),
            "reliance": _mean((after.argmax(2) != before.argmax(1)).mean(0), rng),
        }
        if wr_rows is None:
            wr_rows = int(np.clip(_EXPLAINED_VALUES // np.prod(subject.rows.shape[1:]), 10, 200))
        explained = np.sort(rng.permutation(annotated)[:wr_rows])
        for name, explainer in chosen.items():
            result = wrong_reason_of(subject, explainer, explained)
            extra = {"floor": floor_of(subject, explainer, explained), "blank": result.n_blank}
            table[f"wr_{name}"] = _mean(result.per_row, rng) | {"value": result.score} | extra
    columns = ["value", "low", "high", "floor", "rows", "blank"]
    frame = pd.DataFrame.from_dict(table, orient="index").reindex(columns=columns)
    return frame.astype({"rows": int, "blank": "Int64"}).rename_axis("measure")


def _mean(values: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    if not len(values):
        return {"rows": 0}
    return _with_interval(values.mean(), _resampled_means(values, rng), len(values))


def _worst_class(right: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    """Each class is resampled by itself. `rows` counts those of the worst."""
    classes = [right[target == label] for label in np.unique(target)]
    worst = min(classes, key=np.mean)
    return _with_interval(worst.mean(), np.min([_resampled_means(c, rng) for c in classes], axis=0), len(worst))


def _resampled_means(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The bootstrap, by how often each distinct value is drawn, which costs nothing per row."""
    distinct, counts = np.unique(values, return_counts=True)
    return rng.multinomial(len(values), counts / len(values), _RESAMPLES) @ distinct.astype(float) / len(values)


def _with_interval(value: float, resampled: np.ndarray, n_rows: int) -> dict[str, float]:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return {"value": float(value), "low": low, "high": high, "rows": n_rows}
