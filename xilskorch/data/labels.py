"""Between the user's labels and the module's outputs."""

from collections.abc import Callable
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
    seen, names = np.unique(y), _output_names(module)
    named = _in_the_order_of(names, seen) if len(names) == n_outputs else None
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
    names = _output_names(module)
    if len(names) != len(classes):
        return
    are_output_numbers = classes.dtype.kind in "biuf" and np.array_equal(classes, np.arange(len(classes)))
    if are_output_numbers and not any(name.removeprefix("LABEL_").isdecimal() for name in map(str, names)):
        return  # the head's own names say more than these numbers do
    config: Any = module.config
    config.id2label = dict(enumerate(map(str, classes)))
    config.label2id = {name: output for output, name in config.id2label.items()}


def _output_names(module: nn.Module) -> list[str]:
    names = getattr(getattr(module, "config", None), "id2label", None) or {}
    return [names[output] for output in sorted(names, key=int)]


def _in_the_order_of(names: list[str], seen: np.ndarray) -> np.ndarray | None:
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
