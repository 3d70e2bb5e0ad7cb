"""The parameter `class_weight`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import compute_class_weight

from ..data.labels import encode
from ..data.rows import Rows, labelled
from ..data.task import Task


def weigh_classes(class_weight: Any, rows: Rows, classes: np.ndarray) -> np.ndarray:
    """The weight of each output. The mean over the rows is 1, so that the loss keeps its size."""
    if isinstance(class_weight, Mapping):
        encode(np.array([*class_weight]), classes, "class_weight")
    counts = np.ones(len(rows)) if rows.sample_weight is None else rows.sample_weight[rows.index]
    labels, counts = labelled(rows)[counts > 0], counts[counts > 0]
    weights, seen = np.ones(len(classes)), np.unique(labels)
    weights[encode(seen, classes)] = compute_class_weight(class_weight, classes=seen, y=labels, sample_weight=counts)
    return weights / np.average(weights[encode(labels, classes)], weights=counts)


def weigh_labels(class_weight: Any, rows: Rows, task: Task) -> np.ndarray:
    """For each of several labels, the weight of a row that has it. One that does not has 1."""
    targets = rows.own_targets
    if isinstance(class_weight, Mapping):
        weights = np.ones(targets.shape[1])
        weights[task.outputs_of(np.array([*class_weight]), "class_weight")] = [*class_weight.values()]
        return weights
    if class_weight != "balanced":
        raise ValueError(f"class_weight must be 'balanced' or a dict of labels and weights, but got {class_weight!r}.")
    shares = np.average(targets, axis=0, weights=None if rows.sample_weight is None else rows.sample_weight[rows.index])
    return np.divide(1 - shares, shares, out=np.ones_like(shares), where=(shares > 0) & (shares < 1))
