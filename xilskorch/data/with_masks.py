"""Keeping masks with their rows when rows are selected."""

from collections.abc import Mapping, Sized
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing
from torch.utils.data import Dataset, Subset

from .._utils.introspection import is_passed_through_a_split
from .for_labels import ForLabels, held_for
from .lazy import SparseMasks
from .loaders import as_dataset
from .masks import KINDS, Rule, Shape, align, check_masks, is_dict, is_text, to_array
from .pairs import are_pairs
from .text_masks import Spans


class WithMasks:
    """An X that carries its masks through any split, such as that of a search.

    Parameters
    ----------
    X : any X of `XILClassifier`, with N rows
    masks, reward_masks : array of shape (N, ...) or (1, ...), dict or rule, default=None
        As in `XILClassifier.fit`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import train_test_split
    >>> rows = WithMasks(np.zeros((10, 3)), masks={4: [0, 0, 1]})
    >>> train_test_split(rows, test_size=2)[0]
    WithMasks(X=(8, 3), masks=(8, 3))
    """

    def __init__(self, X: Any, masks: Any = None, reward_masks: Any = None) -> None:
        if isinstance(X, WithMasks):
            raise ValueError("X already carries masks. Pass both kinds to one WithMasks.")
        self.X = as_dataset(X)
        self.masks = self._checked(masks, "masks")
        self.reward_masks = self._checked(reward_masks, "reward_masks")

    def _checked(self, masks: Any, name: str) -> Any:
        if isinstance(masks, ForLabels):
            return held_for(self._checked(masks.masks, name), masks.labels)
        masks = from_rows(masks, name, self.X) if is_dict(masks) else masks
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
        return tuple(self.X.shape) if hasattr(self.X, "shape") else (count_rows(self.X),)

    @property
    def feedback(self) -> dict[str, Any]:
        """The kinds of masks that it carries."""
        return {kind: getattr(self, kind) for kind in KINDS if getattr(self, kind) is not None}

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> WithMasks:
        if isinstance(key, tuple):
            key, *others = key
            if any(other not in (Ellipsis, slice(None)) for other in others):
                raise IndexError("WithMasks selects whole rows only. Select features before wrapping X.")
        index = np.atleast_1d(np.arange(len(self))[key])
        part = WithMasks(take(self.X, index))
        for kind in KINDS:
            setattr(part, kind, take_masks(getattr(self, kind), index))
        return part

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "WithMasks cannot become an array, because that would drop its masks. In a Pipeline, call "
            "sklearn.set_config(enable_metadata_routing=True) and use fit(X, y, masks=masks) instead."
        )

    def __repr__(self) -> str:
        kinds = [
            f"{kind}={masks if isinstance(masks, Rule | ForLabels) else masks.shape}"
            for kind, masks in self.feedback.items()
        ]
        return f"WithMasks({', '.join([f'X={self.shape}', *kinds])})"


def take_masks(masks: Any, index: Any) -> Any:
    """The masks of some rows. A rule or a shared mask stays as it is."""
    return masks[index] if hasattr(masks, "shape") and masks.shape[0] > 1 else masks


def take(X: Any, index: Any) -> Any:
    if is_dict(X):
        return {key: take(values, index) for key, values in X.items()}
    if isinstance(X, Dataset):
        return Subset(X, index.tolist())
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, index)


def from_rows(masks: Mapping[Any, Any], name: str, X: Any) -> Any:
    """Masks from `{row: mask}`, where a row is a position in X. For texts, a row's mask is a list of spans.

    None or a blank mask says that a person saw the row and found nothing to mark.
    """
    size = count_rows(X)
    for row in masks:
        if not (isinstance(row, Integral) and 0 <= int(row) < size):
            raise ValueError(f"{name} has the key {row!r}. Its keys must be positions in X, from 0 to {size - 1}.")
    if is_text(X) or are_pairs(X):
        return Spans(masks.get(row) for row in range(size)) if masks else None
    checked = {row: check_row_mask(mask, name, X) for row, mask in masks.items() if mask is not None}
    shapes = {mask.shape[1:] for mask in checked.values()}
    if len(shapes) > 1:
        raise ValueError(f"The entries of {name} must all have one shape, but have {sorted(shapes)}.")
    if not masks:
        return None
    if not checked:
        raise ValueError(f"{name} marks nothing: all of its entries are None. Mark a row, or leave {name} out.")
    blank = np.zeros(shapes.pop(), bool)
    return SparseMasks(((row, checked.get(row, blank)) for row in masks), (size, *blank.shape))


def check_row_mask(mask: Any, name: str, X: Any) -> Any:
    """One row's mask, checked and with a row axis."""
    return check_masks(mask.to_frame().T if isinstance(mask, pd.Series) else to_array(mask)[None], name, X)


def refuse_rows_of_a_split(masks: Any, name: str) -> None:
    """scikit-learn hands a dict to every fold as it is, where its keys would stand for other rows."""
    if is_passed_through_a_split(masks):
        raise ValueError(
            f"scikit-learn cannot split {name} that are given as {{row: mask}}. Pass WithMasks(X, {name}=...) as X, "
            f"or for a Pipeline, WithMasks(X, {name}=...).{name} as {name}."
        )


def count_rows(X: Any) -> int:
    first = next(iter(X.values())) if is_dict(X) else X
    return first.shape[0] if hasattr(first, "shape") else len(first)
