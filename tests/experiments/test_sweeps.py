"""Many jobs: resuming, processes and a cluster."""

import json
import shutil
import signal
import time

import joblib
import pandas as pd
import psutil
import pytest
from distributed import Client
from folders import patients, photos, write_spec
from forking import Program
from networks import quiet
from sklearn.model_selection import GridSearchCV
from typer.testing import CliRunner

from xilskorch import WithMasks, wr_scorer
from xilskorch.cli import app
from xilskorch.experiments.inputs import Inputs
from xilskorch.experiments.spec import Spec
from xilskorch.models import MLP

# The fit that finds a file named in SWEEP_GATE takes it away, says which process it is, and waits to be killed.
OWN = """
import os, pathlib, time
import xilskorch
from sweep_parts.scale import FACTOR

class Mine(xilskorch.Method):
    default_lam = 1.0

    def __call__(self, probe, masks):
        gate = pathlib.Path(os.environ.get("SWEEP_GATE", "none"))
        if probe.create_graph and gate.exists():
            gate.write_text(str(os.getpid()))
            gate.rename(gate.with_name("waiting"))
            time.sleep(100)
        return FACTOR * (masks * probe.gradient(probe.logit(probe.target))).square().flatten(1).sum(1)

class Slope(xilskorch.Explainer):
    def __call__(self, probe, target):
        return probe.gradient(probe.logit(target))
"""
RUNS = {
    "plain": {"xil": []},
    "sets": {"combinations": {"of": ["rrr", ["ce", 1]]}},
    "digits": {
        "data": {"name": "decoy_digits"},
        "model": {"name": "conv_net"},
        "train": {"batch_size": 256},
        "seeds": [0],
    },
    "photos": {"data": {"images": "photos/*/*.png"}, "seeds": [0]},
    "own": {"xil": [{"class": "sweep_own.Mine"}], "seeds": [0]},
}
DATA = {"table": "t.csv", "label": "diagnosis", "groups": "patient", "irrelevant": "hospital"}


def project(folder):
    (folder / "sweep_parts").mkdir(parents=True)
    (folder / "sweep_own.py").write_text(OWN)
    (folder / "sweep_parts/scale.py").write_text("FACTOR = 2")
    patients(80).to_csv(folder / "t.csv", index=False)
    photos(folder)
    options = {
        "train": {"max_epochs": 1},
        "evaluate": {"rows": 20, "wr": [{"class": "sweep_own.Slope"}]},
        "seeds": [0, 1],
    }
    spec = write_spec(folder, DATA, **options)
    spec.write_text(spec.read_text() + f"runs: {json.dumps(RUNS)}")
    return spec


def run(spec, *options, status=0):
    result = CliRunner().invoke(app, ["run", str(spec), "--out", str(spec.parent / "out"), *options])
    assert result.exit_code == status, result.output or result.exception
    return result.output


def scores(spec):
    return pd.read_csv(spec.parent / "out/results.csv").drop(columns="fit_seconds")


def started(*command, cwd=".", environment=None):
    return Program("-m", *command, cwd=cwd, environment=environment)


def eventually(holds):
    deadline = time.monotonic() + 120
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def waiting(folder):
    """The process that is held up in the job `own`."""
    eventually((folder / "waiting").exists)
    process = psutil.Process(int((folder / "waiting").read_text()))
    (folder / "waiting").unlink()
    return process


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run(spec := project(tmp_path_factory.mktemp("unbroken")))
    return spec


def test_runs_are_expanded_and_jobs_are_recorded(unbroken):
    names = ["plain", "sets/rrr", "sets/ce", "sets/rrr+ce"]
    assert scores(unbroken)[["run", "seed"]].to_numpy().tolist() == [
        *([name, 0] for name in (*names, "digits", "photos", "own")),
        *([name, 1] for name in names),
    ]
    key = json.loads((unbroken.parent / "out/index.json").read_text())["jobs"][-1]["key"]
    record = json.loads((unbroken.parent / "out/jobs" / key / "record.json").read_text())
    assert (record["seed"], record["threads"], record["versions"]["torch"][:2]) == (1, 1, "2.")
    result = CliRunner().invoke(
        app, ["check", str(unbroken), "--out", str(unbroken.parent / "out"), "--set", "seeds=[0,1,2]"]
    )
    assert "7 runs, 15 jobs, of which 11 are finished" in result.output


def test_a_key_changes_with_what_its_job_depends_on_and_nothing_else(tmp_path):
    def keys(folder, *overrides):
        inputs = Inputs(spec := Spec.read(folder / "spec.yaml", overrides), folder)
        return {job.run: inputs.key(job) for job in spec.jobs if job.seed == 0}

    project(folder := tmp_path / "here")
    before, fixed = keys(folder, "evaluate.wr=[saliency]"), "evaluate.wr=[saliency]"

    def changed(*overrides):
        nonlocal before
        now = keys(folder, fixed, *overrides)
        found, before = [run for run in before if now[run] != before[run]], keys(folder, fixed)
        return found

    folder = folder.rename(tmp_path / "there")
    assert changed("notes=[new]", "seeds=[5, 0]", "runs.plain.published={test_accuracy: 0.5}") == []
    assert changed("threads=null") == changed("threads=all")
    assert changed("runs.plain.train.lr=0.1") == ["plain"]
    assert changed("threads=2") == changed("evaluate.rows=5") == [*before]
    (folder / "sweep_parts/scale.py").write_text("FACTOR = 3")
    assert changed() == ["own"]
    (folder / "photos/cat/00.png").rename(folder / "photos/dog/00.png")
    assert changed() == ["photos"]
    patients(81).to_csv(folder / "t.csv", index=False)
    assert changed() == ["plain", "sets/rrr", "sets/ce", "sets/rrr+ce", "own"]
    (folder / "w.pt").write_bytes(b"1")
    first = keys(folder, "model.weights=w.pt")
    (folder / "w.pt").write_bytes(b"2")
    assert keys(folder, "model.weights=w.pt")["plain"] != first["plain"]
    (folder / "spec.feedback.jsonl").write_text("{}")
    assert changed() == [*before]


def test_an_edit_reruns_only_what_changed_and_nothing_is_overwritten(unbroken, tmp_path):
    spec = shutil.copytree(unbroken.parent, tmp_path / "copy") / "spec.yaml"
    assert ", seed" not in run(spec)
    assert "earlier" not in run(spec)
    (table := spec.parent / "out/results.csv").write_text(notes := table.read_text() + "my notes")
    assert "earlier-2" in run(spec)
    assert (spec.parent / "out/earlier-2/results.csv").read_text() == notes
    output = run(spec, "--set", "runs.plain.train.lr=0.1")
    assert ("9 of 11 jobs" in output, output.count(", seed"), "earlier-3" in output) == (True, 2, True)
    assert ", seed" not in run(spec)
    assert scores(spec).equals(scores(unbroken))


def test_a_job_that_fails_in_any_way_is_reported_and_tried_again(tmp_path):
    (tmp_path / "sweep_bad.py").write_text(
        "import xilskorch\n"
        "class Bad(xilskorch.Method):\n"
        "    def __call__(self, probe, masks):\n"
        "        return {}['key'] if probe.create_graph else probe.loss\n"
    )
    patients(80).to_csv(tmp_path / "t.csv", index=False)
    spec = write_spec(
        tmp_path, DATA, train={"max_epochs": 1}, runs={"bad": {"xil": [{"class": "sweep_bad.Bad"}]}, "good": {}}
    )
    for _ in range(2):
        assert "bad, seed 0: KeyError in sweep_bad.py, line 4" in run(spec, status=1)
    assert scores(spec).run.tolist() == ["good"]


def test_processes_give_the_same_scores_after_ctrl_c_a_killed_runner_and_a_killed_worker(
    unbroken, tmp_path, monkeypatch
):
    spec, gate = project(tmp_path), tmp_path / "gate"
    monkeypatch.setenv("SWEEP_GATE", str(gate))
    command, jobs = ["xilskorch", "run", spec, "--out", tmp_path / "out"], tmp_path / "out/jobs"
    gate.touch()
    with started(*command) as runner:
        waiting(tmp_path)
        assert "Another xilskorch run" in run(spec, status=2)
        runner.send_signal(signal.SIGINT)
        assert runner.wait(30) == 130
    assert (len(scores(spec)), len([*jobs.glob("*/model.safetensors")])) == (6, 6)
    shutil.rmtree(next(jobs.glob("*/record.json")).parent)
    gate.touch()
    with started(*command, "--jobs", 2) as runner:
        worker = waiting(tmp_path)
        eventually(lambda: len([*jobs.glob("*/record.json")]) >= 10)
        gate.touch()
        worker.kill()
        worker = waiting(tmp_path)
        runner.kill()
        eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert "10 of 11 jobs" in run(spec)
    assert scores(spec).equals(scores(unbroken))


def test_a_cluster_gives_the_same_scores_without_a_shared_disk_and_outlives_a_worker(unbroken, tmp_path, table):
    spec, gate, elsewhere = project(tmp_path / "project"), tmp_path / "gate", tmp_path / "elsewhere"
    elsewhere.mkdir()
    found, local = (
        elsewhere / "scheduler.json",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    options = {"cwd": elsewhere, "environment": {"SWEEP_GATE": str(gate)}}
    worker = [
        "dask",
        "worker",
        "--scheduler-file",
        found,
        "--nthreads",
        1,
        "--no-nanny",
        "--local-directory",
        ".",
        *local,
    ]
    with started("dask", "scheduler", "--port", 0, "--scheduler-file", found, *local, **options):
        eventually(lambda: found.exists() and found.read_text().endswith("}"))
        with Client(scheduler_file=found) as client:
            gate.touch()
            command = ["xilskorch", "run", spec, "--out", tmp_path / "out", "--scheduler", client.scheduler.address]
            with started(*command) as runner:
                eventually(lambda: "Waiting for workers" in runner.errors)
                spec.parent.rename(tmp_path / "gone")
                with started(*worker, **options), started(*worker, **options):
                    client.wait_for_workers(2)
                    search = GridSearchCV(
                        quiet(MLP), {"xil": [[], ["rrr"]]}, scoring=wr_scorer("saliency"), cv=2, n_jobs=2
                    )
                    waiting(tmp_path).kill()
                    assert runner.wait(120) == 0, runner.errors
                    with joblib.parallel_config(backend="dask"):
                        there = search.fit(WithMasks(table[0], table[2]), table[1]).cv_results_["mean_test_score"]
    assert scores(tmp_path / "spec.yaml").equals(scores(unbroken))
    here = search.set_params(n_jobs=1).fit(WithMasks(table[0], table[2]), table[1]).cv_results_["mean_test_score"]
    assert there.tolist() == here.tolist()
