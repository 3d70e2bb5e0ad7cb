"""The state of the page, and the long work that it can start."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..experiments.spec import Spec
from ..experiments.spec_file import SpecError
from ..workspace import Workspace
from .background import BackgroundJob
from .desk import Desk
from .worker import Worker

_RESCORED = "The test rows have changed since these models were trained, so they were scored again."


class AnnotationSession:
    """`generation` counts how often the files were read. The numbers of the rows hold for one generation."""

    def __init__(self, spec: Spec, path: Path, folder: Path) -> None:
        if not spec.feedback:
            raise SpecError("feedback: annotate needs a file to write to. Give its path, or leave this key out.")
        self.title, self.worker, self.generation = path.stem, Worker(), 0
        self.job = BackgroundJob(self.worker)
        self.desk = Desk(Workspace.open(spec, path, folder), self.worker)

    @property
    def workspace(self) -> Workspace:
        return self.desk.workspace

    def state(self) -> dict[str, Any]:
        job = self.job.title  # first, so that an ended job comes with its model
        generation, desk = self.generation, self.desk
        workspace, of_feedback = desk.workspace, desk.feedback_state()
        index = workspace.revisions.index
        models = [
            workspace.scores.of(number).model_dump() | {"number": number, "path": str(workspace.revisions.path(number))}
            for number in range(len(index.revisions))
        ]
        return {
            "title": self.title,
            "generation": generation,
            "kind": desk.kind,
            "epochs": workspace.models.fresh.max_epochs,
            "explainers": [*desk.explanations.explainers],
            "task": workspace.train.task,
            "strategies": desk.browser.strategies,
            "labels": desk.browser.labels,
            "job": job,
            "progress": min(self.job.progress, 1),
            "error": self.job.error,
            "changes": workspace.changes,
            "notes": [*of_feedback["strays"], *([_RESCORED] if workspace.scores.have_changed else [])],
            "models": models,
            "model": models[index.current] if models else None,
            "scans": desk.cards.n_scans,
            "scan_refusal": desk.cards.refusal,
        } | of_feedback

    def begin(self) -> None:
        """Models that no longer fit the spec make way for a new one only when the person says so."""
        if self.workspace.has_model:
            self._start("Scoring", lambda: self.workspace.scores.catch_up(self.job.advance))
        elif not self.workspace.changes:
            self._start("Training the first model", self._train_first)

    def revise(self, epochs: int) -> None:
        if self.workspace.has_model:
            self._start("Revising", partial(self.workspace.revise, epochs, self.job.advance))
        else:
            self._start("Training the first model", self._train_first)

    def train_anew(self) -> None:
        self._start("Training the first model", partial(self._reopen, anew=True), self._train_first)

    def read_again(self) -> None:
        def score() -> None:
            self.workspace.scores.catch_up(self.job.advance)

        self._start("Reading the files", self._reopen, score)

    def choose_model(self, number: int) -> None:
        self.workspace.revisions.require(number)
        self._start("Scoring", partial(self.workspace.revisions.choose, number))

    def score_again(self) -> None:
        current = self.workspace.revisions.index.current
        self.workspace.revisions.require(current)
        self._start("Scoring", partial(self.workspace.scores.take_again, current))

    def stop(self) -> None:
        self.job.stop()

    # In the worker

    def _start(self, title: str, *steps: Callable[[], None]) -> None:
        """Each job ends with a scan of the model that is then the current one."""

        def work() -> None:
            for step in steps:
                step()
            if self.workspace.has_model:
                self.job.title, self.job.progress = "Scanning", 0
                self.desk.cards.scan(self._tell)

        self.job.start(title, work)

    def _tell(self, stage: str) -> None:
        self.job.title = f"Scanning {stage}"
        self.job.advance(0)

    def _train_first(self) -> None:
        self.workspace.train_first(self.job.advance)

    def _reopen(self, anew: bool = False) -> None:
        self.desk = Desk(self.workspace.reopened(anew), self.worker)
        self.generation += 1
