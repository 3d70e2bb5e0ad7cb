"""The kinds of X, each read one batch at a time and never copied whole."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import check_array
from torch.utils.data import Dataset, IterableDataset, Subset, default_collate

from .lazy import LazyArray
from .masks import check_masks, is_dict, to_array
from .records import RecordReader, stacked_masks

Collate = Callable[[list[Any]], Any]


class Chunk(NamedTuple):
    """Some rows. The inputs go by their keyword in `forward`, or by None if there is only one."""

    inputs: dict[Any, torch.Tensor]
    labels: np.ndarray | None
    feedback: dict[str, np.ndarray]  # the masks that the source itself holds, by kind


class Arrays:
    """An array, tensor, DataFrame or sparse matrix, or a dict of them."""

    def __init__(self, X: Any) -> None:
        self.columns = [*map(str, X.columns)] if hasattr(X, "columns") else None
        entries = X if is_dict(X) else {None: X}
        self.arrays = {key: _check_values(values, key) for key, values in entries.items()}
        lengths = {key: array.shape[0] for key, array in self.arrays.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"The entries of X must all have the same number of rows, but have {lengths}.")
        self.length = lengths.popitem()[1]

    def __len__(self) -> int:
        return self.length

    def read(self, index: np.ndarray) -> Chunk:
        return Chunk({key: to_tensor(array[index]) for key, array in self.arrays.items()}, None, {})


class DatasetItems:
    """A torch Dataset of x, (x, y), (x, y, mask) or dicts. A mask of None means no feedback."""

    def __init__(self, dataset: Dataset, collate: Collate | None, records: RecordReader) -> None:
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
            raise TypeError(
                "X must be a Dataset with __len__ and __getitem__: rows are drawn by index. Wrap a short stream in "
                "a DataLoader, or train on it with XILLoss."
            )
        if not len(dataset):
            raise ValueError("X is an empty Dataset. At least one row is needed.")
        self.dataset: Any = dataset
        self.collate, self.records = collate, records

    def __len__(self) -> int:
        return len(self.dataset)

    def items(self, index: np.ndarray) -> list[Any]:
        if type(self.dataset).__getitem__ is Subset.__getitem__:  # a Hugging Face data set reads many rows at once
            return self.dataset.__getitems__(index.tolist())
        return [self.dataset[row] for row in index.tolist()]

    def read(self, index: np.ndarray) -> Chunk:
        items = self.items(index)
        collate = self.collate or (self.records.collate if is_dict(items[0]) else _collate)
        batch = collate(items)
        x, y, feedback = self.records.split(batch) if is_dict(batch) else _split(batch)
        return Chunk(
            Arrays(x).read(np.arange(len(index))).inputs,
            None if y is None else to_array(y),
            {kind: check_masks(masks, kind) for kind, masks in feedback.items()},
        )


def _split(batch: Any) -> tuple[Any, Any, dict[str, Any]]:
    """The inputs, the labels or None, and the masks by kind, of a batch that is no dict."""
    parts = batch if isinstance(batch, list | tuple) else [batch]
    if len(parts) > 3:
        raise ValueError(f"A Dataset's items must be (x, y) or (x, y, mask), but have {len(parts)} parts.")
    x, y, masks = [*parts, None, None][:3]
    return x, y, {} if masks is None else {"masks": masks}


def to_tensor(array: Any) -> torch.Tensor:
    array = to_array(array)
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))


def _check_values(values: Any, key: str | None) -> Any:
    if isinstance(values, LazyArray) and len(values):
        return values
    if key and isinstance(values, list) and len({np.shape(row) for row in values}) > 1:
        raise ValueError(f"The rows of X[{key!r}] differ in length. Call the tokenizer with padding=True.")
    array = check_array(
        to_array(values) if isinstance(values, torch.Tensor) else values,
        accept_sparse="csr",
        allow_nd=True,
        ensure_2d=key is None,
        ensure_all_finite=False,
    )
    if array.dtype.kind == "O":
        array = array.astype(float)
    stored = array.data if sparse.issparse(array) else array
    if stored.dtype.kind == "f" and stored.size and not np.isfinite([stored.min(), stored.max()]).all():
        name = "X" if key is None else f"X[{key!r}]"
        found = "NaN" if np.isnan(stored.max()) else "infinity"
        raise ValueError(f"{name} contains {found}. Impute those values or drop their rows.")
    return array


def _collate(items: list[Any]) -> Any:
    if not isinstance(items[0], list | tuple):
        return default_collate(items)
    stacked = stacked_masks([item[2] if len(item) > 2 else None for item in items])
    x, *rest = default_collate([item[:2] for item in items])
    return [x, *(rest or [None]), stacked, *items[0][3:]]
