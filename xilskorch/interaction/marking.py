"""Feedback tied to the rows of one X."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..data.masks import KINDS
from ..data.reading import as_rows
from ..data.text_masks import Words
from ..data.with_masks import WithMasks, count_rows
from .feedback_file import ALL, Entry, FeedbackFile, Marks
from .row_formats import Flags, Read, TextFormat, format_of, runs

FIELDS = *KINDS, "erased"


class Marking:
    """Marks lie in layers: the masks that came with X, accepted suspects, the marks for all rows, and a row's own.

    The upper one wins.
    """

    def __init__(
        self, feedback: FeedbackFile, X: Any, names: Sequence[str] | None = None, read: Read = as_rows
    ) -> None:
        self.feedback, self.X, self.names, self.row_format = feedback, X, names, format_of(X, read)

    @cached_property
    def keys(self) -> list[str]:
        """In a file a row is known by its contents, so that its feedback finds it wherever it has moved."""
        return self.row_format.keys() if self.feedback.path else [*map(str, range(count_rows(self.X)))]

    @property
    def annotated(self) -> list[int]:
        """The rows that have marks of their own."""
        entries = self.feedback.entries
        return [row for row, key in enumerate(self.keys) if key in entries] if entries else []

    @property
    def left_unmarked(self) -> list[int]:
        """The rows in which a person found nothing to mark."""
        blank = self.feedback.blank
        return [row for row, key in enumerate(self.keys) if key in blank] if blank else []

    @property
    def with_suspects(self) -> list[int]:
        """The rows for which an accepted suspect has an entry of their own."""
        keys = set[str]().union(*self.feedback.accepted.values()) - {ALL}
        return [row for row, key in enumerate(self.keys) if key in keys] if keys else []

    def is_marked(self) -> np.ndarray:
        """For each row, whether the feedback marks something in it. What was erased is not taken off."""
        layers = [*self.feedback.accepted.values(), self.feedback.entries]
        keys = {key for entries in layers for key, entry in entries.items() if entry.has_marks}
        shared = [mark for entry in self.entries_over(None) for kind in KINDS for mark in getattr(entry, kind)]
        return np.array([key in keys for key in self.keys]) | self.row_format.rows_with(shared)

    def entries_over(self, row: int | None) -> list[Entry]:
        """Those that bear on a row, the lowest first."""
        keys = [ALL] if row is None else [ALL, self.keys[row]]
        layers = [*self.feedback.accepted.values(), self.feedback.entries]
        return [entries[key] for entries in layers for key in keys if key in entries]

    def entry(self, row: int | None) -> Entry:
        """A row's own marks, or those for all rows, at the size that X has now."""
        key = ALL if row is None else self.keys[row]
        name = None if row is None or self.names is None else self.names[row]
        entry = self.feedback.entries.get(key) or Entry(row=key, shape=self.row_format.shape)
        shape, window = self.row_format.shape, self.row_format.window(row)
        is_as_stored = (entry.shape, entry.window) == (shape, window)
        marks = {} if is_as_stored else {kind: runs(self.row_format.flags(entry, kind, row)) for kind in FIELDS}
        return entry.model_copy(update={"name": name, "shape": shape, "window": window, **marks})

    def edited(self, row: int | None, changes: Mapping[str, Marks]) -> Entry:
        """The entry with some units set to one of `FIELDS`, or "cleared". The other units stay as they are."""
        entry, changed = self.entry(row), {kind: _units(marks) for kind, marks in changes.items()}
        touched = set().union(*changed.values())
        kept = {kind: _units(getattr(entry, kind)) - touched | changed.get(kind, set()) for kind in FIELDS}
        entry = entry.model_copy(update={kind: _marks(units) for kind, units in kept.items()})
        self.flags(entry, row)  # refuses marks of another form
        return entry

    def flags(self, entry: Entry, row: int | None) -> Flags:
        return {kind: self.row_format.flags(entry, kind, row) for kind in KINDS}

    def given(self, masks: Any, reward_masks: Any) -> dict[str, Any]:
        """The lowest layer, for `layered`."""
        carrier = WithMasks(self.X, masks, reward_masks)
        return {kind: self.row_format.given(checked, kind) for kind, checked in carrier.feedback.items()}

    def layered(self, row: int | None, given: Mapping[str, Any], entries: Sequence[Entry]) -> Flags:
        flags = self.flags(Entry(row=ALL, shape=self.row_format.shape, window=self.row_format.window(row)), row)
        for kind, masks in given.items():
            if len(masks) == 1 or row is not None:
                mask = masks[0 if len(masks) == 1 else row]
                flags[kind] = mask if mask.dtype.kind == "f" else mask != 0
        for entry in entries:
            upper, erased = self.flags(entry, row), self.row_format.flags(entry, "erased", row)
            flags = {
                kind: np.maximum(flags[kind] * ~(upper[other] | erased), upper[kind])
                for kind, other in (KINDS, KINDS[::-1])
            }
        return flags

    def over(self, masks: Any = None, reward_masks: Any = None) -> tuple[Any, Any]:
        """Both kinds of masks of X, with the feedback laid over them."""
        shared, rows = self.entries_over(None), [*self.annotated, *self.with_suspects]
        if self.row_format.shape is not None:  # such rows tell what a marked thing does not look like
            rows += self.left_unmarked
        if not (rows or shared):
            return masks, reward_masks
        if isinstance(masks, Words) and masks.swap:
            raise ValueError("Feedback cannot be laid over words with swap=True. Add its words to their list instead.")
        are_words = all(own is None or (isinstance(own, Words) and not own.only) for own in (masks, reward_masks))
        if isinstance(self.row_format, TextFormat) and are_words and not rows:
            masks, reward_masks = map(self.row_format.as_words, layered_names(shared, masks, reward_masks).values())
            return masks, reward_masks
        given = self.given(masks, reward_masks)
        masks, reward_masks = self.row_format.joined(
            rows, given, lambda row: self.layered(row, given, self.entries_over(row))
        )
        return masks, reward_masks


def layered_names(
    entries: Sequence[Entry], masks: Words | None = None, reward_masks: Words | None = None
) -> dict[str, list[str]]:
    """The words or the columns of each kind, with some entries laid over those that are given."""
    kinds = {word: kind for kind, own in zip(KINDS, (masks, reward_masks), strict=True) if own for word in own.words}
    for entry in entries:
        kinds |= {mark: kind for kind in KINDS for mark in getattr(entry, kind) if isinstance(mark, str)}
    return {kind: [name for name in kinds if kinds[name] == kind] for kind in KINDS}


def _units(marks: Marks) -> set[int | str]:
    return {unit for mark in marks for unit in ([mark] if isinstance(mark, str) else range(*mark))}


def _marks(units: set[int | str]) -> Marks:
    numbers = [unit for unit in units if isinstance(unit, int)]
    return [*runs(np.bincount(numbers, minlength=1)), *sorted(unit for unit in units if isinstance(unit, str))]
