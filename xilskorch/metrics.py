"""Does a model use what it must not? Asked of an explainer (wr), or of the model itself (refills)."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names
from skorch.callbacks.scoring import convert_sklearn_metric_function
from torch import Tensor

from .explainers import Explainer, with_map
from .feedback import align, as_weights, check_masks, to_array
from .inspection import Subject, examining
from .labels import encode
from .names import look_up
from .overlap import WrongReason, overlap
from .refill import Donors, Refill, check_refill, masks_of
from .rows import Batch, labelled
from .sources import to_tensor


class MissingMasksError(ValueError):
    """A measure was asked for without masks."""


def wrong_reason(maps: Any, masks: Any, threshold: float | None = None) -> float:
    """The paper's wr (Eq. 2) for maps from any source: the share of the mask on which they are active.

    Maps `(N, C, H, W)` are summed over channels. Their positive part is scaled to [0, 1] in each row, and is
    active above `threshold`, by default the mean of the scaled maps. Rows without feedback and blank maps are
    left out. If all maps are blank, the score is the worst, 1.
    """
    maps, masks = to_array(maps), to_array(check_masks(masks, "masks"))
    if not np.isfinite(maps).all():
        raise ValueError("maps contains NaN or infinity. Check the model's weights.")
    if maps.ndim == 3 and masks.ndim == 4:
        maps = maps[:, None].repeat(masks.shape[1], axis=1) / masks.shape[1]
    values = to_tensor(maps).double()
    weights = as_weights(to_tensor(align(masks, maps.shape, "masks")), values.dtype).expand_as(values)
    if values.ndim == 4:
        values, weights = values.sum(1), weights.amax(1)
    marked = weights.flatten(1).any(1)
    _require_feedback(int(marked.sum()))
    values, weights = values[marked], weights[marked]
    return _reported(overlap(lambda start: [] if start else [(values, weights, None)], len(maps), threshold))


def wr_score(
    net: Any, X: Any, masks: Any = None, explainer: Any = "input_gradient", threshold: float | None = None
) -> float:
    """`wrong_reason` of a model's explanations of its predictions, as a fraction. Lower is better.

    `net` and `explainer` are as in `explain`. `masks` may be left out if X carries them.
    """
    return _reported(wr_details(net, X, masks, explainer, threshold))


def wr_details(
    net: Any, X: Any, masks: Any = None, explainer: Any = "input_gradient", threshold: float | None = None
) -> WrongReason:
    """`wr_score`, with each row's value and the counts of the rows that were left out."""
    explainer = with_map(explainer)
    with examining(net, X, masks=masks) as subject:
        return wrong_reason_of(subject, explainer, annotated_rows(subject), threshold)


def reliance_score(
    net: Any,
    X: Any,
    masks: Any = None,
    kind: str = "prediction",
    *,
    refill: Refill = "swap",
    n_refills: int = 5,
    random_state: int | None = 0,
) -> float:
    """How much a model's answer depends on the masked part, from 0 to 1. Lower is better.

    Parameters
    ----------
    kind
        "prediction" is the share of predictions that change when the masked part is refilled. "probability"
        is how far the probabilities move: their mean total variation distance.
    refill
        "swap" for another row's contents, "neutral", "noise", or a callable `(x, masks) -> x`.
    n_refills
        How often each row is refilled. Rows without feedback are left out.
    """
    change = look_up("kind of reliance", kind, _CHANGES)
    with examining(net, X, masks=masks) as subject:
        before, after = refilled_answers(subject, annotated_rows(subject), refill, n_refills, random_state)
    return float(change(before, after).mean())


def counterfactual_score(
    net: Any,
    X: Any,
    y: Any = None,
    masks: Any = None,
    scoring: Any = "accuracy",
    *,
    refill: Refill = "swap",
    n_refills: int = 5,
    random_state: int | None = 0,
) -> float:
    """A scikit-learn score with the masked part refilled, which a shortcut cannot help with.

    `scoring` is a scorer, its name, or a metric `(y_true, y_pred)`. The rest is as in `reliance_score`.
    """
    scorer = as_scorer(scoring)
    with examining(net, X, y, masks) as subject:
        labels, positions = labelled(subject.rows), annotated_rows(subject)
        classes = subject.classes(labels)
        encode(labels, classes)
        _, after = refilled_answers(subject, positions, refill, n_refills, random_state)
        positions, after = counterfactual_answers(subject, after, random_state)
    # scikit-learn's metrics take the columns of probabilities to be in the labels' sorted order.
    order = np.argsort(classes)
    return float(scorer(_Echo(classes[order]), np.concatenate(after)[:, order], np.tile(labels[positions], n_refills)))


def as_scorer(scoring: Any) -> Any:
    if isinstance(scoring, str):
        scoring = look_up("scoring", scoring, {name: name for name in get_scorer_names()})
    return get_scorer(convert_sklearn_metric_function(scoring))


_CHANGES = {
    "prediction": lambda before, after: before.argmax(-1) != after.argmax(-1),
    "probability": lambda before, after: np.abs(before - after).sum(-1) / 2,
}


class _Echo(ClassifierMixin, BaseEstimator):
    """A classifier whose X is its probabilities, so that any scorer can judge answers that we already have."""

    def __init__(self, classes: np.ndarray) -> None:
        self.classes = self.classes_ = classes

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[X.argmax(1)]


def annotated_rows(subject: Subject) -> np.ndarray:
    if (positions := subject.with_feedback.get("masks")) is None:
        raise MissingMasksError("This measure needs masks. Pass masks=, or WithMasks(X, masks) as X.")
    _require_feedback(len(positions))
    return positions


def _require_feedback(n_rows: int) -> None:
    if not n_rows:
        raise ValueError(
            "The masks are all zero, so there is no row to score. In a search, choose folds that each "
            "hold some annotated rows."
        )


def wrong_reason_of(
    subject: Subject, explainer: Explainer, positions: np.ndarray, threshold: float | None = None
) -> WrongReason:
    def chunks(start: int) -> Iterator[tuple[Tensor, Tensor, Tensor | None]]:
        for (maps,), probe in subject.maps([explainer], positions[start:]):
            yield maps, probe.layout.marks(masks_of(probe.batch)), probe.present_in_map

    return overlap(chunks, len(subject.rows), threshold)


def floor_of(subject: Subject, explainer: Explainer, positions: np.ndarray) -> float:
    """The wr of the network with the masked features held at zero. It may well have nothing but blank maps."""
    floor = wrong_reason_of(replace(subject, network=replace(subject.network, blind=True)), explainer, positions)
    return floor.score if len(floor.per_row) else 0.0


@torch.no_grad()
def probabilities(
    subject: Subject, positions: np.ndarray, change: Callable[[Batch], Batch] | None = None
) -> np.ndarray:
    """The answers `(N, K)` for some rows, each batch of which may be changed first."""
    logits = torch.cat([subject.network(change(b) if change else b).cpu() for _, b in subject.batches(positions)])
    if not logits.isfinite().all():
        raise ValueError("The model's output is not finite. Check its weights.")
    return logits.double().softmax(1).numpy()


def refilled_answers(
    subject: Subject, positions: np.ndarray, refill: Refill, n_refills: int, random_state: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities of the rows as they are, `(N, K)`, and refilled, `(n_refills, N, K)`."""
    check_refill(refill)
    if n_refills < 1:
        raise ValueError(f"n_refills must be at least 1, but got {n_refills}.")
    donors, changed = _donors(subject, random_state), []

    def refilled(batch: Batch) -> Batch:
        new = donors.refill(batch, refill)
        changed.append(not torch.equal(new.x, batch.x))
        return new

    after = np.stack([probabilities(subject, positions, refilled) for _ in range(n_refills)])
    if refill == "swap" and len(subject.rows.shape) == 2 and not any(changed):
        warnings.warn(
            "The masked features are the same in all these rows, so swapping them tests nothing. "
            "Score rows in which they differ, or pass refill=.",
            stacklevel=3,
        )
    return probabilities(subject, positions), after


def counterfactual_answers(
    subject: Subject, refilled: np.ndarray, random_state: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that a counterfactual score covers, and their probabilities `(n_refills, N, K)`.

    To the refilled annotated rows it adds the classes that have none, with borrowed marks. Otherwise, a model
    could score well by always naming a class in which the shortcut was marked.
    """
    labels, annotated = labelled(subject.rows), annotated_rows(subject)
    others = np.flatnonzero(~np.isin(labels, labels[annotated]))
    if not len(others):
        return annotated, refilled
    lend = _donors(subject, random_state).lend
    borrowed = np.stack([probabilities(subject, others, lend) for _ in refilled])
    return np.concatenate([annotated, others]), np.concatenate([refilled, borrowed], axis=1)


def _donors(subject: Subject, random_state: int | None) -> Donors:
    donors = subject.network.donors(subject.rows, np.random.default_rng(random_state))
    donors.with_feedback = subject.with_feedback
    return donors


def _reported(result: WrongReason) -> float:
    """The score, with a warning if it rests on a minority of the maps."""
    if result.n_blank > len(result.per_row):
        warnings.warn(
            f"{result.n_blank} of {result.n_blank + len(result.per_row)} maps are blank and were left out of wr. "
            "Judge this model by reliance_score too.",
            stacklevel=3,
        )
    return result.score
