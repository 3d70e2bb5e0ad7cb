"""What a spec does for a table beyond training on it: keeping it from overfitting, and the obvious other remedy."""

from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from skorch.callbacks import EarlyStopping

from ..callbacks import count_steps
from ..data.rows import Rows
from ..data.split import Split
from ..estimators.with_terms import XILEstimator
from ..files.holdout import held_out
from .spec import Run

_VALIDATION_SHARE, _FEWEST_ROWS = 0.25, 40
_TOLERANCE = 0.02  # a loss this close to the least is as good, on so few rows
_DECAY, _MOST_ROWS_FOR_DECAY = 30, 10_000  # it is divided by the rows, as a prior is, and fades with many
_PATIENCE = 100  # steps without a better loss


def is_tuned(settings: Run, train: Split) -> bool:
    """Whether a spec leaves the training of a table open. A model with weights is revised, which takes its steps."""
    stated = {*settings.train, *(settings.search.grid if settings.search else ())}
    is_open = not stated & {"max_epochs", "train_split", "callbacks"} and "weights" not in settings.model
    return train.modality.kind == "table" and is_open


def against_overfitting(net: XILEstimator, train: Split) -> dict[str, Any]:
    """The epochs, up to the estimator's, and the weight decay with the least loss on a part of the training rows."""
    if len(train) < _FEWEST_ROWS:
        return {}
    is_marked = np.isin(np.arange(len(train)), train.marked)
    try:
        is_valid = held_out(
            train.strata, is_marked, [] if train.groups is None else [train.groups], _VALIDATION_SHARE, 0
        )
    except ValueError:  # no group can be spared
        return {}

    def split(rows: Rows, *args: Any, **kwargs: Any) -> tuple[Rows, Rows]:
        return rows.subset(np.flatnonzero(~is_valid)), rows.subset(np.flatnonzero(is_valid))

    def trial(params: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        patience = max(2, _PATIENCE // count_steps(net, int((~is_valid).sum()), epochs=1))
        stopping = EarlyStopping(patience=patience, threshold=0, sink=lambda message: None)
        fitted = clone(net).set_params(train_split=split, callbacks=[stopping], **params).fit(train.with_masks, train.y)
        losses = np.array(fitted.history[:, "valid_loss"])
        return losses.min(), params | {"max_epochs": int(np.argmax(losses <= losses.min() * (1 + _TOLERANCE))) + 1}

    candidates: list[dict[str, Any]] = [{}]
    if net.optimizer is torch.optim.Adam and not net.get_params_for("optimizer") and len(train) <= _MOST_ROWS_FOR_DECAY:
        candidates.append({"optimizer__weight_decay": _DECAY / len(train)})
    return min(map(trial, candidates), key=itemgetter(0))[1]


def without_marked_columns(train: Split, test: Split) -> tuple[Split, Split] | None:
    """Both parts with every column that is marked anywhere held at zero. That suits a model of any width."""
    if train.modality.kind != "table" or train.masks is None or not len(train.marked):
        return None
    features = train.X.columns[np.asarray(train[train.marked].masks).any(0)]
    blank = dict.fromkeys(features, np.float32(0))
    train, test = (replace(part, X=part.X.assign(**blank), masks=None, reward_masks=None) for part in (train, test))
    return train, test
