import re
import shutil
from html import escape
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from browsers import launched
from folders import patients, reviews, write_spec
from rich.console import Console
from typer.testing import CliRunner

from xilskorch.cli import app
from xilskorch.experiments.spec import Spec
from xilskorch.report import for_terminal
from xilskorch.report.figures import curves_of_runs
from xilskorch.report.tables import heat_map, lambdas, summary

ODD = "=<script>|a_b & 5%"
RUNS = {
    ODD: {"xil": [], "published": {"test_accuracy": 0.789}},
    "swept": {"xil": ["rrr"], "sweep": {"xil__rrr__lam": [0, 1, 100]}},
    "calibrated": {"xil": ["rrr"]},
    "with_fast_kernels": {"xil": ["rrr"], "search": {"grid": {"xil__rrr__lam": [1, 100]}, "cv": 2}},
    "huge": {"xil": [["rrr", 1e60]]},
}


def report(folder, status=0):
    result = CliRunner().invoke(app, ["report", str(folder)])
    assert result.exit_code == status, result.output or result.exception
    return result.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    patients(80).to_csv((home := tmp_path_factory.mktemp("report")) / "t.csv", index=False)
    data = {"table": "t.csv", "label": "diagnosis", "groups": "patient", "irrelevant": "hospital"}
    options = {"tables": {"Main": {"runs": [ODD, "swept"], "measures": ["test_*", "wr_*"]}}, "notes": ["<b>note"]}
    spec = write_spec(home, data, runs=RUNS, seeds=[0, 1], train={"max_epochs": 2}, **options)
    assert CliRunner().invoke(app, ["run", str(spec), "--out", str(home / "out")]).exit_code == 1
    report(home / "out")
    return home / "out"


def test_tables_have_mean_sd_floor_and_published_figures(folder):
    own = pd.read_csv(folder / "results.csv").query("run == 'swept (rrr lam=100)'").select_dtypes("number") * 100
    accuracy, wr = (
        f"{own[name].mean():.1f} ± {own[name].std():.1f}" for name in ("test_accuracy", "wr_input_gradient")
    )
    markdown, latex = ((folder / name).read_text("utf-8") for name in ("tables.md", "tables.tex"))
    assert f"| swept (rrr lam=100) | 2 | {accuracy} | {wr} ({own.floor_input_gradient.mean():.1f}) |" in markdown
    assert r"| =&lt;script&gt;\|a\_b &amp; 5% (published) |  | 78.9 |  |" in markdown
    assert re.findall("## (.*)", markdown) == ["Main", "Other runs"]
    assert r"=\textless{}script\textgreater{}\textbar{}a\_b \& 5\% (published) &  & 78.9 &  &  \\" in latex
    assert accuracy.replace("±", r"$\pm$") in latex


def test_the_page_is_self_contained_and_keeps_text_as_text(folder):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((folder / "report.html").read_text("utf-8"))
    assert not {"script", "link", "a", "b"} & {tag for tag, _ in tags}
    images = [attributes for tag, attributes in tags if tag == "img"]
    assert all(image["src"].startswith("data:image/png") for image in images)
    assert [image["alt"] for image in images[:2]] == ["swept", "with_fast_kernels, cross-validated"]
    assert (len(images), images[-1]["alt"].partition(":")[0]) == (8, "with_fast_kernels, seed 0")
    assert {ODD, "<b>note"} <= {*texts}
    assert any(text.startswith("huge, seed 1: Training stopped") for text in texts)


def test_on_a_phone_the_runs_stay_in_view_and_figures_keep_their_size(folder):
    with launched("chromium") as browser:
        page = browser.new_page(viewport={"width": 390, "height": 700})
        page.set_content((folder / "report.html").read_text("utf-8"))
        page.evaluate("document.querySelectorAll('.wide').forEach((part) => part.scrollTo(2000, 0))")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert all(0 <= name.bounding_box()["x"] < 50 for name in page.locator("td:first-child").all())
        assert min(image.bounding_box()["width"] for image in page.locator("img").all()) > 500


def test_the_figures_show_the_scores(folder):
    scores = pd.read_csv(folder / "results.csv")
    (curve,) = curves_of_runs(scores, Spec.read(folder / "spec.yaml"))
    assert sorted({*curve.scores.index}) == [0, 1, 100]
    assert curve.scores.reliance[100].tolist() == scores.query("run == 'swept (rrr lam=100)'").reliance.tolist()
    means = scores.groupby("run", sort=False).wr_input_gradient.mean()
    assert re.findall(r">([\d.]+)</td>", heat_map(scores)) == [f"{100 * mean:.1f}" for mean in means]


def test_calibrated_and_chosen_lambdas_are_shown(folder):
    scores = pd.read_csv(folder / "results.csv").set_index("run", drop=False)
    table = lambdas(scores.reset_index(drop=True))
    assert "; ".join(f"{lam:.3g}" for lam in scores.lam_rrr["calibrated"]) in table
    assert escape(scores.chosen["with_fast_kernels"].iloc[0]) in table
    assert table in (folder / "report.html").read_text("utf-8")


def test_a_log_loss_is_no_percentage():
    scores = pd.DataFrame({"run": "a", "test_neg_log_loss": [-0.25, -0.35], "test_f1": 0.5})
    assert summary(scores, [*scores][1:], {}).loc["a"].to_dict() == {
        "seeds": "2",
        "test neg log loss": "-0.300 ± 0.071",
        "test f1 %": "50.0 ± 0.0",
    }


def test_the_gallery_of_texts_has_the_marked_words_and_the_labels(tmp_path):
    reviews(tmp_path, 40)
    data, runs = {"texts": "reviews.tsv", "irrelevant": "york"}, {"plain": {"xil": []}}
    spec = write_spec(tmp_path, data, model={"pretrained": "tiny"}, runs=runs, train={"max_epochs": 1})
    assert CliRunner().invoke(app, ["run", str(spec), "--out", str(tmp_path / "out")]).exit_code == 0
    page = (tmp_path / "out/explanations.html").read_text("utf-8")
    assert {*re.findall(r"border-bottom[^>]*>(\w+)<", page)} == {"york"}
    assert "is pos, says" in page


@pytest.mark.parametrize("with_jobs", [True, False])
def test_results_of_format_1_and_those_from_before_it_open(with_jobs, tmp_path):
    ignored = shutil.ignore_patterns() if with_jobs else shutil.ignore_patterns("jobs", "index.json")
    report(shutil.copytree(Path(__file__).parents[1] / "stored/results-1", tmp_path / "out", ignore=ignored))
    assert "| auto | 1 |" in (tmp_path / "out/tables.md").read_text("utf-8")
    assert ("<h2>Explanations" in (tmp_path / "out/report.html").read_text("utf-8")) == with_jobs


def test_a_folder_without_results_is_refused(tmp_path):
    assert "has no results.csv" in report(tmp_path, status=2)


@pytest.mark.parametrize(("n_runs", "width"), [(2, 50), (6, 80), (6, 40)])
def test_a_narrow_terminal_shows_every_score_whole(n_runs, width):
    measures = ["test_accuracy", "counterfactual_accuracy", *(f"wr_integrated_gradients_{n}" for n in range(7))]
    runs = [f"fashion/rrr+ce{number}" for number in range(n_runs)]
    rows = [{"run": run, "seed": seed} | dict.fromkeys(measures, 0.8 + seed / 10) for run in runs for seed in (0, 1)]
    (console := Console(width=width, record=True)).print(for_terminal(pd.DataFrame(rows), width))
    text = console.export_text()
    assert text.count("85.0 ± 7.1") == n_runs * len(measures)
    assert "…" not in text


def test_a_run_that_collapsed_is_called_damaged_and_wins_nothing(tmp_path):
    patients(800).to_csv(tmp_path / "t.csv", index=False)
    data = {"table": "t.csv", "label": "diagnosis", "groups": "patient", "irrelevant": "hospital"}
    runs = {
        "plain": {"xil": []},
        "auto": {"xil": "auto"},
        "wreck": {"xil": [["rrr", 1]], "train": {"class_weight": {"ill": 0}}},
    }
    result = CliRunner().invoke(
        app,
        ["run", str(write_spec(tmp_path, data, runs=runs, train={"max_epochs": 10})), "--out", str(tmp_path / "out")],
    )
    scores = pd.read_csv(tmp_path / "out/results.csv", index_col="run")
    assert scores.verdict.to_dict() == {"plain": "remains", "auto": "gone", "wreck": "damaged"}
    assert "auto (seed 0): The shortcut is gone" in result.output
    report(tmp_path / "out")
    assert scores.summary.auto in (tmp_path / "out/report.html").read_text("utf-8")
    wreck = next(line for line in (tmp_path / "out/tables.md").read_text("utf-8").splitlines() if "wreck" in line)
    assert [cell.strip() for cell in wreck.split("|")][6:8] == ["", ""]
