"""The feedback file: JSON lines that are only ever added, so that a crash cannot damage the earlier ones."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from filelock import FileLock
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    ValidationError,
    field_validator,
)

from ..data.framing import WHOLE, Window

VERSION = 1
ALL = "all"  # the key of the marks for every row
_HEADER = {"format": "xilskorch-feedback", "version": VERSION}

# Names of columns or words, and runs [start, end) of characters or of flattened positions.
Marks = list[tuple[NonNegativeInt, NonNegativeInt] | Annotated[str, StringConstraints(pattern=r"\S")]]
Answer = Literal["marked", "fine"] | None
_Share = Annotated[float, Field(ge=-2, le=3)]  # a window may include a black border


class Entry(BaseModel):
    """All marks on the row whose key is `row`. Runs of positions lie in an array of `shape`.

    That array covers a whole photo, or if the model cuts its photos, the part `window`. What is `erased` is not
    marked in this row, whatever holds for all rows. An entry with a `suspect` holds that suspect's marks, and its entry
    for all rows has a person's `answer`.
    """

    model_config = ConfigDict(extra="forbid")

    row: str
    name: str | None = None
    shape: tuple[PositiveInt, ...] | None = None
    window: tuple[_Share, _Share, _Share, _Share] = WHOLE
    masks: Marks = []
    reward_masks: Marks = []
    erased: Marks = []
    suspect: str | None = None
    answer: Answer = None

    @field_validator("window")
    @classmethod
    def _has_an_area(cls, window: Window) -> Window:
        if min(window[2] - window[0], window[3] - window[1]) < 0.001:
            raise ValueError("It is left, top, right and bottom, and must not be empty")
        return window

    @property
    def has_marks(self) -> bool:
        return bool(self.masks or self.reward_masks)


class FeedbackFile:
    """The marks in a feedback file, which is made with the first of them. Without a path they stay in memory.

    Attributes
    ----------
    entries : dict
        The latest entry for each row that has marks, by its key.
    blank : set
        The keys of the rows whose latest entry has no marks: a person saw them, and left them unmarked.
    answers : dict
        "marked" or "fine", by the name of a suspect.
    accepted : dict
        For each suspect whose answer is "marked", its entries by their key.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = None if path is None else Path(path)
        self.entries: dict[str, Entry] = {}
        self.blank: set[str] = set()
        self.answers: dict[str, Answer] = {}
        self.accepted: dict[str, dict[str, Entry]] = {}
        self._stamp: tuple[int, int] | None = None  # of the file as it was last seen
        self._read_if_changed()

    def __len__(self) -> int:
        return len(self.entries) + len(self.accepted)

    def catch_up(self) -> None:
        """Take in what another program has added to the file."""
        if _stamp_of(self.path) != self._stamp:
            with self.editing():
                pass

    @contextmanager
    def editing(self) -> Iterator[None]:
        """In this block the entries are up to date, and no other thread or program edits them."""
        if self.path is None:
            yield
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            self._read_if_changed()
            yield
            self._stamp = _stamp_of(self.path)

    def put(self, *entries: Entry) -> None:
        """Replace the marks of some rows. They are on the disk when this returns."""
        if self.path:
            lines = [entry.model_dump_json(exclude_defaults=True) for entry in entries]
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b") as file:
                file.write(f"{_start_of_line(file)}{chr(10).join(lines)}\n".encode())
                file.flush()
                os.fsync(file.fileno())
        self._note([*entries])

    def _read_if_changed(self) -> None:
        stamp = _stamp_of(self.path)
        if self.path and stamp and stamp != self._stamp:
            self._note(self._read(_without_torn_line(self.path.read_bytes())))
            self._stamp = stamp

    def _note(self, entries: list[Entry]) -> None:
        """The attributes are replaced, not changed, since another thread may be reading them. `entries` comes last."""
        answers, accepted, waiting = {**self.answers}, {**self.accepted}, defaultdict[str, dict[str, Entry]](dict)
        for entry in entries:
            if entry.suspect is not None:
                waiting[entry.suspect][entry.row] = entry
                if entry.row == ALL:  # it comes last, so marks whose writing was cut short do not count
                    answers[entry.suspect], accepted[entry.suspect] = entry.answer, waiting.pop(entry.suspect)
        self.answers = {name: answer for name, answer in answers.items() if answer}
        self.accepted = {name: own for name, own in accepted.items() if answers[name] == "marked"}

        latest = self.entries | {entry.row: entry for entry in entries if entry.suspect is None}
        marked = {key: entry for key, entry in latest.items() if entry.has_marks or entry.erased}
        self.blank, self.entries = (self.blank | latest.keys()) - marked.keys() - {ALL}, marked

    def _read(self, contents: bytes) -> list[Entry]:
        lines = [(n, line) for n, line in enumerate(contents.split(b"\n"), start=1) if line.strip()]
        header = _json(lines[0][1]) if lines else None
        is_ours = isinstance(header, dict) and header.get("format") == _HEADER["format"]
        if contents and not is_ours:
            raise ValueError(f"{self.path} is not a feedback file: its first line must be {json.dumps(_HEADER)}.")
        if isinstance(header, dict) and header.get("version") != VERSION:
            raise ValueError(
                f"{self.path} has format {header.get('version')}, which needs a later xilskorch. Upgrade it."
            )
        entries = []
        for number, line in lines:
            try:
                found = _json(line)
                entries += [] if found == _HEADER else [Entry.model_validate(found)]
            except ValidationError as error:
                cause = error.errors()[0]
                problem = f"{'.'.join(map(str, cause['loc'][:2]))}: {cause['msg']}" if found else "It is not JSON"
                raise ValueError(f"{self.path}, line {number}: {problem}. Correct or delete this line.") from None
        return entries


def _stamp_of(path: Path | None) -> tuple[int, int] | None:
    found = path.stat() if path and path.exists() else None
    return None if found is None else (found.st_size, found.st_mtime_ns)


def _json(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None


def _without_torn_line(contents: bytes) -> bytes:
    """A write that was cut short leaves the start of an object and no line end. It was never reported as saved."""
    whole, end, last = contents.rpartition(b"\n")
    is_ours = last.startswith(b"{") if whole else json.dumps(_HEADER).encode().startswith(last)
    return whole + end if is_ours and _json(last) is None else contents


def _start_of_line(file: Any) -> str:
    """What must come before a new line: the header, or the end of the last line. A torn line is cut off."""
    header = f"{json.dumps(_HEADER)}\n"
    if file.seek(0, os.SEEK_END) == 0:
        return header
    file.seek(-1, os.SEEK_END)
    if file.read(1) == b"\n":
        return ""
    file.seek(0)
    kept = _without_torn_line(file.read())
    file.truncate(len(kept))
    if not kept:
        return header
    return "" if kept.endswith(b"\n") else "\n"
