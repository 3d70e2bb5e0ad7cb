"""Masks that hold for some labels only."""

from typing import Any

import numpy as np


class ForLabels:
    """Masks that hold for some of a row's labels or numbers. The others may use what they mark.

    Parameters
    ----------
    masks : array, dict or rule
        As in `XILClassifier.fit`.
    labels : str, int or a list of them
        Columns of y, by their names or their numbers.

    Examples
    --------
    >>> ForLabels([[0, 0, 1]], "pneumothorax").labels
    ['pneumothorax']
    """

    def __init__(self, masks: Any, labels: Any) -> None:
        self.masks, self.labels = masks, np.atleast_1d(labels).tolist()
        if masks is None or isinstance(masks, ForLabels) or not self.labels:
            raise ValueError("ForLabels takes masks, and one label at least: ForLabels(masks, ['pneumothorax']).")

    @property
    def shape(self) -> tuple[int, ...]:
        """scikit-learn splits it along with X if its masks have a row axis."""
        return (len(self.masks),) if isinstance(self.masks, list) else self.masks.shape

    def __getitem__(self, rows: Any) -> ForLabels:
        if not hasattr(self, "shape") or self.shape[0] == 1:
            return self
        masks = np.asarray(self.masks) if isinstance(self.masks, list) else getattr(self.masks, "iloc", self.masks)
        return ForLabels(masks[np.atleast_1d(np.arange(self.shape[0])[rows])], self.labels)

    def __repr__(self) -> str:
        return f"ForLabels({getattr(self, 'shape', None) or self.masks!r}, {self.labels})"


def bare(masks: Any) -> Any:
    return masks.masks if isinstance(masks, ForLabels) else masks


def held_for(masks: Any, labels: list[Any] | None) -> Any:
    return masks if masks is None or labels is None else ForLabels(masks, labels)


def labels_held_by(*both_kinds: Any) -> list[Any] | None:
    """None if the masks hold for all labels."""
    given = [masks.labels if isinstance(masks, ForLabels) else None for masks in both_kinds if masks is not None]
    if len({labels and frozenset(labels) for labels in given}) > 1:
        raise ValueError("masks and reward_masks must hold for the same labels. Give both the same ForLabels.")
    return given[0] if given else None
