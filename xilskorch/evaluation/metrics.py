"""Does a model use what it must not? Asked of an explainer (wr), or of the model itself (refills)."""

import inspect
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import compute_sample_weight
from skorch.callbacks.scoring import convert_sklearn_metric_function
from torch import Tensor

from .._utils.names import look_up
from ..data.masks import align, as_weights, check_masks, to_array
from ..data.sources import to_tensor
from ..data.task import MultiLabel, Regression, Task
from ..explainers import Explainer, with_map
from ..refills.refiller import Refill, masks_of
from .context import EvaluationContext, examining, require_feedback
from .overlap import WrongReason, overlap
from .proof import Measure, deviation_of, run_trials
from .proof.trials import Trials


def wrong_reason(maps: Any, masks: Any, threshold: float | None = None) -> float:
    """The paper's wr (Eq. 2) for maps from any source: the share of the mask on which they are active.

    The positive part of each row's map is scaled to [0, 1]. Rows without feedback and blank maps are left out.

    Parameters
    ----------
    maps : array of shape (N, ...)
        Maps `(N, C, H, W)` are summed over channels.
    masks : array of shape (N, ...) or (1, ...)
    threshold : float in [0, 1], default=None
        Where a scaled map counts as active. By default the mean of the scaled maps.

    Returns
    -------
    wr : float
        Lower is better. If all maps are blank, it is the worst, 1.

    Examples
    --------
    >>> wrong_reason([[0.9, 0.0, 0.1, 0.0]], masks=[[1, 1, 0, 0]])
    0.5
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
    require_feedback(int(marked.sum()))
    values, weights = values[marked], weights[marked]
    return _reported(overlap(lambda start: [] if start else [(values, weights, None)], len(maps), threshold))


def wr_score(
    net: Any, X: Any, masks: Any = None, explainer: Any = "input_gradient", threshold: float | None = None
) -> float:
    """`wrong_reason` of a model's explanations of its predictions.

    Parameters
    ----------
    net : estimator or nn.Module
        As in `explain`.
    X : any X of `XILClassifier`, with N rows
    masks : array of shape (N, ...) or (1, ...), dict or rule, default=None
        As in `XILClassifier.fit`. They may be left out if X carries them.
    explainer : str or Explainer, default="input_gradient"
    threshold : float in [0, 1], default=None
        Where a scaled map counts as active. By default the mean of the scaled maps.

    Returns
    -------
    wr : float
        A fraction. Lower is better.

    Examples
    --------
    >>> import numpy as np, torch
    >>> model = torch.nn.Linear(2, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])  # it reads the first column alone
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> wr_score(model, X, [[1, 0]], "saliency"), wr_score(model, X, [[0, 1]], "saliency")
    (1.0, 0.0)
    """
    return _reported(wr_details(net, X, masks, explainer, threshold))


def wr_details(
    net: Any, X: Any, masks: Any = None, explainer: Any = "input_gradient", threshold: float | None = None
) -> WrongReason:
    """`wr_score`, with each row's value and the counts of the rows that were left out.

    Parameters
    ----------
    net, X, masks, explainer, threshold
        As in `wr_score`.

    Returns
    -------
    details : WrongReason
        A named tuple of `score`, `per_row`, `threshold`, `n_blank` and `n_unannotated`.

    Examples
    --------
    >>> import numpy as np, torch
    >>> model = torch.nn.Linear(2, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])  # it reads the first column alone
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> details = wr_details(model, X, {0: [1, 0]}, "saliency")
    >>> details.score, details.n_unannotated
    (1.0, 99)
    """
    explainer = with_map(explainer)
    with examining(net, X, masks=masks) as context:
        return wrong_reason_of(context, explainer, context.annotated(), threshold)


def reliance_score(
    net: Any,
    X: Any,
    masks: Any = None,
    kind: str = "prediction",
    *,
    y: Any = None,
    reward_masks: Any = None,
    refill: Refill = "swap",
    n_refills: int = 5,
    random_state: int | None = 0,
) -> float:
    """How much a model's answer depends on the masked part, from 0 to 1. Lower is better.

    The classes weigh equally, so that a shortcut to a rare class shows as clearly as any. For numbers, it is the mean
    change in the prediction over the standard deviation of the predictions, which may pass 1. Of several labels or
    numbers, the worst counts.

    Parameters
    ----------
    net : estimator or nn.Module
        As in `explain`, or anything with `predict_proba`.
    X : any X of `XILClassifier`, with N rows
    masks : array of shape (N, ...) or (1, ...), dict or rule, default=None
        As in `XILClassifier.fit`. They may be left out if X carries them.
    kind : {"prediction", "probability"}, default="prediction"
        "prediction" is the share of predictions that change when the masked part is refilled. "probability" is how far
        the probabilities move: their mean total variation distance.
    y : array of shape (N,), default=None
        The labels. Without them, each row counts for the class that the model gives it.
    reward_masks : like `masks`, default=None
        If there are no `masks`, what lies outside these is refilled.
    refill : {"swap", "neutral", "noise"} or callable, default="swap"
        As in `CE`.
    n_refills : int, default=5
        How often each row is refilled. Rows without feedback are left out, unless their whole class has none.
    random_state : int or None, default=0
        Seeds the refills.

    Returns
    -------
    reliance : float

    Examples
    --------
    >>> import numpy as np, torch
    >>> model = torch.nn.Linear(2, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])  # it reads the first column alone
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> reliance_score(model, X, masks=[[0, 1]])
    0.0
    """
    change = look_up("kind of reliance", kind, _CHANGES)
    with examining(net, X, y, masks, reward_masks, any_model=True) as context:
        task, targets = context.network.task, None if context.rows.y is None else context.true_targets
        trials = run_trials(context, targets, refill, n_refills, random_state)
    if isinstance(task, Regression):
        return float(task.of_held(trials.moved.mean(0) / deviation_of(context.answers)).max())
    return max(Measure(change(own), own.classes).value for own in _as_classes(trials, task, targets))


def _as_classes(trials: Trials, task: Task, targets: np.ndarray | None) -> list[Trials]:
    """The trials themselves, or those of each label that the masks hold for."""
    if not isinstance(task, MultiLabel):
        return [trials]
    return [trials.of_label(output, targets) for output in task.of_held(np.arange(trials.before.shape[1]))]


def counterfactual_score(
    net: Any,
    X: Any,
    y: Any = None,
    masks: Any = None,
    scoring: Any = None,
    *,
    reward_masks: Any = None,
    refill: Refill = "swap",
    n_refills: int = 5,
    random_state: int | None = 0,
) -> float:
    """A scikit-learn score with the masked part refilled, which a shortcut cannot help with. Classes weigh equally.

    Parameters
    ----------
    net : estimator or nn.Module
        As in `explain`, or anything with `predict_proba`.
    X : any X of `XILClassifier`, with N rows
    y : array of shape (N,), default=None
        The labels. They may be left out if X is a Dataset that has them.
    masks : array of shape (N, ...) or (1, ...), dict or rule, default=None
        As in `XILClassifier.fit`. They may be left out if X carries them.
    scoring : str or callable, default=None
        A scorer, its name, or a metric `(y_true, y_pred)`. By default accuracy, or R² for numbers. Each of several
        labels is scored as two classes, and the scores are averaged.
    reward_masks, refill, n_refills, random_state
        As in `reliance_score`.

    Returns
    -------
    score : float

    Examples
    --------
    >>> import numpy as np, torch
    >>> model = torch.nn.Linear(2, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])  # it reads the first column alone
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> y = (X[:, 0] > 0).astype(int)
    >>> counterfactual_score(model, X, y, masks=[[0, 1]])
    1.0
    """
    scorer = None if scoring is None else as_scorer(scoring)
    with examining(net, X, y, masks, reward_masks, any_model=True) as context:
        task, targets = context.task, context.true_targets
        trials = run_trials(context, targets, refill, n_refills, random_state)
    scorer = scorer or as_scorer(task.main_score)
    if isinstance(task, Regression):
        truth = np.tile(targets[trials.rows], (n_refills, 1))
        numbers = (task.labels_for(task.of_held(values)) for values in (np.concatenate(trials.after), truth))
        return float(scorer(_StoredNumbers(), *numbers))
    classes = np.arange(2) if isinstance(task, MultiLabel) else task.label_of(np.arange(context.network.n_logits))
    # scikit-learn's metrics take the columns of probabilities to be in the labels' sorted order.
    order, scores = np.argsort(classes), []
    for own in _as_classes(trials, task, targets):
        answers, labels = np.concatenate(own.after)[:, order], np.tile(classes[own.classes], n_refills)
        scores.append(_with_equal_classes(scorer, _StoredAnswers(classes[order]), answers, labels))
    return float(np.mean(scores))


def _with_equal_classes(scorer: Any, model: Any, X: np.ndarray, y: np.ndarray) -> float:
    if "sample_weight" in inspect.signature(getattr(scorer, "_score_func", scorer)).parameters:
        return float(scorer(model, X, y, sample_weight=compute_sample_weight("balanced", y)))
    # For a scorer that takes no weights, the rows of the smaller classes are repeated.
    by_class = [np.flatnonzero(y == label) for label in np.unique(y)]
    rows = np.concatenate([np.resize(members, max(map(len, by_class))) for members in by_class])
    return float(scorer(model, X[rows], y[rows]))


def as_scorer(scoring: Any) -> Any:
    if isinstance(scoring, str):
        scoring = look_up("scoring", scoring, {name: name for name in get_scorer_names()})
    return get_scorer(convert_sklearn_metric_function(scoring))


_CHANGES = {
    "prediction": lambda trials: trials.changed,
    "probability": lambda trials: np.abs(trials.after - trials.before).sum(2).mean(0) / 2,
}


class _StoredAnswers(ClassifierMixin, BaseEstimator):
    """A classifier whose X is its probabilities, so that any scorer can judge answers that we already have."""

    def __init__(self, classes: np.ndarray) -> None:
        self.classes = self.classes_ = classes

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[X.argmax(1)]


class _StoredNumbers(RegressorMixin, BaseEstimator):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


def wrong_reason_of(
    context: EvaluationContext, explainer: Explainer, positions: np.ndarray, threshold: float | None = None
) -> WrongReason:
    """With several labels or numbers, the rows take turns in which is explained."""
    in_turns, outputs = context.network.task.outputs_for_wr(len(positions), context.network.n_logits), None
    if in_turns is not None:
        outputs = np.zeros(len(context.rows), int)
        outputs[positions] = in_turns

    def chunks(start: int) -> Iterator[tuple[Tensor, Tensor, Tensor | None]]:
        for (maps,), probe in context.maps([explainer], positions[start:], outputs):
            yield maps, probe.layout.marks(masks_of(probe.batch)), probe.present_in_map

    return overlap(chunks, len(context.rows), threshold)


def floor_of(context: EvaluationContext, explainer: Explainer, positions: np.ndarray) -> float:
    """The wr of the network with the masked features held at zero. It may well have nothing but blank maps."""
    floor = wrong_reason_of(replace(context, network=replace(context.network, blind=True)), explainer, positions)
    return floor.score if len(floor.per_row) else 0.0


def _reported(result: WrongReason) -> float:
    """The score, with a warning if it rests on a minority of the maps."""
    if result.n_blank > len(result.per_row):
        warnings.warn(
            f"{result.n_blank} of {result.n_blank + len(result.per_row)} maps are blank and were left out of wr. "
            "Judge this model by reliance_score too.",
            stacklevel=3,
        )
    return result.score
