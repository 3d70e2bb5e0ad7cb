"""Inputs, labels and masks under one index, so that nothing can separate a mask from its row."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from .batch import TRIAL_ROWS, Batch, MarkedWords, outside_the_reward
from .labels import check_labels
from .lazy import SparseMasks
from .masks import align, aligned_shape, marks_any, to_array
from .sources import Arrays, DatasetItems, to_tensor
from .task import Task
from .texts import Texts
from .tokenizer import Tokenizer
from .weights import check_sample_weight


class Rows(Dataset):
    """Checked data of any accepted kind. Build it with `as_rows`."""

    most_surveyed = 512

    def __init__(self, source: Arrays | DatasetItems | Texts, feedback: dict[str, Any], key: str | None) -> None:
        self.source = source
        self.tokenizer: Tokenizer | None = None
        self.marked_words: MarkedWords | None = None
        self.index = np.arange(len(source))
        self.labels: np.ndarray | None = None
        self.label_columns: np.ndarray | None = None  # their names, if y has several
        self.masks_hold_for: list[Any] | None = None  # some of those columns, if not all
        self.targets: np.ndarray | None = None  # the labels as the task encodes them
        self.sample_weight: np.ndarray | None = None
        first = source.read(self.index[:1]).inputs
        shapes = {name: (len(source), *values.shape[1:]) for name, values in first.items()}
        if isinstance(source, Texts):
            shapes = dict.fromkeys(shapes, (len(source), source.width))
        self.key = key if key in first else main_key(first, shapes, feedback)
        self.shape = shapes[self.key]
        self.feedback: dict[str, Any] = {kind: align(masks, self.shape, kind) for kind, masks in feedback.items()}
        self.derived: dict[str, Callable[[Batch], Tensor]] = {}  # masks that are worked out from each batch

    def __len__(self) -> int:
        return len(self.index)

    @property
    def y(self) -> np.ndarray | None:
        labels = self._survey[0] if self.labels is None else self.labels
        return None if labels is None else labels[self.index]

    @property
    def annotated(self) -> dict[str, np.ndarray]:
        """For each kind of mask that is present, the positions of the rows that have feedback."""
        return {kind: np.flatnonzero(marked[self.index]) for kind, marked in self._survey[1].items()}

    @property
    def own_targets(self) -> np.ndarray:
        if self.targets is None:
            raise ValueError("These rows have no targets yet.")
        return self.targets[self.index]

    def marked_by_hand(self, kind: str) -> np.ndarray:
        """The positions of the rows that have marks of their own, beyond any mask that all rows share."""
        masks, marked = self.feedback.get(kind), self.annotated.get(kind, self.index[:0])
        if isinstance(masks, SparseMasks) and len(masks) > 1:
            in_source: np.ndarray = self.index[marked]
            adds_marks: np.ndarray = masks.adds_marks[in_source]
            return marked[adds_marks]
        return marked[:0] if masks is not None and len(masks) == 1 else marked

    def left_unmarked(self, kind: str) -> np.ndarray:
        """The positions of the rows in which a person found nothing to mark."""
        masks = self.feedback.get(kind)
        if not isinstance(masks, SparseMasks) or len(masks) == 1:
            return self.index[:0]
        return np.flatnonzero((masks.has_own & ~masks.adds_marks)[self.index])

    def with_masks(self, kind: str, masks: SparseMasks) -> Self:
        """A copy with other masks, which are those of the whole source."""
        rows = self._with_marked(kind, masks.marked)
        rows.feedback = self.feedback | {kind: masks}
        return rows

    def with_derived(self, kind: str, derive: Callable[[Batch], Tensor], marked: np.ndarray) -> Self:
        """A copy whose batches get their masks from `derive`. It marks the source's rows where `marked` is true."""
        rows = self._with_marked(kind, marked)
        rows.derived = self.derived | {kind: derive}
        return rows

    def with_outside_masked(self) -> Self:
        """If only reward masks are given, a copy in which all that lies outside them must not matter."""
        marked = self._survey[1]
        if "reward_masks" not in marked or ("masks" in marked and marked["masks"].any()):
            return self
        return self.with_derived("masks", outside_the_reward, marked["reward_masks"])

    def _with_marked(self, kind: str, marked: np.ndarray) -> Self:
        labels, others = self._survey
        rows = copy.copy(self)
        rows._survey = labels, others | {kind: marked}
        return rows

    @cached_property
    def _survey(self) -> tuple[np.ndarray | None, dict[str, np.ndarray]]:
        """The labels in the source and the rows with feedback. A Dataset is read, and so checked, once."""
        size = len(self.source)
        marked = {kind: np.broadcast_to(marks_any(masks), size) for kind, masks in self.feedback.items()}
        labels = []
        for index in chunks(np.arange(size), 64) if isinstance(self.source, DatasetItems) else ():
            chunk = self.source.read(index)
            if chunk.labels is not None:
                labels.append(chunk.labels)
            for kind, masks in chunk.feedback.items():
                if kind in self.feedback:
                    raise given_twice(kind)
                masks = align(masks, tuple(chunk.inputs[self.key].shape), kind)
                marked.setdefault(kind, np.zeros(size, bool))[index] = marks_any(masks)
        return np.concatenate(labels) if labels else None, marked

    def subset(self, positions: Sequence[int] | np.ndarray) -> Self:
        part = copy.copy(self)
        part.index = self.index[np.asarray(positions, dtype=int)]
        return part

    def encoded(self, task: Task) -> np.ndarray:
        """The targets that the rows' labels stand for."""
        return task.encode(labelled(self), self.label_columns)

    def with_targets(self, task: Task) -> Self:
        """A copy whose batches have targets."""
        targets, rows = self.encoded(task), copy.copy(self)
        rows.targets = np.zeros((len(self.source), *targets.shape[1:]), targets.dtype)
        rows.targets[rows.index] = targets
        return rows

    def with_sample_weight(self, sample_weight: Any) -> Self:
        weights = check_sample_weight(sample_weight, len(self))
        if not weights.any():
            raise ValueError("sample_weight is zero for all rows. It must contain at least one non-zero number.")
        rows = copy.copy(self)
        rows.sample_weight = np.zeros(len(self.source))
        rows.sample_weight[rows.index] = weights
        return rows

    def head(self) -> Batch:
        """A few rows for a trial pass."""
        return self.batch(np.arange(min(len(self), TRIAL_ROWS)))

    def batch(self, positions: Sequence[int] | np.ndarray) -> Batch:
        index = self.index[np.asarray(positions)]
        inputs, _, own_feedback = self.source.read(index)
        batch = Batch(inputs.pop(self.key), self.key, inputs)
        for kind, masks in own_feedback.items():
            setattr(batch, kind, to_tensor(align(masks, tuple(batch.x.shape), kind)))
        for kind, masks in self.feedback.items():
            own = to_array(masks[index if len(masks) > 1 else np.zeros_like(index)])
            setattr(batch, kind, to_tensor(self.source.padded(own, index) if isinstance(self.source, Texts) else own))
        batch.pads_left = isinstance(self.source, Texts) and self.source.tokenizer.pads_left
        for kind, derive in self.derived.items():
            setattr(batch, kind, derive(batch))
        if self.targets is not None:
            batch.target = torch.from_numpy(self.targets[index])
        if self.sample_weight is not None:
            batch.sample_weight = torch.from_numpy(self.sample_weight[index])
        return batch

    def __getitems__(self, positions: Sequence[int]) -> tuple[Batch, Any]:
        """A whole batch for a DataLoader. Its y holds the user's labels, as `predict` does."""
        index = np.asarray(positions)
        batch = self.batch(index)
        y = None if self.labels is None else self.labels[self.index[index]]
        batch.y = to_tensor(y) if y is not None and y.dtype.kind in "biuf" else y
        return batch, batch.y

    def __getitem__(self, position: int) -> tuple[Any, Any]:
        batch, y = self.__getitems__([position])
        inputs = batch.inputs
        x = {key: values[0] for key, values in inputs.items()} if isinstance(inputs, dict) else inputs[0]
        return x, None if y is None else y[0]


def labelled(rows: Rows) -> np.ndarray:
    """The rows' labels, which must exist. A Dataset's own labels serve when no y was given."""
    if rows.labels is None:
        in_dataset = rows._survey[0]
        if in_dataset is None:
            raise ValueError(
                "The estimator requires y to be passed, but the target y is None. Pass y, or a Dataset of (x, y)."
            )
        rows.labels = check_labels(in_dataset)
    return rows.labels[rows.index]


def given_twice(kind: str) -> ValueError:
    return ValueError(f"The Dataset's items have {kind}, and {kind}= was given too. Drop one.")


def chunks(index: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (index[start : start + size] for start in range(0, len(index), size))


def main_key(first: dict[Any, Tensor], shapes: dict[Any, Any], feedback: dict[str, np.ndarray]) -> Any:
    """The entry of a dict that masks describe: one they fit, then token ids, floats, the largest, the first."""

    def rank(key: Any) -> tuple[bool, bool, bool, int]:
        fits = all(aligned_shape(masks.shape, shapes[key]) for masks in feedback.values())
        return fits, key == "input_ids", first[key].is_floating_point(), first[key].numel()

    return max(first, key=rank)
