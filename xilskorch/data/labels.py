"""Between the user's labels and the module's outputs."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d
from torch import Tensor, nn

from .masks import to_array


def check_labels(y: Any) -> np.ndarray:
    if getattr(y, "ndim", 1) == 2 and y.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array with one label per row, but has shape {tuple(y.shape)}. Multi-label targets are "
            "not supported: train one model for each label. For one-hot labels, pass y.argmax(1)."
        )
    labels = column_or_1d(to_array(y) if isinstance(y, Tensor) else y, warn=True)
    if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise ValueError("y contains NaN, None or infinity. Drop the rows that have no label.")
    check_classification_targets(labels)
    return labels


def resolve_classes(y: np.ndarray, n_outputs: int, module: nn.Module, given: Any = None) -> np.ndarray:
    """The label of each of the module's outputs."""
    if given is not None:
        classes = np.asarray(given)
        if classes.shape != (n_outputs,) or len(set(classes)) != n_outputs:
            raise ValueError(
                f"classes must name each of the module's {n_outputs} outputs once, but got {_show(classes)}."
            )
        return classes
    seen = np.unique(y)
    names = getattr(getattr(module, "config", None), "id2label", None) or {}
    if len(names) == n_outputs and set(seen) <= set(names.values()):
        return np.array([names[output] for output in sorted(names)])
    if len(seen) == n_outputs:
        return seen
    if seen.dtype.kind in "iuf" and seen[0] >= 0 and seen[-1] < n_outputs:
        return np.arange(n_outputs)
    raise ValueError(
        f"y has {len(seen)} {'class' if len(seen) == 1 else 'classes'}, {_show(seen)}, but the module has "
        f"{n_outputs} outputs. Give it one output per class, or list all labels in output order as classes=."
    )


def encode(y: Any, classes: np.ndarray, name: str = "y") -> np.ndarray:
    """The output that belongs to each label."""
    labels = to_array(y)
    if "b" in (labels.dtype.kind, classes.dtype.kind):  # pandas does not match True with 1
        labels, classes = (a.astype(int) if a.dtype.kind == "b" else a for a in (labels, classes))
    outputs = pd.Index(classes).get_indexer(labels)
    if (outputs < 0).any():
        raise ValueError(
            f"{name} has the labels {_show(np.unique(labels[outputs < 0]))}, which are not among the model's "
            f"classes {_show(classes)}. List all labels as classes= when you first fit."
        )
    return outputs


def _show(labels: np.ndarray) -> str:
    return str(labels.tolist()) if labels.size <= 12 else f"{str(labels[:12].tolist())[:-1]}, ...]"
