"""Running jobs on this machine, in this process or in several."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, cast

from tqdm import tqdm

from .outcome import Failure, Files
from .runner import Experiment
from .spec import Job, Spec

# Told what a job is doing, and what share of it has just completed.
Watcher = Callable[[Job, str, float], None]
Outcomes = Generator[tuple[Job, Files | Failure], None, None]
_ATTEMPTS = 2


def one_by_one(experiment: Experiment, jobs: list[Job], cores: int, watch: Watcher) -> Outcomes:
    for job in jobs:
        yield job, experiment.attempt(job, cores, partial(watch, job))


def in_processes(experiment: Experiment, jobs: list[Job], n_processes: int, cores: int, watch: Watcher) -> Outcomes:
    """Each process has `cores`. One that dies is replaced, and its job is tried once more."""
    waiting, deaths = deque(jobs), Counter[Job]()
    processes: dict[Any, Any] = {}  # by the connection to each
    busy: dict[Any, Job] = {}

    def hand_out(connection: Any = None) -> None:
        if connection is None:
            connection, theirs = multiprocessing.Pipe()
            arguments = theirs, experiment.spec, experiment.folder, cores
            processes[connection] = multiprocessing.get_context("spawn").Process(target=_work, args=arguments)
            processes[connection].start()
            theirs.close()
        busy[connection] = waiting.popleft()
        with suppress(OSError):  # its death shows when it is read
            connection.send(busy[connection])

    try:
        while waiting or busy:
            while waiting and len(busy) < n_processes:
                hand_out()
            for connection in cast(list[Connection], wait(busy)):
                try:
                    message = connection.recv()
                except (EOFError, OSError):
                    deaths[job := busy.pop(connection)] += 1
                    if deaths[job] < _ATTEMPTS:
                        waiting.appendleft(job)
                    else:
                        yield job, Failure("Its process died twice, perhaps for lack of memory. Try fewer --jobs.")
                    continue
                if isinstance(message, tuple):
                    watch(busy[connection], *message)
                    continue
                job = busy.pop(connection)
                if waiting:
                    hand_out(connection)
                yield job, message
    finally:
        for process in processes.values():
            process.kill()
            process.join()


def _work(connection: Connection, spec: Spec, folder: Path, cores: int) -> None:
    """The parent handles Ctrl-C and has shown the notes on the data. If it is killed, this process ends too."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore", UserWarning)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
    parent: Any = multiprocessing.parent_process()
    threading.Thread(target=lambda: (parent.join(), os._exit(1)), daemon=True).start()
    experiment = Experiment(spec, folder)
    with suppress(EOFError, BrokenPipeError):
        while job := connection.recv():
            connection.send(experiment.attempt(job, cores, lambda *progress: connection.send(progress)))
