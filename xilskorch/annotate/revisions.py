"""The folder of the page's models, from which a restarted server goes on."""

from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from .._utils.writing import set_aside, write_whole
from ..estimators.classifier import XILClassifier

_INDEX = "revisions.json"


class Revision(BaseModel):
    """A model, the one that it was revised from, and the scores of both."""

    parent: int | None = None
    annotations: int = 0
    measured_on: str = ""
    before: dict[str, float] = {}
    after: dict[str, float] = {}
    verdict: str = "unproven"
    summary: str = "Unproven: no verdict was recorded for this model."


class Index(BaseModel):
    version: Literal[1] = 1
    settings: dict[str, Any]  # what the models depend on
    classes: list[str] = []
    test_keys: list[str] | None = None  # the rows that none of them has seen
    revisions: list[Revision] = []
    current: int = 0


class Revisions:
    """One server at a time may use a folder."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.folder, self.index = folder, Index(settings=settings)
        folder.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(folder / "lock", thread_local=False)
        try:
            self.lock.acquire(timeout=0)
            stored = Index.model_validate_json((folder / _INDEX).read_bytes())
        except Timeout:
            raise ValueError(f"Another xilskorch annotate is using {folder}. End it, or open its page.") from None
        except ValidationError:
            raise ValueError(
                f"{folder / _INDEX} is damaged, or from a later xilskorch. Choose another --out."
            ) from None
        except FileNotFoundError:
            return
        self.index = stored if stored.settings == settings else self.index

    def path(self, number: int) -> Path:
        return self.folder / f"revision-{number}.safetensors"

    def forget(self) -> None:
        self.index = Index(settings=self.index.settings)

    def add(self, net: XILClassifier, revision: Revision) -> None:
        """Save a model and make it the current one. Before the first, those of other settings are moved away."""
        number = len(self.index.revisions)
        if not number:
            set_aside(self.folder, [_INDEX, *(path.name for path in self.folder.glob("revision-*.safetensors"))])
        net.save(self.path(number))
        self._write(revisions=[*self.index.revisions, revision], current=number)

    def return_to(self, number: int) -> None:
        self._write(current=number)

    def _write(self, **changes: Any) -> None:
        index = self.index.model_copy(update=changes)
        write_whole(self.folder / _INDEX, index.model_dump_json(indent=1).encode())
        self.index = index
