"""The marks that a revision would spread to a row, for the page to show."""

from typing import Any

import numpy as np

from ..data.masks import KINDS
from ..data.modality import Modality
from ..data.reading import as_rows
from ..interaction import FeedbackLoop, Marking
from ..interaction.feedback_file import Entry
from ..interaction.row_formats import runs
from ..refills.spreading import Spreader, spreader_for
from ..training.terms import is_auto

_NOT_SPREAD = "An accepted suspect has marked each row by itself. Your marks correct single rows, and do not spread."


class Suggestions:
    """It learns anew when the marks have changed. Nothing that it suggests is written anywhere."""

    def __init__(self, loop: FeedbackLoop, modality: Modality) -> None:
        self.loop, self.modality = loop, modality
        self.spread = loop.net.spread if is_auto(loop.net.feedback_batch_size) else False
        self.spreaders: dict[str, Spreader] = {}
        self.entries: list[Entry] | None = None  # the feedback that they learned from
        self.blank: set[int] = set()

    def for_row(self, marking: Marking, row: int) -> dict[str, Any]:
        """Runs of a row's pixels for each kind of mask, and a note on how the marks spread."""
        if self.loop.marking.with_suspects:
            return {"masks": [], "reward_masks": [], "note": _NOT_SPREAD, "spreads": False}
        self._catch_up()
        found = {} if marking.keys[row] in marking.feedback.blank else self._found(marking.X, row)
        marks = {kind: runs(found[kind]) if kind in found else [] for kind in KINDS}
        note = " ".join(str(spreader.report) for spreader in self.spreaders.values())
        return marks | {"note": note, "spreads": bool(self.spreaders)}

    def _catch_up(self) -> None:
        """A row that was left unmarked teaches little if nothing was suggested in it, so that alone is no reason."""
        marking = self.loop.marking
        entries = [*marking.entries_over(None), *map(marking.entry, marking.annotated)]
        blank = {*marking.left_unmarked}
        if entries != self.entries or any(
            found.any() for row in blank - self.blank for found in self._found(marking.X, row).values()
        ):
            rows = as_rows(self.loop.data)
            spreaders = {kind: spreader_for(rows, kind, self.spread, self.modality) for kind in KINDS}
            self.spreaders = {kind: spreader for kind, spreader in spreaders.items() if spreader is not None}
        self.entries, self.blank = entries, blank

    def _found(self, X: Any, row: int) -> dict[str, np.ndarray]:
        x = as_rows(X[row : row + 1]).head().x
        return {
            kind: (spreader.suggest(x) & ~spreader.shared)[0].any(0).numpy()
            for kind, spreader in self.spreaders.items()
            if spreader.report.by == "appearance"
        }
