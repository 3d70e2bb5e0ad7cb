"""Between the user's labels and the module's outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d
from torch import Tensor, nn

from .masks import to_array


def check_labels(y: Any) -> np.ndarray:
    """Labels of any task, as `(N,)`, or as `(N, K)` with several columns."""
    if isinstance(y, pd.DataFrame):
        y = y.astype(float) if y.shape[1] > 1 and all(map(is_numeric_dtype, y.dtypes)) else y
    labels = to_array(y) if isinstance(y, Tensor | pd.DataFrame) or sparse.issparse(y) else y
    if not _has_several_columns(labels):
        labels = column_or_1d(labels)
    labels = np.asarray(labels)
    if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise ValueError("y contains NaN, None or infinity. Drop the rows that have no label.")
    return labels


def _has_several_columns(y: Any) -> bool:
    try:
        shape = np.shape(y) if hasattr(y, "shape") else np.asarray(y).shape
    except ValueError:
        raise ValueError(
            "The rows of y differ in length. For several labels in each row, pass a column of zeros and ones for each "
            "label, as sklearn.preprocessing.MultiLabelBinarizer makes them."
        ) from None
    return len(shape) == 2 and shape[1] > 1


def column_names(y: Any) -> np.ndarray | None:
    """The names of y's columns, if it has several with names of their own."""
    is_named = isinstance(y, pd.DataFrame) and y.shape[1] > 1 and all(isinstance(name, str) for name in y.columns)
    if is_named and not y.columns.is_unique:
        raise ValueError(f"y has two columns named {y.columns[y.columns.duplicated()][0]!r}. Give each its own name.")
    return y.columns.to_numpy(object) if is_named else None


def check_classes(y: Any) -> np.ndarray:
    labels = to_array(y)
    if labels.ndim > 1:
        raise ValueError(
            f"y has shape {labels.shape}, but the model gives each row one class. For one-hot labels, pass y.argmax(1)."
        )
    return labels


def are_flags(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "biufO" and bool(((labels == 0) | (labels == 1)).all())


def check_flags(y: Any) -> np.ndarray:
    labels = to_array(y)
    if not are_flags(labels):
        odd = next(value for value in labels.ravel().tolist() if value not in (0, 1))
        raise ValueError(
            f"For several labels in each row, y must hold only zeros and ones, but it has {odd!r}. Give each label a "
            "column of those. For numbers to predict, use XILRegressor."
        )
    return labels


def check_numbers(y: Any) -> np.ndarray:
    labels = to_array(y)
    try:
        if labels.dtype.kind in "biufO":
            return labels.astype(float)
    except TypeError, ValueError:
        pass
    raise ValueError(
        f"y must hold numbers to predict, but has values such as {labels.flat[0]!r}. For classes, use XILClassifier."
    )


def in_the_order_of(names: np.ndarray, values: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    """Labels `(N, K)` with one column for each of the outputs' `names`. Columns without names are taken as they lie."""
    if values.shape[1] != len(names):
        raise ValueError(
            f"y has {values.shape[1]} {'column' if values.shape[1] == 1 else 'columns'}, but the module has "
            f"{len(names)} outputs. Give it one output for each column."
        )
    if columns is None or names.dtype.kind in "iu":
        return values
    if {*columns} != {*names}:
        raise ValueError(f"y has the columns {_show(columns)}, but the model's outputs are {_show(names)}. Match them.")
    return values[:, pd.Index(columns).get_indexer(names)]


def resolve_classes(y: np.ndarray, n_outputs: int, module: nn.Module, given: Any = None) -> np.ndarray:
    """The label of each of the module's outputs."""
    check_classification_targets(check_classes(y))
    if given is not None:
        classes = np.asarray(given)
        if classes.shape != (n_outputs,) or len(set(classes)) != n_outputs:
            raise ValueError(
                f"classes must name each of the module's {n_outputs} outputs once, but got {_show(classes)}."
            )
        return classes
    seen, names = np.unique(y), output_names(module)
    named = _at_their_names(names, seen) if len(names) == n_outputs else None
    if named is not None:
        return named
    if len(seen) == n_outputs:
        return seen
    if seen.dtype.kind in "iuf" and seen[0] >= 0 and seen[-1] < n_outputs:
        return np.arange(n_outputs)
    raise ValueError(
        f"y has {len(seen)} {'class' if len(seen) == 1 else 'classes'}, {_show(seen)}, but the module has "
        f"{n_outputs} outputs. Give it one output per class, or list all labels in output order as classes=."
    )


def name_outputs(module: nn.Module, classes: np.ndarray) -> None:
    """Keep a Hugging Face config true, so that `save_pretrained` and pipelines give the labels of the fit."""
    names = output_names(module)
    if len(names) != len(classes):
        return
    are_output_numbers = classes.dtype.kind in "biuf" and np.array_equal(classes, np.arange(len(classes)))
    if are_output_numbers and not any(name.removeprefix("LABEL_").isdecimal() for name in map(str, names)):
        return  # the head's own names say more than these numbers do
    config: Any = module.config
    config.id2label = dict(enumerate(map(str, classes)))
    config.label2id = {name: output for output, name in config.id2label.items()}


def output_names(module: nn.Module) -> list[str]:
    names = getattr(getattr(module, "config", None), "id2label", None) or {}
    return [names[output] for output in sorted(names, key=int)]


def _at_their_names(names: list[str], seen: np.ndarray) -> np.ndarray | None:
    """Each label at the output that has its name, in any case or type. None if the names do not settle the order."""
    spell: Callable[[Any], str] = _spelling if len({*map(_spelling, names)}) == len(names) else str
    labels = {spell(label): label for label in seen.tolist()}
    unnamed = [label for label in seen.tolist() if spell(label) not in {*map(spell, names)}]
    if len(labels) < len(seen) or len(unnamed) == len(seen) or (unnamed and len(seen) != len(names)):
        return None
    classes = []
    for name in names:
        if spell(name) in labels:
            classes.append(labels[spell(name)])
        else:
            classes.append(unnamed.pop(0) if unnamed else name)
    try:
        return np.array(classes, seen.dtype if seen.dtype.kind in "iuf" else None)
    except ValueError:  # y holds numbers, and an output that it lacks is named by a word
        return None


def _spelling(label: Any) -> str:
    return " ".join(str(label).replace("_", " ").casefold().split()).removesuffix(".0")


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
