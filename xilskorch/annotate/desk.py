"""All that the page does with one reading of the files. The numbers of the test rows follow those for training."""

from typing import Any

from ..workspace import Workspace
from .browsing import Browser
from .explanations import Explanations
from .mark_editor import MarkEditor
from .suggestions import Suggestions
from .suspect_cards import SuspectCards
from .worker import Length, Worker


class NoSuchRow(Exception):
    pass


class Desk:
    def __init__(self, workspace: Workspace, worker: Worker) -> None:
        self.workspace, self.worker = workspace, worker
        self.training = MarkEditor(workspace.train, workspace.marking, first=0)
        self.test = MarkEditor(workspace.test, workspace.test_marking, first=len(workspace.train))
        self.kind = self.training.view.kind
        self.explanations = Explanations(workspace, worker)
        self.browser = Browser(workspace, worker, self.training, self.test)
        self.cards = SuspectCards(workspace, worker, self.training)
        self.suggestions = Suggestions(workspace.loop, workspace.train.modality)
        self._feedback_state: tuple[Any, dict[str, Any]] = None, {}

    def feedback_state(self) -> dict[str, Any]:
        """The page asks several times a second, so this is worked out only when the feedback has changed."""
        feedback, editors = self.workspace.data.feedback, (self.training, self.test)
        feedback.catch_up()
        entries = feedback.entries  # each change replaces them
        if self._feedback_state[0] is not entries:
            state = {
                "marked": [editor.first + row for editor in editors for row in editor.marking.annotated],
                "n_marked": int(self.training.marking.is_marked().sum()),
                "answers": feedback.answers,
                "strays": [*self.workspace.strays()],
            }
            self._feedback_state = entries, state
        return self._feedback_state[1]

    def locate(self, number: int) -> tuple[MarkEditor, int]:
        editor = self.training if number < self.test.first else self.test
        if not 0 <= number - editor.first < len(editor.rows):
            raise NoSuchRow(f"There is no row {number}.")
        return editor, number - editor.first

    def suggest(self, number: int) -> dict[str, Any]:
        editor, row = self.locate(number)
        if self.kind != "images":
            raise ValueError("Marks spread on images only.")
        return self.worker.submit(lambda: self.suggestions.for_row(editor.marking, row), Length.SPREADING).result()
