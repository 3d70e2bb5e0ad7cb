"""`xilskorch scan`: the suspects of a spec's current model, in the terminal and on one page."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

from .._utils.writing import write_whole
from ..discovery import Suspect
from ..discovery.pictures import LEGEND
from ..discovery.scanning import progress_line
from ..discovery.suspects import NOTHING
from ..experiments.spec import Spec
from ..plot.pages import HEAD
from .inquiry import Inquiry
from .workspace import Workspace

PAGE = "scan.html"
_ANSWERS = {"marked": "must not matter", "fine": "fine", None: ""}


class ScanCommand:
    """It shares its models with `annotate`, and trains a first one if there is none for the spec as it is."""

    def __init__(self, spec: Spec, path: Path, folder: Path) -> None:
        self.folder, self.workspace = folder, Workspace.open(spec, path, folder / "revisions")
        self.notes = [*self.workspace.changes, *self.workspace.strays()]
        self.suspects: list[Suspect] = []
        try:
            self._scan()
        finally:
            self.workspace.revisions.lock.release()

    def accept(self, numbers: Sequence[int]) -> list[Suspect]:
        """All of them are written to the feedback file, or none."""
        if not self.workspace.spec.feedback:
            raise ValueError("feedback: --accept needs a file to write to. Give its path, or leave this key out.")
        for number in numbers:
            if not 1 <= number <= len(self.suspects):
                raise ValueError(f"There is no suspect {number}. The scan has found {len(self.suspects)}.")
            self.suspects[number - 1].require_masks()
        accepted = [self.suspects[number - 1] for number in dict.fromkeys(numbers)]
        for suspect in accepted:
            self.inquiry.answer(suspect, "marked")
        with progress_line() as tell:  # more may show beside these marks
            self.suspects = self.inquiry.scan(tell)
        return accepted

    def for_terminal(self) -> Group:
        if not self.suspects:
            return Group(NOTHING)
        table, answers = Table(box=box.SIMPLE_HEAD), self.inquiry.feedback.answers
        for title in ("", "suspect", "kind", "association", "effect", *(["answer"] if answers else [])):
            table.add_column(title, justify="right" if title in ("association", "effect") else "left", overflow="fold")
        for number, suspect in enumerate(self.suspects, 1):
            figures = f"{suspect.association:.2f}", f"{suspect.effect:.2f}"
            cells = str(number), suspect.name, suspect.kind, *figures, _ANSWERS[answers.get(suspect.key)]
            table.add_row(*map(Text, cells[: len(table.columns)]))
        return Group(table, Text(LEGEND))

    def write_page(self) -> Path:
        title = escape(f"Suspects of {self.workspace.path.stem}, model {self.workspace.revisions.index.current}")
        body = self.inquiry.as_html(self.suspects)
        write_whole(self.folder / PAGE, f"{HEAD}<title>{title}</title><h1>{title}</h1>{body}</html>".encode())
        return self.folder / PAGE

    def _scan(self) -> None:
        if self.workspace.changes:
            self.notes.append("So a new model is trained. The earlier ones are set aside, and return with their spec.")
            self.workspace = self.workspace.reopened(anew=True)
        if not self.workspace.has_model:
            form = "Training a model to scan {bar} {elapsed}"
            with tqdm(total=1.001, bar_format=form, leave=False, disable=None) as bar:
                self.workspace.train_first(bar.update)
        self.inquiry = Inquiry(self.workspace)
        with progress_line() as tell:
            self.suspects = self.inquiry.scan(tell)
