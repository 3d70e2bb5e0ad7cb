"""Spread marks for a fit, and for users."""

from typing import Any

from ...data.lazy import SparseMasks
from ...data.modality import Modality, StatedModality
from ...data.reading import as_rows
from ...data.rows import Rows
from .pretrained import load_vision_model
from .spreader import Spreader

_SPREADABLE = "series", "image"


def spread_masks(
    X: Any,
    masks: Any = None,
    to: Any = None,
    *,
    spread: str = "auto",
    modality: str = "auto",
    channel_axis: int | str | None = "auto",
) -> SparseMasks:
    """The marks of a few images or series, spread to all rows.

    Parameters
    ----------
    X : array, tensor, dict, Dataset or WithMasks
        Images `(N, C, H, W)` or series `(N, C, T)`, with the channels first or last.
    masks : array or {row: mask}
        Marks of either kind on some rows. In a dict, None stands for a row that was seen and has nothing to mark.
    to : like X, optional
        Other rows to give masks for, such as test rows. By default those of X, which keep their own marks.
    spread : "auto" or str
        "auto" needs no download. The name of a Hugging Face vision model takes the features from that model.
    modality, channel_axis
        As in `XILClassifier`.

    Returns
    -------
    masks : array-like
        One mask for each row, which `fit` and the measures take and `np.asarray` reads. If the marks' appearance
        foretells held-out marks poorly, the rows get the marks' places instead.

    Examples
    --------
    >>> from xilskorch.datasets import load_decoy_digits
    >>> train, test = load_decoy_digits()
    >>> ten = {row: train.masks[row] for row in range(10)}
    >>> spread_masks(train.X, ten, to=test.X).shape
    (450, 1, 28, 28)
    """
    if check_spread(spread) is False:
        raise ValueError("spread_masks needs spread='auto' or the name of a vision model, not False.")
    rows = as_rows(X, masks=masks)
    decided = StatedModality(modality, channel_axis).decide(rows.shape[1:])
    if decided.kind not in _SPREADABLE:
        raise ValueError(
            f"Marks spread on images (N, C, H, W) and series (N, C, T), but X has shape {rows.shape}. For series "
            "without a channel axis, pass modality='series'. For tables and texts, use Columns and Words."
        )
    if not len(rows.annotated.get("masks", ())):
        raise ValueError("There are no marks to spread. Pass masks that mark something in a few rows.")
    targets = rows if to is None else as_rows(to, key=rows.key)
    if targets.shape[1:] != rows.shape[1:]:
        raise ValueError(f"The rows of `to` have shape {targets.shape[1:]}, but those of X {rows.shape[1:]}.")
    if not len(rows.marked_by_hand("masks")):  # one mask for all rows is a place
        shared = rows.feedback["masks"][0]
        return SparseMasks([], (len(targets), *shared.shape), shared)
    return Spreader(rows, "masks", spread, decided).masks_for(targets)


def check_spread(spread: Any) -> str | bool:
    if spread is not False and not (isinstance(spread, str) and spread):
        raise ValueError(f"spread must be 'auto', False or the name of a Hugging Face vision model, not {spread!r}.")
    if spread not in (False, "auto"):
        load_vision_model(spread)
    return spread


def spreader_for(rows: Rows, kind: str, spread: Any, modality: Modality) -> Spreader | None:
    """None if there is nothing to spread, or no row to spread it to."""
    if spread is False or modality.kind not in _SPREADABLE:
        return None
    n_marked = len(rows.marked_by_hand(kind))
    return Spreader(rows, kind, spread, modality) if 0 < n_marked < len(rows) - len(rows.left_unmarked(kind)) else None
