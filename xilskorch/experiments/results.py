"""The folder of a spec's results. Each finished job is kept under its key, and the rest is made from those."""

import io
import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock, Timeout

from .._utils.writing import as_csv, set_aside, write_whole
from ..plot import Page, Panel, compare_runs
from ..storage import is_saved_model
from .inputs import sha256
from .outcome import MODEL, Failure, Files, headline, is_whole, read_picture, read_record
from .spec import Job, Spec
from .verdicts import verdicts

INDEX, SCORES, SPEC = "index.json", "results.csv", "spec.yaml"
REPORTS = "report.html", "tables.md", "tables.tex"
_PICTURES = "explanations.png", "explanations.html"
_MOST_PICTURES = 12
_REFRESH = 2  # seconds between two writes of the scores, at least


def finished(folder: Path, keys: dict[Job, str]) -> set[Job]:
    return {job for job, key in keys.items() if is_whole(folder / "jobs" / key)}


class Results:
    """One command at a time may use a folder. Leaving the block writes the scores so far."""

    def __init__(self, folder: Path, spec: Spec, keys: dict[Job, str]) -> None:
        spec.refuse_weights_in(folder / "models")
        self.folder, self.spec, self.keys, self.failures = folder, spec, keys, dict[Job, Failure]()
        self.sharing: dict[str, list[Job]] = {}  # runs with the same settings share their jobs
        for job, key in keys.items():
            self.sharing.setdefault(key, []).append(job)
        for name in ("jobs", "models"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(folder / "jobs" / "lock")
        try:
            self.lock.acquire(timeout=0)
        except Timeout:
            raise ValueError(
                f"Another xilskorch run is using {folder}. Wait for it, or choose another --out."
            ) from None
        resolved = yaml.safe_dump(
            spec.resolved(), sort_keys=False, default_flow_style=None, allow_unicode=True
        ).encode()
        models = [f"models/{path.name}" for path in folder.glob("models/*-[0-9]*.safetensors")]
        is_resumed = self._is_resumed(resolved)
        self.earlier = None if is_resumed else set_aside(folder, [INDEX, SCORES, SPEC, *_PICTURES, *REPORTS, *models])
        write_whole(folder / SPEC, resolved)
        self.scores: dict[Job, dict[str, Any]] = {}
        for job in finished(folder, keys):
            self._note(job)
        self._judge()
        self._write()

    def __enter__(self) -> Results:
        return self

    def __exit__(self, *error: object) -> None:
        self._judge()
        self._write()
        self.lock.release()

    @property
    def pending(self) -> list[Job]:
        return [first for first, *_ in self.sharing.values() if first not in self.scores]

    @property
    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame([self.scores[job] for job in self.keys if job in self.scores])
        last = [name for name in ("verdict", "summary", "fit_seconds") if name in frame]
        return frame[[*frame.columns.drop(last), *last]]

    def add(self, job: Job, outcome: Files | Failure) -> None:
        """A job's folder appears whole or not at all."""
        key = self.keys[job]
        if isinstance(outcome, Failure):
            self.failures |= dict.fromkeys(self.sharing[key], outcome)
            return
        partial = self.folder / "jobs" / f"{key}.part"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        for name, contents in outcome.items():
            write_whole(partial / name, contents)
        whole = partial.with_suffix("")
        shutil.rmtree(whole, ignore_errors=True)  # a damaged one
        partial.rename(whole)
        for sharer in self.sharing[key]:
            self._note(sharer)
        if time.monotonic() > self.written + _REFRESH:
            self._write()

    def draw(self) -> list[str]:
        """The pictures of the first runs. It returns the names of all files."""
        jobs = [(job, self.keys[job], headline(self.scores[job])) for job in self.keys if job in self.scores]
        titled = [*pictures(self.folder, jobs, _MOST_PICTURES)]
        panels = [(title, picture) for title, picture in titled if isinstance(picture, Panel)]
        if panels:
            buffer = io.BytesIO()
            compare_runs(panels).savefig(buffer, format="png", dpi=110)
            write_whole(self.folder / _PICTURES[0], buffer.getvalue())
        pages = [(title, picture) for title, picture in titled if isinstance(picture, Page)]
        if pages:
            Page.of(pages).save(self.folder / _PICTURES[1])
        return [name for name in (SCORES, SPEC, *_PICTURES, "models") if (self.folder / name).exists()]

    def _is_resumed(self, resolved: bytes) -> bool:
        """Whether the files are those of this very spec and data, and as they were written."""
        try:
            index, spec = json.loads((self.folder / INDEX).read_bytes()), (self.folder / SPEC).read_bytes()
            is_intact = (
                not (self.folder / SCORES).exists() or sha256((self.folder / SCORES).read_bytes()) == index["scores"]
            )
            return is_intact and spec == resolved and [job["key"] for job in index["jobs"]] == [*self.keys.values()]
        except OSError, ValueError, KeyError:
            return False

    def _note(self, job: Job) -> None:
        folder = self.folder / "jobs" / self.keys[job]
        self.scores[job] = job._asdict() | read_record(folder)["scores"]
        name = re.sub(r"[^\w+=.-]|^\.", lambda odd: f"%{ord(odd[0]):02X}", job.run)
        name = name if len(name.encode()) < 200 else f"{name[:40]}-{sha256(name.encode())[:12]}"
        model = self.folder / "models" / f"{name}-{job.seed}.safetensors"
        if (folder / MODEL).exists() and not is_saved_model(model):
            model.unlink(missing_ok=True)
            try:
                os.link(folder / MODEL, model)
            except OSError:  # some file systems have no links
                write_whole(model, (folder / MODEL).read_bytes())

    def _judge(self) -> None:
        for job, verdict in verdicts(self.folder / "jobs", self.keys, self.scores, self.spec).items():
            self.scores[job] |= verdict

    def _write(self) -> None:
        scores = as_csv(self.frame).encode() if self.scores else b""
        if scores:
            write_whole(self.folder / SCORES, scores)
        jobs = [
            job._asdict() | {"key": key} | ({"failure": vars(self.failures[job])} if job in self.failures else {})
            for job, key in self.keys.items()
        ]
        write_whole(self.folder / INDEX, json.dumps({"version": 1, "scores": sha256(scores), "jobs": jobs}).encode())
        self.written = time.monotonic()


def pictures(folder: Path, jobs: list[tuple[Job, str, str]], most: int) -> Iterator[tuple[str, Panel | Page]]:
    """For the first of each run's finished jobs, which come with their key and test score, a title and a picture."""
    firsts: dict[str, tuple[int, str, str]] = {}
    for job, key, score in jobs:
        firsts.setdefault(job.run, (job.seed, key, score))
    for run, (seed, key, score) in [*firsts.items()][:most]:
        picture = read_picture(folder / "jobs" / key)
        if picture:
            yield f"{run}, seed {seed}: {score} on the test set", picture
