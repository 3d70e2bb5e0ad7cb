"""The suspects of a workspace's models, and a person's answers to them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from ..data.lazy import SparseMasks
from ..data.with_masks import take
from ..discovery import Suspect
from ..discovery.scanning import Scan, Tell
from ..experiments.data import marked
from ..interaction import Marking
from ..interaction.feedback_file import ALL, Answer, Entry
from ..interaction.row_formats import runs
from .workspace import Workspace

_MOST_STORED_SIDE = 96  # a scan finds nothing finer, and each row's mask is a line of the feedback file


class Inquiry:
    """The rows are searched once. Answers do not change the order of the suspects, so a number keeps its meaning."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.feedback = workspace, workspace.data.feedback
        self.by_model: dict[int, list[Suspect]] = {}
        self.search: Scan | None = None

    def scan(self, tell: Tell) -> list[Suspect]:
        """The current model's suspects. Any that show only beside the feedback's marks come last."""
        workspace = self.workspace
        number, net = workspace.revisions.index.current, workspace.models.get()
        self.search = self.search or self._search(net, workspace.train.masks, tell)
        suspects = {suspect.key: suspect for suspect in self.search.suspects(net, tell)}
        suspects |= {suspect.key: suspect for suspect in self._beside_the_marks(net, [*suspects.values()], tell)}
        self.by_model[number] = [*suspects.values()]
        return self.by_model[number]

    def answer(self, suspect: Suspect, answer: Answer) -> None:
        """With "marked", its marks go to all rows, the test rows too. Any other answer takes them back."""
        entries: list[Entry] = []
        if answer == "marked":
            suspect.require_masks()
            for marking in (self.workspace.test_marking, self.workspace.marking):
                entries += entries_of(suspect, marking, range(len(marking.keys)))
        self.record(suspect.key, answer, entries)

    def record(self, key: str, answer: Answer, entries: Sequence[Entry] = ()) -> None:
        latest = {entry.row: entry for entry in entries}
        head = latest.pop(ALL, Entry(row=ALL, shape=self.workspace.marking.row_format.shape))
        lines = [*latest.values(), head.model_copy(update={"answer": answer})]
        with self.feedback.editing():
            self.feedback.put(*(entry.model_copy(update={"suspect": key}) for entry in lines))

    def as_html(self, suspects: Sequence[Suspect]) -> str:
        return "" if self.search is None else self.search.as_html(suspects)

    def _beside_the_marks(self, net: Any, known: list[Suspect], tell: Tell) -> list[Suspect]:
        """The proxies of marked columns, or a further thing that roams, of which one search finds one."""
        train, answers = self.workspace.train, self.feedback.answers
        has_open_thing = any(one.candidate.roams and answers.get(one.key) != "marked" for one in known)
        if not self.feedback or train.modality.kind == "text" or has_open_thing:
            return []
        search = self._search(net, marked(train, self.workspace.marking).masks, tell)
        things = [candidate for candidate in search.candidates if candidate.roams]
        taken = {*answers, *(suspect.key for suspect in known)}
        names = (f"a further small thing, in any place ({number})" for number in itertools.count(1))
        name = next(name for name in names if name not in taken or answers.get(name) == "fine")
        search.candidates = [
            *(candidate for candidate in search.candidates if candidate.stands_for),
            *(replace(candidate, name=name) for candidate in things[:1]),
        ]
        return [*search.suspects(net, tell)]

    def _search(self, net: Any, masks: Any, tell: Tell) -> Scan:
        train = self.workspace.train
        return Scan(net, train.X, train.y, masks, self.workspace.seed, order=train.order, cells=train.cells, tell=tell)


def entries_of(suspect: Suspect, marking: Marking, rows: Sequence[int]) -> Iterator[Entry]:
    """A suspect's marks on some rows: one entry for all of them, or if they differ, one for each."""
    row_format = marking.row_format
    masks = suspect.masks_for(take(marking.X, np.array(rows)))
    if isinstance(masks, SparseMasks) and masks.has_own.any():
        for place, row in enumerate(rows):
            flags = _reduced(masks[place].any(0))
            yield Entry(
                row=marking.keys[row], shape=(1, *flags.shape), window=row_format.window(row), masks=runs(flags)
            )
    elif masks is not None:
        marks = row_format.marks(masks if suspect.kind == "words" else masks[0], None)
        yield Entry(row=ALL, shape=row_format.shape, window=row_format.window(None), masks=marks)


def _reduced(flags: np.ndarray) -> np.ndarray:
    image = Image.fromarray(flags.astype(np.float32))
    return np.asarray(image.reduce(-(-min(flags.shape) // _MOST_STORED_SIDE))) >= 0.5
