"""One batch as a training loop hands it over. Its tensors stay on their device."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .batch import Batch, MarkedWords
from .for_labels import bare, labels_held_by
from .masks import KINDS, Rule, align, check_masks, is_dict, is_text
from .pairs import with_pairs_joined
from .reading import as_rows, marked_words_of
from .records import RecordReader
from .rows import main_key
from .sources import Arrays, to_tensor
from .task import Classification, Regression, Task
from .tokenizer import Tokenizer


class GivenBatch(NamedTuple):
    batch: Batch
    arguments: dict[str, Any]  # the keywords for `forward` that have no entry for each row
    marked_words: MarkedWords | None
    masks_hold_for: list[Any] | None


def read_batch(
    x: Any, y: Any, masks: Any, reward_masks: Any, *, records: RecordReader, tokenizer: Tokenizer | None
) -> GivenBatch:
    """The arguments are those of `XILLoss.forward`."""
    given = {kind: value for kind, value in zip(KINDS, (masks, reward_masks), strict=True) if value is not None}
    arguments: dict[str, Any] = {}
    if is_dict(x):
        x, own_labels, own_feedback, arguments = _split(x, records)
        y, given = own_labels if y is None else y, own_feedback | given
    held, given = labels_held_by(*given.values()), {kind: bare(value) for kind, value in given.items()}

    x = with_pairs_joined(x, has_tokenizer=tokenizer is not None)
    if is_text(x):
        rows = as_rows(x, None, **given, tokenizer=tokenizer, must_match=False)
        batch = rows.batch(np.arange(len(rows)))
    else:
        batch, unrelated = _of_numbers(x, given, tokenizer)
        arguments |= unrelated
    batch.y = _labels(y, len(batch))
    return GivenBatch(batch, arguments, marked_words_of(given, tokenizer), held)


def _of_numbers(x: Any, given: dict[str, Any], tokenizer: Tokenizer | None) -> tuple[Batch, dict[str, Any]]:
    """The batch, and those entries of x that are not one for each row."""
    source = None
    entries: Mapping[Any, Any] = x if is_dict(x) else {None: x}
    if all(isinstance(values, Tensor) for values in entries.values()):
        inputs = {key: _with_gradients_allowed(values) for key, values in entries.items()}
    else:
        source = Arrays(x)
        inputs = source.read(np.arange(len(source))).inputs

    feedback = {kind: check_masks(value, kind, x) for kind, value in given.items() if not isinstance(value, Rule)}
    key = main_key(inputs, {name: tuple(values.shape) for name, values in inputs.items()}, feedback)
    main = inputs.pop(key)
    unrelated = {name: values for name, values in inputs.items() if len(values) != len(main)}
    batch = Batch(main, key, {name: values for name, values in inputs.items() if name not in unrelated})
    for kind, value in given.items():
        if isinstance(value, Rule):
            feedback[kind] = value.resolve(source or Arrays({key: batch.x}), tokenizer, must_match=False)
        aligned = to_tensor(align(feedback[kind], tuple(batch.x.shape), kind))
        setattr(batch, kind, aligned.expand(len(batch), *aligned.shape[1:]))
    return batch, unrelated


def targets_of(labels: Tensor, task: Task, n_logits: int) -> Tensor:
    """Labels on a GPU are left to its own checks, since reading them would wait for it."""
    if isinstance(task, Classification):
        return _class_numbers(labels, n_logits)
    if labels.is_cpu or labels[0].numel() != n_logits:
        return torch.from_numpy(task.encode(labels))
    labels = labels.reshape(len(labels), -1)
    return task.in_module_units(labels.double()) if isinstance(task, Regression) else labels.float()


def _class_numbers(labels: Tensor, n_classes: int) -> Tensor:
    if labels[0].numel() > 1:
        raise ValueError(
            f"y must hold one class number for each of the {len(labels)} rows, but has shape {tuple(labels.shape)}. "
            "For one-hot labels, pass y.argmax(1). For several labels or numbers, set XILLoss's task."
        )
    if labels.is_floating_point() and (labels != labels.round()).any():
        raise ValueError(
            "y must hold class numbers, but has fractions. Soft labels are not supported. For numbers to predict, "
            "pass task='regression'."
        )
    if labels.is_cpu and not (labels.min() >= 0 and labels.max() < n_classes):
        raise ValueError(
            f"y must hold class numbers from 0 to {n_classes - 1}, but has {int(labels.min())} to "
            f"{int(labels.max())}. Leave out the rows that have no label, or pass task='regression'."
        )
    return labels.flatten().long()


def _split(x: Mapping[str, Any], records: RecordReader) -> tuple[Any, Any, dict[str, Any], dict[str, Any]]:
    inputs, labels, feedback = records.split(x)
    taken = {*(inputs if is_dict(inputs) else ()), records.label_key(x), *KINDS}
    arguments = {key: value for key, value in x.items() if key in records.named and key not in taken}
    return inputs, labels, feedback, arguments


def _labels(y: Any, n_rows: int) -> Tensor:
    if y is None:
        raise ValueError("The loss needs labels. Pass y, or a dict with the entry 'labels' as x.")
    if not isinstance(y, Tensor) and np.asarray(y).dtype.kind not in "biuf":
        raise ValueError(f"y must hold numbers, but got {y[0]!r}. Encode the labels first.")
    labels = _with_gradients_allowed(y if isinstance(y, Tensor) else to_tensor(y))
    if labels.shape[:1] != (n_rows,) or labels.ndim > 2:
        raise ValueError(f"y must hold a label for each of the {n_rows} rows, but has shape {tuple(labels.shape)}.")
    return labels


def _with_gradients_allowed(values: Tensor) -> Tensor:
    """Explanations take gradients even in validation, which a tensor from inference mode would refuse."""
    return values.clone() if values.is_inference() else values
