"""The suspects as the page shows them, and the person's answers."""

from typing import Any

from ..discovery import Suspect
from ..discovery.sample import TooFewRows
from ..discovery.scanning import Tell
from ..interaction.feedback_file import ALL, Answer
from ..interaction.row_formats import runs
from ..workspace import Inquiry, Workspace
from ..workspace.inquiry import entries_of
from .mark_editor import MarkEditor
from .worker import Length, Worker

_EXAMPLES = {"images": 6, "texts": 4, "table": 6}


class SuspectCards:
    def __init__(self, workspace: Workspace, worker: Worker, editor: MarkEditor) -> None:
        self.workspace, self.worker, self.editor = workspace, worker, editor
        self.inquiry, self.n_scans, self.refusal = Inquiry(workspace), 0, ""
        self.by_model: dict[int, list[dict[str, Any]]] = {}

    def scan(self, tell: Tell) -> None:
        number = self.workspace.revisions.index.current
        try:
            self.by_model[number] = [*map(self._card, self.inquiry.scan(tell))]
        except TooFewRows as error:
            self.by_model[number], self.refusal = [], str(error)
        self.n_scans += 1

    def current(self) -> list[dict[str, Any]] | None:
        """None if the current model is not scanned. Each card has its effect on the model before, if that is known."""
        index = self.workspace.revisions.index
        if index.current not in self.by_model:
            return None
        parent = index.revisions[index.current].parent
        before = {} if parent is None else {card["key"]: card["effect"] for card in self.by_model.get(parent, ())}
        return [card | {"effect_before": before.get(card["key"])} for card in self.by_model[index.current]]

    def answer(self, key: str, answer: Answer) -> None:
        known = {suspect.key: suspect for suspects in self.inquiry.by_model.values() for suspect in suspects}
        if key in known:
            self.worker.submit(lambda: self.inquiry.answer(known[key], answer), Length.SPREADING).result()
        elif answer is None and key in self.inquiry.feedback.answers:  # an earlier scan found it
            self.inquiry.record(key, None)
        else:
            raise ValueError(f"There is no suspect {key!r}. Reload the page.")

    def _card(self, suspect: Suspect) -> dict[str, Any]:
        marking, view = self.editor.marking, self.editor.view
        rows = suspect.rows[: _EXAMPLES[view.kind]].tolist()
        entries = {entry.row: entry for entry in entries_of(suspect, marking, rows)}

        def marks(row: int) -> Any:
            entry = entries.get(marking.keys[row], entries.get(ALL))
            return [] if entry is None else runs(view.marked(row, marking.flags(entry, row)["masks"]))

        facts = {name: getattr(suspect, name) for name in ("key", "name", "kind", "association", "effect")}
        return facts | {"examples": [{"row": row, "masks": marks(row)} for row in rows]}
