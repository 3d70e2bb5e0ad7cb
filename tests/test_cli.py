import json
import subprocess
import sys

import jsonschema
import pandas as pd
import pytest
import yaml
import zoo
from matplotlib.image import imread
from typer.testing import CliRunner

from xilskorch import XILClassifier
from xilskorch.cli import app
from xilskorch.experiments.runner import Experiment
from xilskorch.experiments.schema import schema
from xilskorch.experiments.spec import Spec
from xilskorch.experiments.spec_file import bundled_specs, read_spec

SMALL = """
data: {name: decoy_digits}
model: {name: mlp, hidden: 16}
train: {max_epochs: 1, batch_size: 512, lr: 1e-3}
evaluate: {rows: 20}
"""


@pytest.fixture
def run(tmp_path):
    def run(text, *options):
        spec = tmp_path / "spec.yaml"
        spec.write_bytes(text if isinstance(text, bytes) else text.encode())
        return CliRunner().invoke(app, ["run", str(spec), "--out", str(tmp_path / "out"), *options])

    return run


def scores(folder):
    return pd.read_csv(folder / "out" / "results.csv").drop(columns="fit_seconds")


def test_quickstart_shows_the_shortcut_and_its_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["run", "quickstart"])
    assert result.exit_code == 0, result.output
    results = pd.read_csv("results/quickstart/results.csv", index_col="run")
    assert results.test_accuracy["vanilla"] < 0.75
    assert results.test_accuracy["rrr+rrr_g"] > 0.9
    assert results.test_accuracy["auto"] > 0.97
    assert f"{100 * results.test_accuracy['vanilla']:.1f}" in result.stdout
    assert imread("results/quickstart/explanations.png").std() > 0.1


def test_a_spec_with_everything(run, tmp_path):
    (tmp_path / "own_parts.py").write_text(
        "import torch, xilskorch\n"
        "def Net(width=4):\n"
        "    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, width), torch.nn.Linear(width, 10))\n"
        "class MyLoss(xilskorch.Method):\n"
        "    def __call__(self, probe, masks):\n"
        "        return probe.loss\n"
    )
    runs = """
runs:
  vanilla: {xil: []}
  zero: {xil: [[rrr, 0]]}
  no_decoy: {xil: [], data: {decoy: false}}
  "=both[/]": {xil: [[RRR, 1e1], {name: rrr_g, lam: 2, layer: conv2}], model: {name: conv_net, channels: [2, 2]}}
  compared: {xil: [{name: saliency, signed: true, compare: energy}, {name: reward, explainer: {name: saliency}}]}
  own: {xil: [{class: own_parts.MyLoss, lam: 3}], model: {class: own_parts.Net, width: 3}, train: {optimizer: AdamW}}
  with_fast_kernels: {xil: [rrr], search: {grid: {xil__rrr__lam: [1, 100]}, cv: 2}}
seeds: [0, 1]
"""
    result = run(
        SMALL + runs, "--set", "evaluate.metrics=[roc_auc_ovr]", "--set", "evaluate.wr=[{name: lime, n_samples: 9}]"
    )
    assert result.exit_code == 0, result.output
    results = scores(tmp_path).set_index(["run", "seed"]).sort_index()
    measures = ["train_accuracy", "test_accuracy", "test_roc_auc_ovr", "counterfactual_accuracy", "reliance", "wr_lime"]
    assert len(results) == 14
    assert results[measures].map(lambda score: 0 <= score <= 1).all(axis=None)
    assert results.loc["vanilla", measures].equals(results.loc["zero", measures])
    assert not results.loc["vanilla"].equals(results.loc["no_decoy"])
    assert results.loc[("'=both[/]", 0), ["lam_rrr", "lam_rrr_g"]].tolist() == [10, 2]
    assert (results.loc["compared", ["lam_saliency", "lam_reward_saliency"]] > 0).all(axis=None)
    assert results.lam_my_loss["own"].tolist() == [3, 3]
    assert set(results.lam_rrr["with_fast_kernels"]) <= {1, 100}
    assert "=both[/]" in result.stdout


def test_the_resolved_spec_repeats_the_run_and_earlier_results_are_kept(run, tmp_path):
    assert run(SMALL, "--set", "train.max_epochs=2").exit_code == 0
    first, resolved = scores(tmp_path), (tmp_path / "out" / "spec.yaml").read_text()
    assert yaml.safe_load(resolved)["train"] == {"max_epochs": 2, "batch_size": 512, "lr": 0.001}
    assert "earlier-1" in run(resolved, "--set", "evaluate.metrics=[accuracy]").output
    assert scores(tmp_path).drop(columns="test_accuracy").equals(first.drop(columns="test_accuracy"))
    assert pd.read_csv(tmp_path / "out" / "earlier-1" / "results.csv").drop(columns="fit_seconds").equals(first)


def test_a_failed_run_does_not_stop_the_others(run, tmp_path):
    result = run(SMALL + "runs: {huge: {xil: [[rrr, 1e60]]}, plain: {xil: []}}")
    assert result.exit_code == 1
    assert "huge, seed 0: Training stopped because rrr" in result.output
    assert scores(tmp_path).run.tolist() == ["plain"]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("trian.lr=1", ["trian:", "'train'"]),
        ("train.max_epoch=1", ["train.max_epoch:", "'max_epochs'"]),
        ("train.max_epochs=many", ["train.max_epochs:", "integer"]),
        ("train.optimiser__eps=1", ["train.optimiser__eps:", "'optimizer'"]),
        ("train.optimizer__weight_decy=1", ["train.optimizer__weight_decy:", "'weight_decay'"]),
        ("train.optimizer=adamww", ["train.optimizer:", "'adamw'"]),
        ("train.lr=fast", ["train.lr:", "'fast'"]),
        ("train.batch_size=0", ["train.batch_size:"]),
        ("train.feedback_batch_size=al", ["train.feedback_batch_size:", "'all'"]),
        ("train.device=gpu", ["train.device:"]),
        ("data.name=decoy_digit", ["data.name:", "'decoy_digits'"]),
        ("data.decoi=false", ["data.decoi:", "'decoy'"]),
        ("data={nam: decoy_digits}", ["data.nam:", "'name'"]),
        ("model.hiden=3", ["model.hiden:", "'hidden'"]),
        ("model={class: nowhere.Net}", ["model.class:", "nowhere"]),
        ("runs.a.xl=[]", ["runs.a.xl:", "'xil'"]),
        ("runs.a.xil=[rrr, [rrrg, 1]]", ["runs.a.xil.1:", "'rrr_g'"]),
        ("runs.a.xil=[{name: rrr_g, lambda: 1}]", ["runs.a.xil.0.lambda:", "'lam'"]),
        ("runs.a.xil=[rrr_g]", ["runs.a:", "needs a convolution"]),
        ("runs.a.train.lrr=1", ["runs.a.train.lrr:", "'lr'"]),
        ("runs.a={xil: [rrr], search: {grid: {xil__rbr__lam: [1]}}}", ["runs.a.search.grid", "matches no term"]),
        ("runs.a.search={grid: {lr: [1]}, refit: relience}", ["runs.a.search.refit:", "'reliance'"]),
        ("evaluate.wr=[ig]", ["evaluate.wr.0:", "ambiguous"]),
        ("evaluate.wr=[lime, grad_cam]", ["evaluate.wr.1:", "needs a convolution"]),
        ("evaluate.metrics=[roc_auc]", ["evaluate.metrics.0:", "multi_class"]),
        ("evaluate.row=1", ["evaluate.row:", "'rows'"]),
        ("seeds=[1, 1]", ["seeds:", "different"]),
        ("runs.a={sweep: {lr: [1, fast]}}", ["runs.a.train.lr:", "'fast'"]),
        ("runs.a={sweep: {lr: [1, 1]}}", ["runs.a:", "two runs named 'a (lr=1)'"]),
        ("runs.a.combinations={of: [rrr, rrrg]}", ["runs.a.xil.0:", "'rrr_g'"]),
        ("runs.a.combinations={of: [rrr], sizes: [2]}", ["runs.a.combinations.sizes:"]),
        (f"runs.a.combinations.of={[*range(60)]}", ["runs:", "may have 100,000"]),
        ("only=[vanila]", ["only:", "'vanilla'"]),
        ("tables.T.runs=[atuo]", ["tables.T.runs:", "'auto'"]),
        ("threads=0", ["threads:"]),
        ("seeds", ["key.path=value"]),
    ],
)
def test_a_bad_spec_fails_before_training(override, expected, run, tmp_path, monkeypatch):
    monkeypatch.setattr(XILClassifier, "train_step", None)
    result = run(SMALL, "--set", override)
    assert result.exit_code == 2, result.exception
    assert all(part in result.stderr for part in expected), result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "at least the keys data and model"),
        ("data: {name: decoy_digits}", "model: This key is required"),
        (SMALL + "data: {}", "line 6: This is not valid YAML: the key 'data' is repeated"),
        ("extends: spec.yaml", "extends: Name a bundled spec"),
        ("extends: quikstart", "Did you mean 'quickstart'"),
        ("data: [", "not valid YAML"),
        ("data: !!python/object/apply:os.getcwd []", "not valid YAML"),
        pytest.param("#" * 2**18, "at most 128 KB", id="large"),
        pytest.param("a: " + "[" * 5000, "in 50 levels", id="deep"),
        ("a: &a [*a]", "100,000 values"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "100,000 values"),
        ("# caf\xe9".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_bad_file_is_explained(text, expected, run):
    result = run(text)
    assert (result.exit_code, expected in result.stderr) == (2, True), result.stderr


def test_an_unknown_spec_names_the_nearest():
    result = CliRunner().invoke(app, ["run", "quikstart"])
    assert (result.exit_code, "Did you mean 'quickstart'" in result.stderr) == (2, True)


def test_yaml_is_read_as_people_mean_it(tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_bytes(b"\xef\xbb\xbfa: [1e3, 1.0e-3, 010, 10_000, no, false]\r\nb: &b {c: 1}\r\nd: *b\r\n")
    expected = {"a": [1000.0, 0.001, 10, 10_000, "no", False], "b": {"c": 2}, "d": {"c": 1}}
    assert read_spec(path, ["b.c=2"]) == expected


@pytest.mark.parametrize("name", bundled_specs())
def test_bundled_specs_are_valid(name, large_data):
    path = bundled_specs()[name]
    spec = Spec.read(path)
    jsonschema.validate(read_spec(path), schema())
    assert len(spec.jobs) > 1
    if not name.startswith("paper_"):  # their runs are those of `paper`
        experiment = Experiment(spec, path.parent)
        all_rows = experiment.data.with_feedback
        experiment.data.with_feedback = lambda run, seed: [part[:100] for part in all_rows(run, seed)]
        experiment.check(spec.jobs)


def test_a_text_spec_takes_a_pretrained_model_from_a_folder(run, tmp_path, large_data):
    zoo.bert(num_labels=2).float().save_pretrained(tmp_path / "tiny")
    zoo.tokenizer().save_pretrained(tmp_path / "tiny")
    spec = """
data: {name: decoy_sst2, cue: presence}
model: {pretrained: tiny}
train: {max_epochs: 1, batch_size: 1024}
runs:
  "<rollout>": {xil: [[attention_rollout, 10], {name: cav, concept: [good, good film], others: [a film, a]}]}
  no_decoy: {xil: [], data: {decoy: false}}
evaluate: {wr: [tmme], rows: 20}
"""
    result = run(spec)
    assert result.exit_code == 0, result.output
    assert scores(tmp_path).wr_tmme.isna().tolist() == [False, True]
    assert "<h4>&lt;rollout&gt;, seed 0: " in (tmp_path / "out/explanations.html").read_text("utf-8")
    result = run(spec, "--set", "model.pretrained=./no/such/folder")
    assert (result.exit_code, "model.pretrained:" in result.output) == (2, True)


def test_list_shows_everything_by_name():
    output = CliRunner().invoke(app, ["list"]).output
    assert all(name in output for name in ("rrr_g", "integrated_gradients", "decoy_fashion_mnist", "quickstart"))


def test_help_does_not_import_torch():
    code = "import sys, xilskorch.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("fault", [{"trian": {}}, {"train": {"max_epoch": 1}}, {"runs": {"a": {"xil": ["rrrr"]}}}])
def test_the_schema_takes_specs_and_marks_typos(fault):
    printed, spec = json.loads(CliRunner().invoke(app, ["schema"]).stdout), yaml.safe_load(SMALL)
    jsonschema.validate(spec | {"data": {"images": "photos", "size": 96, "marks": "relevant"}}, printed)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec | fault, printed)


def test_the_papers_specs_have_its_schedule_and_figures():
    paper, short, fifth = (Spec.read(bundled_specs()[name]) for name in ("paper", "paper_short", "paper_table_5"))
    assert (len(paper.jobs), len(short.jobs), len(fifth.jobs), [*fifth.tables]) == (240, 64, 20, ["Table 5"])
    assert {(own.train["max_epochs"], own.train["feedback_batch_size"]) for own in map(paper.settings, paper.runs)} == {
        (50, "all")
    }
    assert [name for name, run in paper.runs.items() if "test_accuracy" not in run.published] == [
        "mnist/rrr_g+rbr",
        "fashion/rrr_g+rbr",
    ]
    assert fifth.runs["fashion/rrr+rrr_g+rbr"].published["wr_lime"] == 0.256


@pytest.mark.parametrize(
    ("arguments", "packages"),
    [
        (["annotate", "quickstart"], '"fastapi>=0.115" "uvicorn>=0.30"'),
        (["run", "quickstart", "--scheduler", "x"], '"dask[distributed]>=2025.1"'),
    ],
)
def test_a_missing_extra_gives_the_command_that_installs_it(arguments, packages, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("xilskorch._utils.extras.find_spec", lambda name: None)
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, result.stderr.endswith(f"pip install {packages}\n")) == (2, True)
