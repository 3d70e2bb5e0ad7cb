"""Feedback masks: what is accepted, and how it lines up with X."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from .lazy import SparseMasks

KINDS = ("masks", "reward_masks")
Shape = tuple[int, ...]


def to_array(values: Any) -> np.ndarray:
    """An array that shares the memory of `values` where it can."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def is_dict(X: Any) -> bool:
    return isinstance(X, Mapping) and not sparse.issparse(X)  # one sparse format is a dict inside


def is_text(X: Any) -> bool:
    """Whether X is one column of strings."""
    if isinstance(X, pd.DataFrame | pd.Series | np.ndarray):
        return X.ndim > 0 and X.shape[1:] in ((), (1,)) and is_text(np.asarray(X)[:20].ravel().tolist())
    return isinstance(X, Sequence) and any(isinstance(x, str) for x in X[:20])


class Rule(ABC):
    """Masks that are worked out from the X that reaches the estimator. One with a length has an entry per row."""

    @abstractmethod
    def resolve(self, source: Any, tokenizer: Any, must_match: bool = True) -> np.ndarray | SparseMasks:
        """The masks of a source's rows. For one batch among many, to match nothing is no error."""


def check_masks(masks: Any, name: str, X: Any = None) -> Any:
    """Masks as an array of valid values. Named columns are put into the order of X's."""
    if isinstance(masks, SparseMasks):
        return masks
    if isinstance(masks, pd.DataFrame):
        if isinstance(X, pd.DataFrame) and not isinstance(masks.columns, pd.RangeIndex):
            odd = set(masks.columns) ^ set(X.columns)
            if odd:
                raise ValueError(f"{name} and X must have the same columns, but only one has {odd}.")
            masks = masks[X.columns]
        masks = masks.astype(np.result_type(*(getattr(t, "numpy_dtype", t) for t in masks.dtypes)))
    array = to_array(masks)
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise ValueError(
            f"{name} must be an array of booleans, integers or floats, but got {type(masks).__name__} "
            f"with values of type {array.dtype}. Give a row without feedback a mask of zeros."
        )
    if array.dtype.kind == "f" and array.size and not (array.min() >= 0 and array.max() <= 1):
        found = "NaN" if np.isnan(array.max()) else f"values from {array.min():g} to {array.max():g}"
        raise ValueError(
            f"Float {name} are weights in [0, 1], but these have {found}. "
            f"Scale them, or pass `{name} > 0` to mark every positive entry."
        )
    return array


def aligned_shape(masks: Shape, x: Shape) -> Shape | None:
    """The shape that makes masks broadcast against X, or None if they do not describe X."""
    rows, features = masks[0], x[1:]
    options = [(features, features)]
    if len(features) >= 2:
        channels_first, channels_last = (1, *features[1:]), (*features[:-1], 1)
        options += [(channels_first, channels_first), (features[1:], channels_first)]
        options += [(channels_last, channels_last), (features[:-1], channels_last)]
    matches = list(dict.fromkeys(aligned for given, aligned in options if given == masks[1:]))
    is_ambiguous = len(features) == 2 and len(matches) > 1  # a series with as many channels as steps
    if rows not in (1, x[0]) or not matches or is_ambiguous:
        return None
    return rows, *matches[0]


def align(masks: np.ndarray, x: Shape, name: str) -> np.ndarray:
    shape = aligned_shape(masks.shape, x)
    if shape is None:
        hint = " The channel axis may be left out where that is unambiguous." if len(x) > 2 else ""
        raise ValueError(
            f"{name} has shape {masks.shape}, but the X that reaches the model has shape {x}. Masks need "
            f"a row axis of length {x[0]}, or of length 1 to share one mask, then X's other axes: {x[1:]}.{hint}"
        )
    return masks.reshape(shape)


def marks_any(masks: np.ndarray | SparseMasks) -> np.ndarray:
    """Which rows have feedback."""
    if isinstance(masks, SparseMasks):
        return masks.marked
    return np.asarray(masks.any(axis=tuple(range(1, masks.ndim))))


def as_weights(masks: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return (masks if masks.is_floating_point() else masks.bool().view(torch.uint8)).to(dtype)


def has_marks(masks: torch.Tensor) -> torch.Tensor:
    """Which rows of a batch have feedback, in a shape that broadcasts against their masks."""
    return (masks != 0).flatten(1).any(1).view(-1, *[1] * (masks.ndim - 1))
