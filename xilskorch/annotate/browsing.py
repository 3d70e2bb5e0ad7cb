"""Which rows the page lists: those that a strategy picks, or those that match a search."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from ..data.split import Split
from ..interaction.selection import STRATEGIES
from ..workspace import Workspace
from .mark_editor import MarkEditor
from .worker import Length, Worker

_PICKED, _LISTED = 10, 30


class Query(BaseModel):
    """`listed` are the rows that the page has already. A strategy applies to training rows without any filter."""

    model_config = ConfigDict(extra="forbid")

    strategy: str | None = None
    part: Literal["training", "test"] = "training"
    words: str = ""
    label: str | None = None
    only: Literal["wrong", "marked", "by_hand", "unmarked"] | None = None
    listed: list[NonNegativeInt] = []

    @property
    def is_filtered(self) -> bool:
        return bool(self.part == "test" or self.words.strip() or self.label is not None or self.only)


class Browser:
    def __init__(self, workspace: Workspace, worker: Worker, training: MarkEditor, test: MarkEditor) -> None:
        self.workspace, self.worker, self.editors = workspace, worker, {"training": training, "test": test}
        train = workspace.train
        self.labels = _labels_of(train)
        self.strategies = [name for name in STRATEGIES if (name, train.task) != ("uncertainty", "regression")]
        self.wrong: dict[tuple[int, str], np.ndarray] = {}  # by model and part

    def find(self, query: Query) -> dict[str, Any]:
        """The next rows, and how many match in all."""
        editor = self.editors[query.part]
        if query.strategy and not query.is_filtered:
            rows = self.worker.submit(lambda: self._picked(query), Length.SELECTION).result()
            return {"rows": rows, "total": len(editor.rows)}
        order = np.arange(len(editor.rows)) if editor.rows.order is None else np.argsort(editor.rows.order)
        is_match = self._matching(query)[order]
        matches = editor.first + order[is_match]
        return {"rows": matches[~np.isin(matches, query.listed)][:_LISTED].tolist(), "total": len(matches)}

    def _picked(self, query: Query) -> list[int]:
        """Rows that a person has seen come only when no others are left."""
        loop, size = self.workspace.loop, len(self.workspace.train)
        listed = [row for row in dict.fromkeys(query.listed) if row < size]
        seen = [*dict.fromkeys([*loop.marking.left_unmarked, *loop.marking.annotated, *listed])]
        loop.net, loop.seen = self.workspace.models.get(), seen if len(seen) < size else listed
        return loop.select(_PICKED, str(query.strategy)).tolist()

    def _matching(self, query: Query) -> np.ndarray:
        editor, wanted = self.editors[query.part], " ".join(query.words.casefold().split())
        matches = np.ones(len(editor.rows), bool)
        if wanted:
            matches &= np.array([wanted in text for text in editor.view.searchable])
        if query.label is not None:
            matches &= _has_label(editor.rows, query.label)
        if query.only == "wrong":
            matches &= self.worker.submit(lambda: self._is_wrong(query.part), Length.SELECTION).result()
        elif query.only == "by_hand":
            matches &= np.isin(np.arange(len(matches)), editor.marking.annotated)
        elif query.only is not None:
            is_marked = editor.marking.is_marked() | np.isin(np.arange(len(matches)), editor.rows.marked)
            matches &= is_marked == (query.only == "marked")
        return matches

    def _is_wrong(self, part: str) -> np.ndarray:
        key, rows = (self.workspace.revisions.index.current, part), self.editors[part].rows
        if key not in self.wrong:
            self.wrong[key] = _wrong_rows(self.workspace.models.get().predict(rows.X), rows)
        return self.wrong[key]


def _labels_of(rows: Split) -> list[str]:
    if rows.task == "regression":
        return []
    return [*rows.y.columns] if rows.task == "multi_label" else [*map(str, np.unique(rows.y))]


def _has_label(rows: Split, label: str) -> np.ndarray:
    if rows.task == "multi_label" and label in rows.y:
        return rows.y[label].to_numpy(bool)
    return rows.written == label


def _wrong_rows(predictions: np.ndarray, rows: Split) -> np.ndarray:
    """A number counts as wrong if its error is larger than the root mean square of all."""
    said, truth = (np.asarray(values).reshape(len(rows), -1) for values in (predictions, rows.y))
    if rows.task != "regression":
        return np.any(said != truth, axis=1)
    errors = np.square(said - truth)
    return np.any(errors > errors.mean(0), axis=1)
