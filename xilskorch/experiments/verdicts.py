"""Each job's verdict, against the plain run on the same data, model and seed."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from .._utils.writing import write_whole
from ..evaluation.proof import judge, measures_of
from .outcome import read_evidence, read_record
from .spec import Job, Spec


def plain_runs(spec: Spec) -> dict[str, str]:
    """For each run with terms, the first run without any that has the same data and model, if there is one."""
    settings = {name: spec.settings(name) for name in spec.runs}
    subjects = {name: repr((run.data, run.model)) for name, run in settings.items()}
    plain = [name for name, run in settings.items() if run.xil == [] and not run.search]
    firsts = {subjects[name]: name for name in reversed(plain)}
    return {name: firsts[subjects[name]] for name in settings if name not in plain and subjects[name] in firsts}


def verdicts(folder: Path, keys: dict[Job, str], done: Collection[Job], spec: Spec) -> dict[Job, dict[str, str]]:
    """`verdict` and `summary` for the finished jobs whose data has marks. `folder` holds the jobs' folders."""
    found, plain = {}, plain_runs(spec)
    for job in done:
        baseline = Job(plain.get(job.run, ""), job.seed)
        verdict = _verdict(folder / keys[job], folder / keys[baseline] if baseline in done else None)
        if verdict:
            found[job] = verdict
    return found


def _verdict(job: Path, baseline: Path | None) -> dict[str, str]:
    """It is kept in the job's folder, so that resuming a large sweep does not judge every job again."""
    kept = job / f"verdict-{baseline.name if baseline else 'alone'}.json"
    with suppress(OSError, ValueError):  # it is not there yet, or is damaged
        return json.loads(kept.read_bytes())
    after, before = read_evidence(job), read_evidence(baseline) if baseline else None
    if after is None:
        return {}
    if before is not None:
        before, after = before.paired_with(after), after.paired_with(before)
    old = None if before is None else measures_of(before)
    word, summary = judge(old, measures_of(after), np.random.default_rng(0), read_record(job)["doubt"])
    verdict = {"verdict": word, "summary": summary}
    write_whole(kept, json.dumps(verdict).encode())
    return verdict
