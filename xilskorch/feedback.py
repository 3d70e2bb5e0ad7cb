"""Feedback masks: what is accepted, and the X that carries them through a split."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Sized
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.utils import _safe_indexing
from torch.utils.data import Dataset, Subset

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
    def resolve(self, source: Any, tokenizer: Any) -> np.ndarray: ...


def check_masks(masks: Any, name: str, X: Any = None) -> np.ndarray:
    """Masks as an array of valid values. Named columns are put into the order of X's."""
    if isinstance(masks, pd.DataFrame):
        if isinstance(X, pd.DataFrame) and not isinstance(masks.columns, pd.RangeIndex):
            if odd := set(masks.columns) ^ set(X.columns):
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
        shared = (1, *features[1:])
        options += [(shared, shared), (features[1:], shared)]
    if len(features) == 2:  # series come as (N, channels, T) and as (N, T, channels)
        shared = (features[0], 1)
        options += [(shared, shared), (features[:1], shared)]
    matches = {aligned for given, aligned in options if given == masks[1:]}
    return (rows, *matches.pop()) if rows in (1, x[0]) and len(matches) == 1 else None


def align(masks: np.ndarray, x: Shape, name: str) -> np.ndarray:
    shape = aligned_shape(masks.shape, x)
    if shape is None:
        raise ValueError(
            f"{name} has shape {masks.shape}, but the X that reaches the model has shape {x}. Masks need "
            f"a row axis of length {x[0]}, or of length 1 to share one mask, then X's other axes: {x[1:]}."
            + " The channel axis may be left out where that is unambiguous."
            * (len(x) > 2)
        )
    return masks.reshape(shape)


def marks_any(masks: np.ndarray) -> np.ndarray:
    """Which rows have feedback."""
    return np.asarray(masks.any(axis=tuple(range(1, masks.ndim))))


def as_weights(masks: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return (masks if masks.is_floating_point() else masks.bool().view(torch.uint8)).to(dtype)


class WithMasks:
    """An X that carries its masks through any split.

    Examples
    --------
    >>> search = GridSearchCV(net, grid, scoring=wr_scorer("grad_cam"))  # doctest: +SKIP
    >>> search.fit(WithMasks(X, masks), y)  # doctest: +SKIP
    """

    def __init__(self, X: Any, masks: Any = None, reward_masks: Any = None) -> None:
        if isinstance(X, WithMasks):
            raise ValueError("X already carries masks. Pass both kinds to one WithMasks.")
        self.X = X
        self.masks = self._checked(masks, "masks")
        self.reward_masks = self._checked(reward_masks, "reward_masks")

    def _checked(self, masks: Any, name: str) -> Any:
        if masks is None or (isinstance(masks, Rule) and not isinstance(masks, Sized)):
            return masks
        masks = masks if isinstance(masks, Rule) else check_masks(masks, name, self.X)
        if len(self.shape) > 1 and not is_text(self.X) and not isinstance(masks, Rule):
            align(masks, self.shape, name)
        elif len(masks) not in (1, len(self)):
            raise ValueError(
                f"{name} has shape {masks.shape}, but X has {len(self)} rows. "
                "Give one mask per row, or a row axis of length 1 to share one mask."
            )
        return masks

    @property
    def shape(self) -> Shape:
        """X's shape; only its length for a dict or a Dataset."""
        if is_dict(self.X):
            return (len(next(iter(self.X.values()))),)
        return tuple(self.X.shape) if hasattr(self.X, "shape") else (len(self.X),)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "WithMasks":
        if isinstance(key, tuple):
            key, *others = key
            if any(other not in (Ellipsis, slice(None)) for other in others):
                raise IndexError("WithMasks selects whole rows only. Select features before wrapping X.")
        index = np.atleast_1d(np.arange(len(self))[key])
        part = WithMasks(_take(self.X, index))
        for kind in KINDS:
            masks = getattr(self, kind)
            setattr(part, kind, masks[index] if hasattr(masks, "shape") and len(masks) > 1 else masks)
        return part

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "WithMasks cannot become an array, because that would drop its masks. In a Pipeline, call "
            "sklearn.set_config(enable_metadata_routing=True) and use fit(X, y, masks=masks) instead."
        )

    def __repr__(self) -> str:
        given = {kind: masks for kind in KINDS if (masks := getattr(self, kind)) is not None}
        kinds = [f"{kind}={masks if isinstance(masks, Rule) else masks.shape}" for kind, masks in given.items()]
        return f"WithMasks({', '.join([f'X={self.shape}', *kinds])})"


def _take(X: Any, index: np.ndarray) -> Any:
    if is_dict(X):
        return {key: _take(values, index) for key, values in X.items()}
    if isinstance(X, Dataset):
        return Subset(X, index.tolist())
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, index)
