"""Rows and their marks, in the units of the page. Nothing here needs a model."""

import threading
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from ..data.masks import KINDS
from ..data.split import Split
from ..interaction import Marking
from ..interaction.feedback_file import Marks
from ..interaction.row_formats import Flags, covered, runs
from .views import view_of


class Edit(BaseModel):
    """Runs of a row's units that change. Only these are sent, so two tabs cannot overwrite each other's marks.

    An edit `for_all` rows may also name columns or words.
    """

    model_config = ConfigDict(extra="forbid")

    for_all: bool = False
    masks: Marks = []
    reward_masks: Marks = []
    cleared: Marks = []


class MarkEditor:
    def __init__(self, rows: Split, marking: Marking) -> None:
        self.rows, self.marking, self.view = rows, marking, view_of(rows)
        self.given = marking.given(rows.masks, rows.reward_masks)
        self.turn = threading.Lock()

    def content(self, row: int) -> dict[str, Any]:
        name = f"row {row}" if self.rows.names is None else self.rows.names[row]
        facts = {"number": row, "name": name, "label": str(self.rows.y[row]), "size": self.view.size(row)}
        return facts | self.view.content(row)

    def marks(self, row: int) -> dict[str, Any]:
        """The three layers on a row, and the names that are marked in all rows."""
        marking, shared = self.marking, self.marking.entry(None)
        layers = {
            "given": marking.layered(row, self.given, []),
            "shared": marking.flags(shared, row),
            "own": marking.flags(marking.entry(row), row),
        }
        names = {kind: [mark for mark in getattr(shared, kind) if isinstance(mark, str)] for kind in KINDS}
        return {name: self._runs(row, flags) for name, flags in layers.items()} | {"names": names}

    def edit(self, row: int, edits: Sequence[Edit]) -> None:
        """At most one edit for the row and one for all rows. They are on the disk when this returns."""
        if len({edit.for_all for edit in edits}) != len(edits) or not edits:
            raise ValueError("Send one edit for the row, one for all rows, or one of each.")
        with self.turn:
            entries = []
            for edit in sorted(edits, key=lambda edit: not edit.for_all):  # a mark that moves is never in neither
                changes = {kind: self._marks(row, getattr(edit, kind), edit.for_all) for kind in (*KINDS, "cleared")}
                entries.append(self.marking.edited(None if edit.for_all else row, changes))
            self.marking.feedback.put(*entries)

    def _runs(self, row: int, flags: Flags) -> dict[str, Marks]:
        return {kind: runs(self.view.marked(row, marked)) for kind, marked in flags.items()}

    def _marks(self, row: int, sent: Marks, for_all: bool) -> Marks:
        names, size = [mark for mark in sent if isinstance(mark, str)], self.view.size(row)
        spans = [mark for mark in sent if not isinstance(mark, str)]
        if (names and not for_all) or any(end > size for _, end in spans):
            raise ValueError(f"The marks on a row must be runs of its {size} units.")
        return [*self.view.marks(row, covered(spans, size), for_all), *names]
