"""The folder of a spec's models, from which a later command goes on."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from .._utils.writing import set_aside, write_whole
from ..estimators.with_terms import XILEstimator
from .settings import Settings, changed_keys

_INDEX = "revisions.json"


class Revision(BaseModel):
    """A model, the one that it was revised from, and the scores of both."""

    parent: int | None = None
    annotations: int = 0
    test_fingerprint: str = ""
    measured_on: str = ""
    before: dict[str, float] = {}
    after: dict[str, float] = {}
    verdict: str = "unproven"
    summary: str = "Unproven: no verdict was recorded for this model."


class Index(BaseModel):
    version: Literal[1] = 1
    settings: Settings  # what the first model was trained with
    classes: list[str] = []
    test_keys: list[str] | None = None  # the rows that none of the models has seen
    test_names: list[str] = []
    test_labels: list[str] = []
    revisions: list[Revision] = []
    current: int = 0


class Revisions:
    """One command at a time may use a folder. Models that were set aside come back with their settings."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings, self.index = folder, settings, Index(settings=settings)
        folder.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(folder / "lock", thread_local=False)
        try:
            self.lock.acquire(timeout=0)
            self.index = _read(folder)
        except Timeout:
            raise ValueError(
                f"Another xilskorch annotate or scan is using {folder}. End it, or open its page."
            ) from None
        except ValidationError:
            raise ValueError(
                f"{folder / _INDEX} is damaged, or from a later xilskorch. Choose another --out."
            ) from None
        except FileNotFoundError:
            return
        if self.changed_keys:
            self._bring_back()

    @property
    def changed_keys(self) -> list[str]:
        return changed_keys(self.index.settings, self.settings)

    def path(self, number: int) -> Path:
        return self.folder / f"revision-{number}.safetensors"

    def require(self, number: int) -> None:
        if not self.index.revisions:
            raise ValueError("The first model is not trained yet.")
        if not 0 <= number < len(self.index.revisions):
            raise ValueError(f"There is no model {number}.")

    def forget(self) -> None:
        """The files stay until a new first model takes their place."""
        self.index = Index(settings=self.settings)

    def add(self, net: XILEstimator, revision: Revision) -> None:
        """Save a model and make it the current one. Before a first one, any others are set aside."""
        number = len(self.index.revisions)
        if not number:
            set_aside(self.folder, _files_in(self.folder))
        net.save(self.path(number))
        self._write(revisions=[*self.index.revisions, revision], current=number)

    def choose(self, number: int) -> None:
        self._write(current=number)

    def _bring_back(self) -> None:
        for earlier in sorted(self.folder.glob("earlier-*"), key=lambda path: -path.stat().st_mtime):
            try:
                index = _read(earlier)
            except OSError, ValidationError:
                continue
            if not changed_keys(index.settings, self.settings):
                set_aside(self.folder, _files_in(self.folder))
                for name in _files_in(earlier):
                    (earlier / name).rename(self.folder / name)
                with suppress(OSError):  # someone has put other files there
                    earlier.rmdir()
                self.index = index
                return

    def _write(self, **changes: Any) -> None:
        index = self.index.model_copy(update=changes)
        write_whole(self.folder / _INDEX, index.model_dump_json(indent=1).encode())
        self.index = index


def _read(folder: Path) -> Index:
    return Index.model_validate_json((folder / _INDEX).read_bytes())


def _files_in(folder: Path) -> list[str]:
    return [*(path.name for path in folder.glob("revision-*.safetensors")), _INDEX]
