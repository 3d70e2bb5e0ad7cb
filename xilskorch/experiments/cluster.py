"""Running jobs on a Dask cluster, whose workers may share no disk with this machine."""

import io
import os
import shutil
import sys
import tempfile
import threading
import uuid
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed import Client, WorkerPlugin, as_completed, get_worker

from .inputs import Inputs, library
from .outcome import Failure, Files
from .processes import Outcomes
from .runner import Experiment
from .spec import Job

MOST_BYTES = 2 * 10**9
_ONE_JOB = threading.Lock()  # jobs set the process's threads, seeds and import path


def connect(address: str) -> Client:
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"--scheduler: Nothing answers at {address} ({error}). Start it with: dask scheduler"
        ) from None


class SpecCopy(WorkerPlugin):
    """A spec and its files. The scheduler hands it to each worker, also to one that joins later."""

    def __init__(self, inputs: Inputs) -> None:
        spec, files = inputs.spec.model_copy(deep=True), {*inputs.files}
        for name, run in spec.runs.items():
            bundled = [path for path in inputs.bundled_files(name) if path.exists()]
            if bundled:
                files.update(bundled)
                run.data["data_home"] = str(bundled[0].parents[1])
        size = sum(path.stat().st_size for path in files)
        if size > MOST_BYTES:
            raise ValueError(
                f"--scheduler: The spec's files have {size / 1e9:.1f} GB, and at most {MOST_BYTES / 1e9:g} GB are sent "
                "to a cluster. Scale the photos down, or use --jobs."
            )
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path in sorted(files):
                archive.writestr(zipfile.ZipInfo(_inside(path)), path.read_bytes())
        self.spec, self.archive, self.folder, self.library = spec, buffer.getvalue(), inputs.folder, library()

    def setup(self, worker: Any) -> None:
        self.root, self.experiment = Path(tempfile.mkdtemp(dir=worker.local_directory)), None
        zipfile.ZipFile(io.BytesIO(self.archive)).extractall(self.root)
        self.archive = b""

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(self.root, ignore_errors=True)


def on_cluster(client: Client, copy: SpecCopy, jobs: list[Job]) -> Outcomes:
    """Dask gives the job of a worker that dies to another."""
    name = f"xilskorch-{uuid.uuid4().hex}"
    try:
        client.register_plugin(copy, name)
        futures = {
            client.submit(_attempt, name, job, priority=-place, pure=False): job for place, job in enumerate(jobs)
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = Failure(f"The cluster could not run it: {type(error).__name__}: {error}")
            future.release()
            yield futures[future], outcome
    finally:
        with suppress(Exception):  # the scheduler may be gone
            client.unregister_worker_plugin(name)
        client.close()


def _attempt(name: str, job: Job) -> Files | Failure:
    worker = get_worker()
    copy: Any = worker.plugins[name]
    if copy.library != library():
        return Failure(f"The worker has xilskorch {library()}, not {copy.library}. Install the same on all machines.")
    with _ONE_JOB, warnings.catch_warnings(action="ignore", category=UserWarning):
        _forget_modules(Path(worker.local_directory), keep=copy.root)
        if copy.experiment is None:
            spec = copy.spec.with_paths(
                lambda path: str(copy.root / _inside(Path(path))) if Path(path).is_absolute() else path
            )
            copy.experiment = Experiment(spec, copy.root / _inside(copy.folder))
        return copy.experiment.attempt(job, worker.state.nthreads, lambda *progress: None)


def _forget_modules(within: Path, keep: Path) -> None:
    """A worker outlives a spec, whose `mine.py` must not serve the next."""
    for name, module in [*sys.modules.items()]:
        attributes = getattr(module, "__dict__", {})
        place = str(attributes.get("__file__") or "")
        if place.startswith(str(within)) and not place.startswith(str(keep)):
            del sys.modules[name]


def _inside(path: Path) -> str:
    """An absolute path as one below the worker's copy."""
    return Path(*Path(os.path.abspath(path)).parts[1:]).as_posix()
