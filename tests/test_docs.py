"""The examples, and the code in the README and the docs, run as they stand."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from forking import python
from launching import launch

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def percentages(label, output):
    return [float(number) for number in re.findall(rf"{label} +([\d.]+)%", output)]


def test_fit_and_predict(tmp_path):
    plain, revised = percentages("accuracy", python(ROOT / "examples/fit_and_predict.py", cwd=tmp_path))
    assert plain < 75 < 85 < revised


def test_the_notebook(tmp_path):
    cells = json.loads((ROOT / "examples/find_fix_prove.ipynb").read_text("utf-8"))["cells"]
    output = python("-c", "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code"), cwd=tmp_path)
    assert "The shortcut is gone" in output
    assert percentages("test accuracy:", output)[0] < 75 < 90 < percentages("before,", output)[0]


def test_search_over_lambda(tmp_path):
    assert percentages("scores", python(ROOT / "examples/search_lambda.py", cwd=tmp_path))[0] > 85


def test_search_over_combinations(tmp_path):
    output = python(ROOT / "examples/search_combinations.py", cwd=tmp_path)
    assert "[rrr, rrr_g]" in output
    assert "NaN" not in output


def test_vision_transformer(tmp_path):
    plain, revised = percentages("accuracy", python(ROOT / "examples/vision_transformer.py", cwd=tmp_path))
    assert plain < 50 < 85 < revised


def test_decoy_word(tmp_path, large_data):
    plain, revised = percentages("accuracy", python(ROOT / "examples/decoy_word.py", cwd=tmp_path))
    assert plain < 55 < 65 < revised


def test_own_loop(tmp_path):
    output = python(ROOT / "examples/own_loop.py", cwd=tmp_path)
    assert "The shortcut is gone" in output
    assert percentages("% to", output)[0] > 90


def test_with_lightning(tmp_path):
    assert percentages("accuracy", python(ROOT / "examples/with_lightning.py", cwd=tmp_path))[0] > 90


def test_with_trainer(tmp_path, large_data):
    output = python(ROOT / "examples/with_trainer.py", cwd=tmp_path)
    assert percentages("went from", output)[0] < 55 < 62 < percentages("% to", output)[0]
    assert (tmp_path / "fixed/model.safetensors").exists()


@pytest.mark.parametrize("engine", ["torchrun", "accelerate"])
def test_on_several_processes(engine, tmp_path):
    assert percentages("accuracy", launch(engine, ROOT / f"examples/with_{engine}.py", cwd=tmp_path))[0] > 90


def test_example_spec(tmp_path):
    python("-m", "xilskorch", "run", ROOT / "examples/experiment.yaml", "--set", "seeds=[0]", cwd=tmp_path)
    accuracy = pd.read_csv(tmp_path / "results/experiment/results.csv").groupby("run").test_accuracy.mean()
    assert accuracy.idxmin() == "vanilla"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_pages_python_runs(page, tmp_path):
    python("-c", "\n".join(blocks(page, "python")), cwd=tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")], ids=lambda page: page.name)
def test_a_pages_specs_run(page, tmp_path):
    briefly = "train.max_epochs=1", "seeds=[0]", "evaluate.rows=10"
    for spec in blocks(page, "yaml"):
        (tmp_path / "spec.yaml").write_text(spec, "utf-8")
        python("-m", "xilskorch", "run", "spec.yaml", *(f"--set={setting}" for setting in briefly), cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tutorials_last_commands(tmp_path):
    python(ROOT / "examples/surface_photos.py", tmp_path, cwd=tmp_path)
    assert blocks(ROOT / "docs/tutorial.md", "yml") == [(tmp_path / "surfaces.yaml").read_text()]
    strip = '{"row": "all", "shape": [1, 48, 48], "masks": [[1920, 2256]]}'
    (tmp_path / "surfaces.feedback.jsonl").write_text(f'{{"format": "xilskorch-feedback", "version": 1}}\n{strip}\n')
    commands = next(block for block in blocks(ROOT / "docs/tutorial.md", "sh") if "xilskorch predict" in block)
    predict, run = (line.partition("#")[0].split()[1:] for line in commands.splitlines())
    python("-m", "xilskorch", *run, cwd=tmp_path)
    plain, revised = pd.read_csv(tmp_path / "results/surfaces/results.csv").test_accuracy
    assert plain < 0.75 < 0.9 < revised
    python("-m", "xilskorch", "predict", "results/surfaces/models/auto-0.safetensors", *predict[2:], cwd=tmp_path)
    found = pd.read_csv(tmp_path / "checked/predictions.csv")
    assert (found.name.map(lambda name: Path(name).parent.name) == found.prediction).mean() == pytest.approx(revised)


def test_a_new_loss_is_checked_and_compared(tmp_path):
    assert python(ROOT / "examples/my_losses.py", cwd=tmp_path).count("passed") == 4
    python(
        "-m",
        "xilskorch",
        "run",
        ROOT / "examples/new_loss.yaml",
        "--set",
        "seeds=[0]",
        "--set",
        "only=[mine]",
        cwd=tmp_path,
    )
    assert pd.read_csv(tmp_path / "results/new_loss/results.csv").test_accuracy[0] > 0.85
