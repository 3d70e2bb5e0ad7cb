"""Running jobs on this machine, in this process or in several."""

import os
import signal
import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from pathlib import Path
from typing import Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from joblib.externals.loky.backend import get_context
from tqdm import tqdm

from .outcome import Failure, Files
from .runner import Experiment
from .spec import Job, Spec

# Told what a job is doing, and what share of it has just completed.
Watcher = Callable[[Job, str, float], None]
Outcomes = Generator[tuple[Job, Files | Failure]]
_ATTEMPTS = 2
_REFRESH = 0.1  # seconds


def one_by_one(experiment: Experiment, jobs: list[Job], cores: int, watch: Watcher) -> Outcomes:
    for job in jobs:
        yield job, experiment.attempt(job, cores, partial(watch, job))


def in_processes(experiment: Experiment, jobs: list[Job], n_processes: int, cores: int, watch: Watcher) -> Outcomes:
    """Each process has `cores`. One that dies is replaced, and its job is tried once more.

    Each has an executor of its own, since one death breaks a whole executor, and must not cost the others their jobs.
    """
    waiting, deaths, progress = deque(jobs), Counter[Job](), get_context().Queue()
    setup = experiment.spec, experiment.folder, progress, os.getpid()
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future[Files | Failure], tuple[Job, ProcessPoolExecutor]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < n_processes:
                job = waiting.popleft()
                executor = idle.pop() if idle else ProcessPoolExecutor(1, initializer=_set_up, initargs=setup)
                running[executor.submit(_attempt, job, cores)] = job, executor
            done, _ = wait(running, _REFRESH, FIRST_COMPLETED)
            while not progress.empty():
                job, stage, share = progress.get()
                if any(
                    job == running_job for running_job, _ in running.values()
                ):  # a report may arrive after its job's outcome
                    watch(job, stage, share)
            for future in done:
                job, executor = running.pop(future)
                if not isinstance(future.exception(), BrokenProcessPool):
                    idle.append(executor)
                    yield job, future.result()
                    continue
                deaths[job] += 1
                if deaths[job] < _ATTEMPTS:
                    waiting.appendleft(job)
                else:
                    yield job, Failure("Its process died twice, perhaps for lack of memory. Try fewer --jobs.")
    finally:
        for executor in [*idle, *(executor for _, executor in running.values())]:
            executor.shutdown(kill_workers=True)


_worker: dict[str, Any] = {}  # in a worker, what `_set_up` leaves for its jobs


def _set_up(spec: Spec, folder: Path, progress: Any, parent: int) -> None:
    """The parent handles Ctrl-C, and has shown the notes on the data."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore", UserWarning)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    _worker.update(experiment=Experiment(spec, folder), progress=progress)


def _attempt(job: Job, cores: int) -> Files | Failure:
    return _worker["experiment"].attempt(job, cores, lambda stage, share: _worker["progress"].put((job, stage, share)))


def _end_with(parent: int) -> None:
    """A parent that is killed cannot end its workers."""
    while os.getppid() == parent:
        time.sleep(_REFRESH)
    os._exit(1)
