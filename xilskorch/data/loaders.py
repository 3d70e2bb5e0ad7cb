"""A `DataLoader` or a Hugging Face data set as a torch Dataset whose rows can be drawn by index."""

import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    WeightedRandomSampler,
    default_collate,
)

from .sources import Collate

MOST_STREAMED_ROWS, MOST_STREAMED_BYTES = 10**6, 2**31


class LoaderRows(Subset[Any]):
    """The rows that a loader serves, with its way to make a batch of them."""

    def __init__(self, dataset: Any, indices: Sequence[int], collate: Collate | None) -> None:
        super().__init__(dataset, indices)
        self.collate = collate


def as_dataset(X: Any) -> Any:
    """Any other kind of X stays as it is."""
    if isinstance(X, DataLoader):
        return _rows_of_loader(X)
    if hasattr(X, "with_format"):  # the classes of Hugging Face's `datasets`
        if isinstance(X, Mapping):
            raise TypeError(f"X holds the splits {[*X]}. Pass one of them, such as X[{next(iter(X))!r}].")
        rows: Any = X if hasattr(X, "num_rows") else _read_whole(X)
        return Subset(rows, range(len(rows)))
    return X


def collate_of(dataset: Any) -> Collate | None:
    """The `collate_fn` of the loader that these rows came from, if it had one of its own."""
    while isinstance(dataset, Subset) and not isinstance(dataset, LoaderRows):
        dataset = dataset.dataset
    return dataset.collate if isinstance(dataset, LoaderRows) else None


def _rows_of_loader(loader: DataLoader[Any]) -> LoaderRows:
    if loader.batch_sampler is None:
        raise TypeError("This DataLoader has batch_size=None, so it has no single rows. Pass one that makes batches.")
    collate = None if loader.collate_fn is default_collate else loader.collate_fn
    if isinstance(loader.dataset, IterableDataset):
        rows = _read_whole(loader.dataset)
        return LoaderRows(rows, range(len(rows)), collate)
    return LoaderRows(loader.dataset, _served_indices(loader), collate)


def _served_indices(loader: Any) -> Sequence[int]:
    """A sampler may keep a loader to a part of its data set, as when it holds out rows."""
    batches = loader.batch_sampler
    sampler = getattr(batches, "sampler", None)
    if isinstance(sampler, SequentialSampler | RandomSampler):
        return range(len(sampler.data_source))
    if isinstance(sampler, DistributedSampler):
        return range(len(loader.dataset))
    if isinstance(sampler, WeightedRandomSampler):
        warnings.warn(
            "The weights of the DataLoader's sampler are not used: each row counts once. To train on balanced "
            "classes, pass class_weight='balanced'.",
            stacklevel=2,
        )
        return sampler.weights.nonzero().flatten().tolist()
    if isinstance(sampler, SubsetRandomSampler):
        return [*map(int, sampler.indices)]
    if isinstance(sampler, list | range | np.ndarray):
        return [*map(int, sampler)]
    return sorted({int(index) for index in (chain.from_iterable(batches) if sampler is None else sampler)})


def _read_whole(stream: Iterable[Any]) -> list[Any]:
    rows, n_bytes = [], 0
    for row in stream:
        rows.append(row)
        n_bytes += _size_of(row)
        if len(rows) > MOST_STREAMED_ROWS or n_bytes > MOST_STREAMED_BYTES:
            raise ValueError(
                f"A stream is read into memory, up to {MOST_STREAMED_ROWS:,} rows and 2 GB, and this one is longer. "
                "Pass a part of it, or train on it with XILLoss."
            )
    return rows


def _size_of(value: Any) -> int:
    if isinstance(value, Mapping):
        value = tuple(value.values())
    if isinstance(value, tuple | list):
        return sum(map(_size_of, value))
    return getattr(value, "nbytes", None) or sys.getsizeof(value)
