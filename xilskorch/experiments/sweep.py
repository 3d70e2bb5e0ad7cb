"""`xilskorch run` and `check`: from a spec to the jobs that are left, and on to their results."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import joblib
import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from .._utils.extras import require
from ..data.split import Split
from .inputs import Inputs
from .outcome import Failure, headline
from .processes import Outcomes, Watcher, in_processes, one_by_one
from .results import Results, finished
from .runner import Experiment
from .spec import Job, Spec

_MOST_DESCRIBED = 4


class Sweep:
    """A spec whose unfinished runs have been checked. Nothing is written until `run`."""

    def __init__(self, spec: Spec, path: Path, folder: Path) -> None:
        self.spec, self.folder = spec, folder
        self.experiment, self.inputs = Experiment(spec, path.parent), Inputs(spec, path.resolve().parent)
        self.keys = {job: self.inputs.key(job) for job in spec.jobs}
        self.done = finished(folder, self.keys)
        self.experiment.check(job for job in self.keys if job not in self.done)
        self.console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

    def distinct_data(self) -> Iterator[tuple[str, Split, Split]]:
        """The first run on each of the spec's sets of data, with its rows."""
        firsts: dict[str, Job] = {}
        for job in self.keys:
            firsts.setdefault(repr(self.spec.settings(job.run).data), job)
        for job in islice(firsts.values(), _MOST_DESCRIBED):
            yield job.run, *self.experiment.data.with_feedback(*job)

    def run(self, n_processes: int, scheduler: str | None) -> Results:
        if scheduler:
            require("cluster", "distributed")
            from .cluster import SpecCopy, connect, on_cluster

            copy, client = SpecCopy(self.inputs), connect(scheduler)
            if not client.nthreads():
                self.console.print(f"Waiting for workers. Start one with: dask worker {scheduler} --nthreads 1")
        columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        with (
            Results(self.folder, self.spec, self.keys) as results,
            Progress(*columns, console=self.console, transient=True) as bar,
        ):
            jobs, shares = results.pending, dict[Job, float]()
            task = bar.add_task("", total=len(jobs))
            if self.done:
                self.console.print(f"{len(self.done)} of {len(self.keys)} jobs are already in {self.folder}")

            def watch(job: Job, stage: str, share: float) -> None:
                shares[job] = shares.get(job, 0) + share
                bar.update(task, advance=share, description=f"{job}: {stage}")

            with closing(
                on_cluster(client, copy, jobs) if scheduler else self._here(jobs, n_processes, watch)
            ) as outcomes:
                for job, outcome in outcomes:
                    results.add(job, outcome)
                    bar.advance(task, 1 - shares.pop(job, 0))
                    score = "failed" if isinstance(outcome, Failure) else headline(results.scores[job])
                    self.console.print(f"{job}: {score}")
        return results

    def _here(self, jobs: list[Job], wanted: int, watch: Watcher) -> Outcomes:
        """No more processes than the cores can hold."""
        cores, threads = joblib.cpu_count(), 1 if self.spec.threads == "all" else self.spec.threads
        room = min(max(cores // threads, 1), len(jobs))
        if wanted > room == cores // threads:
            self.console.print(f"{cores} cores hold {room} of these jobs at a time, not {wanted}.")
        elif wanted == 1 and room > 2:
            self.console.print(f"Small models leave most of {cores} cores idle. --jobs {room} may be faster.")
        n_processes = max(min(wanted, room), 1)
        # Torch's own count leaves out hyper-threads, and follows OMP_NUM_THREADS.
        share = min(cores // n_processes, torch.get_num_threads())
        if n_processes == 1:
            return one_by_one(self.experiment, jobs, share, watch)
        return in_processes(self.experiment, jobs, n_processes, share, watch)
