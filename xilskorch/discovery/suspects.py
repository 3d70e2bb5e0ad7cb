"""What a scan gives."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, overload

import pandas as pd

from ..data.rows import Rows
from .candidates import Candidate, Kind

NOTHING = "No suspects: nothing simple gives the label away."
REMEDY_FOR_A_PROPERTY = "If it must not matter, prepare the rows of all classes in the same way."
_COLUMNS = "name", "kind", "association", "effect"


class Suspect:
    """Something that gives the label away. Whether that is legitimate is for a person to say.

    Parameters
    ----------
    candidate, effect, scanned, read
        What `scan` makes it of.

    Attributes
    ----------
    name : str
        What it is, for people. For words and columns, it contains them.
    kind : {"patch", "background", "span", "words", "column", "property"}
        A property is what no mask can cover, such as the brightness, or one whole text of a pair.
    label : str, int or None
        The column of y that it gives away, if y has several.
    rows : ndarray
        The positions of its clearest examples.
    association : float
        How well it gives the label by itself, on held-out rows: 0 is chance and 1 is perfect.
    effect : float or None
        How much probability moves to the class that it suggests when it is changed. None without a model.
    masks : array-like, Words or None
        Feedback for the scanned rows, ready for `fit`. None for a property.

    Examples
    --------
    >>> import numpy as np
    >>> from xilskorch import scan
    >>> y = np.arange(100) % 2
    >>> X = np.column_stack([np.random.default_rng(0).normal(size=100), y])
    >>> scan(None, X, y)[0].masks_for(X[:1]).tolist()
    [[False, True]]
    """

    def __init__(self, candidate: Candidate, effect: float | None, scanned: Rows, read: Callable[[Any], Rows]) -> None:
        self.key, self.rows = candidate.name, candidate.rows  # the key does not depend on what is marked
        self.name = f"{self.key}, a proxy of {' and '.join(candidate.stands_for)}" if candidate.stands_for else self.key
        self.kind: Kind = candidate.kind
        self.label = candidate.label
        self.association, self.effect = candidate.association.score, effect
        self.candidate, self._scanned, self._read = candidate, scanned, read

    @cached_property
    def masks(self) -> Any:
        return self.masks_of(self._scanned)

    def masks_for(self, X: Any) -> Any:
        """Its masks for other rows, such as the test rows. None for a property."""
        if self.candidate.masks_of is None:
            return None
        rows = self._read(X)
        if self.kind != "words" and rows.shape[1:] != self._scanned.shape[1:]:
            raise ValueError(f"These rows have shape {rows.shape[1:]}, but the scanned ones {self._scanned.shape[1:]}.")
        return self.masks_of(rows)

    def require_masks(self) -> None:
        if self.candidate.masks_of is None:
            raise ValueError(f"No mark can cover {self.name}. {REMEDY_FOR_A_PROPERTY}")

    def masks_of(self, rows: Rows) -> Any:
        return None if self.candidate.masks_of is None else self.candidate.masks_of(rows)

    @property
    def strength(self) -> float:
        """What suspects are ranked by. A thing that tells one class among many counts as well as one for each."""
        association = self.candidate.association
        followed = 1 if self.effect is None else 0.05 + self.effect
        return (association.score + association.peak) / 2 * followed * self.candidate.prior

    def __repr__(self) -> str:
        effect = "" if self.effect is None else f", effect={self.effect:.2f}"
        return f"Suspect({self.name!r}, kind={self.kind!r}, association={self.association:.2f}{effect})"


class Suspects(Sequence[Suspect]):
    """The suspects of a scan, the strongest first. In a notebook they show with their examples.

    Parameters
    ----------
    suspects, show
        What `scan` makes them of.

    Examples
    --------
    >>> import numpy as np
    >>> from xilskorch import scan
    >>> y = np.arange(100) % 2
    >>> scan(None, np.column_stack([np.random.default_rng(0).normal(size=100), y]), y).to_frame()
           name    kind  association effect
    0  column 1  column          1.0   None
    """

    def __init__(self, suspects: list[Suspect], show: Callable[[Sequence[Suspect]], str]) -> None:
        self._suspects, self._show = sorted(suspects, key=lambda suspect: -suspect.strength), show

    def __len__(self) -> int:
        return len(self._suspects)

    @overload
    def __getitem__(self, place: int) -> Suspect: ...

    @overload
    def __getitem__(self, place: slice) -> Suspects: ...

    def __getitem__(self, place: int | slice) -> Suspect | Suspects:
        if isinstance(place, slice):
            return Suspects(self._suspects[place], self._show)
        return self._suspects[place]

    def to_frame(self) -> pd.DataFrame:
        """One row for each suspect, with its name, kind, association and effect."""
        return pd.DataFrame([[getattr(suspect, name) for name in _COLUMNS] for suspect in self], columns=_COLUMNS)

    def __repr__(self) -> str:
        return self.to_frame().round(2).to_string() if self else NOTHING

    def _repr_html_(self) -> str:
        return self._show(self)
