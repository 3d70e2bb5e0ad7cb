"""Rows and their marks, in the units of the page. Nothing here needs a model."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from ..data.masks import KINDS
from ..data.split import Split
from ..interaction import Marking
from ..interaction.feedback_file import ALL, Entry, Marks
from ..interaction.marking import FIELDS, layered_names
from ..interaction.row_formats import covered, runs
from .views import view_of


class Edit(BaseModel):
    """Runs of a row's units that change. Only these are sent, so two tabs cannot overwrite each other's marks.

    An edit `for_all` rows may also name columns or words. Below what is `cleared` other layers show, and below what is
    `erased` they do not.
    """

    model_config = ConfigDict(extra="forbid")

    for_all: bool = False
    masks: Marks = []
    reward_masks: Marks = []
    erased: Marks = []
    cleared: Marks = []


class MarkEditor:
    """`first` is the page's number for the first of `rows`. Those that follow the training rows are for the test."""

    def __init__(self, rows: Split, marking: Marking, first: int) -> None:
        self.rows, self.marking, self.view, self.first = rows, marking, view_of(rows), first
        self.given = marking.given(rows.masks, rows.reward_masks)

    def content(self, row: int) -> dict[str, Any]:
        return self.view.content(row) | {
            "number": self.first + row,
            "name": self.view.name(row),
            "label": self.rows.written[row],
            "size": self.view.size(row),
            "is_test": self.first > 0,
        }

    def marks(self, row: int) -> dict[str, Any]:
        """The three layers on a row, the names that are marked in all rows, and any note on its file."""
        marking = self.marking
        of_suspects = [entry for entry in marking.entries_over(row) if entry.suspect is not None]
        own = marking.entry(row)
        layers = {
            "given": marking.layered(row, self.given, of_suspects),
            "shared": marking.flags(marking.entry(None), row),
            "own": {field: marking.row_format.flags(own, field, row) for field in FIELDS},
        }
        in_units = {
            name: {field: runs(self.view.marked(row, marked)) for field, marked in flags.items()}
            for name, flags in layers.items()
        }
        return in_units | {"names": layered_names(marking.entries_over(None)), "note": self.view.note(row)}

    def edit(self, row: int, edits: Sequence[Edit]) -> None:
        """At most one edit for the row and one for all rows. They are on the disk when this returns."""
        if len({edit.for_all for edit in edits}) != len(edits) or not edits:
            raise ValueError("Send one edit for the row, one for all rows, or one of each.")
        self.view.require_unchanged(row)
        with self.marking.feedback.editing():
            entries = []
            for edit in sorted(edits, key=lambda edit: not edit.for_all):  # a mark that moves is never in neither
                changes = {field: self._marks(row, edit, field) for field in (*FIELDS, "cleared")}
                entries.append(self.marking.edited(None if edit.for_all else row, changes))
                entries += self._suspects_without(edit.cleared) if edit.for_all else ()
            self.marking.feedback.put(*entries)

    def _marks(self, row: int, edit: Edit, field: str) -> Marks:
        sent, size = getattr(edit, field), self.view.size(row)
        names = [mark for mark in sent if isinstance(mark, str)]
        spans = [mark for mark in sent if not isinstance(mark, str)]
        if (names and not edit.for_all) or any(end > size for _, end in spans):
            raise ValueError(f"The marks on a row must be runs of its {size} units.")
        if edit.for_all and spans and (field == "erased" or (field in KINDS and self.first > 0)):
            raise ValueError("Only the marks of a training row can be applied to all rows.")
        units = covered(spans, size)
        if edit.for_all:
            return [*self.view.marks_for_all(row, units), *names]
        return self.view.cleared(row, units) if field == "cleared" else self.view.marks(row, units)

    def _suspects_without(self, names: Marks) -> Iterator[Entry]:
        """One word or column may be taken out of an accepted suspect."""
        for entries in self.marking.feedback.accepted.values():
            head = entries[ALL]
            kept = [mark for mark in head.masks if not (isinstance(mark, str) and mark in names)]
            if kept != head.masks:
                yield head.model_copy(update={"masks": kept, "answer": "marked" if kept else None})
