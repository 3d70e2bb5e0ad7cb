"""Numbers, several labels and pairs of texts, from files to predictions, reports and the page."""

import io

import numpy as np
import pandas as pd
import pytest
import zoo
from folders import loaded, photos, write_spec
from networks import quiet
from serving import opened, settled
from typer.testing import CliRunner

from xilskorch import ForLabels
from xilskorch.cli import app
from xilskorch.experiments.spec_file import SpecError

TRAIN = {"max_epochs": 10, "lr": 0.02}


def command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run(spec, files):
    """The scores by run, and the predictions of the run whose name comes first."""
    out = spec.parent / "out"
    command("run", spec, "--out", out)
    command("report", out)
    scores = pd.read_csv(out / "results.csv", index_col="run")
    return scores, pd.read_csv(
        io.StringIO(command("predict", out / f"models/{min(scores.index)}-0.safetensors", files))
    )


def as_frame(X):
    return pd.DataFrame(X, columns=[*"abcd", "leak"]).round(3)


@pytest.fixture
def houses(prices, tmp_path):
    X, y, _ = prices
    as_frame(X).assign(price=(3e5 + 5e4 * y).round()).to_csv(tmp_path / "houses.csv", index=False)
    return {"table": "houses.csv", "label": "price", "task": "regression"}


@pytest.fixture
def patients(findings, tmp_path):
    X, y, _ = findings
    as_frame(X).join(y).to_csv(tmp_path / "patients.csv", index=False)
    return {"table": "patients.csv", "label": [*y], "only_for": "collapse"}


def test_a_spec_predicts_numbers(houses, tmp_path):
    runs = {"vanilla": {"xil": []}, "auto": {"search": {"grid": {"lr": [0.02]}, "cv": 2}}}
    spec = write_spec(tmp_path, houses | {"irrelevant": "leak"}, train=TRAIN | {"train_split": 0.2}, runs=runs)
    assert "with the numbers from" in " ".join(command("check", spec).split())
    scores, predictions = run(spec, tmp_path / "houses.csv")
    assert scores.verdict.to_dict() == {"vanilla": "remains", "auto": "gone"}
    assert scores.counterfactual_r2.auto > scores.dropped_r2.auto - 0.05 > scores.counterfactual_r2.vanilla + 0.2
    assert (predictions.prediction - pd.read_csv(tmp_path / "houses.csv").price).abs().mean() < 3e4
    assert "counterfactual r2" in (tmp_path / "out/report.html").read_text()


def test_a_spec_takes_several_labels_and_masks_for_one(patients, findings, tmp_path):
    spec = write_spec(tmp_path, patients | {"irrelevant": "leak"}, train=TRAIN, evaluate={"metrics": ["roc_auc"]})
    scores, predictions = run(spec, tmp_path / "patients.csv")
    assert scores.verdict.to_dict() == {"vanilla": "remains", "auto": "gone"}
    assert ((predictions.p_drain > 0.5) == findings[1].drain).mean() > 0.99
    assert "collapse|drain|mass" in {*predictions.prediction}
    masks = loaded(tmp_path, **patients, irrelevant="leak")[0].masks
    assert isinstance(masks, ForLabels)
    assert masks.labels == ["collapse"]


@pytest.mark.parametrize("cells", [("a|b", "b", ""), ("b; a", " b", ""), ("a, B", "b", "")])
def test_one_column_may_list_the_labels_of_photos(cells, tmp_path):
    names = [f"{name}.png" for name in photos(tmp_path)]
    pd.DataFrame({"file": names, "findings": cells * 4}).to_csv(tmp_path / "labels.csv", index=False)
    data = {"images": "photos", "labels": "labels.csv", "task": "multi_label", "letter_case": "ignore"}
    found = {
        name: [*row] for part in loaded(tmp_path, **data) for name, row in zip(part.names, part.y.values, strict=True)
    }
    assert [found[name] for name in names] == [[1, 1], [0, 1], [0, 0]] * 4


def test_photos_with_several_numbers_are_run_and_pictured(tmp_path):
    names = [f"{name}.png" for name in photos(tmp_path)]
    table = pd.DataFrame({"file": names, "age": [f"{n},5" for n in range(12)], "height": 100 + np.arange(12) % 5})
    table.to_csv(tmp_path / "labels.csv", index=False, sep=";")
    data = {"images": "photos", "labels": "labels.csv", "label": ["age", "height"], "task": "regression"}
    _, predictions = run(write_spec(tmp_path, data, runs={"plain": {"xil": []}}), tmp_path / "photos")
    assert [*predictions] == ["name", "prediction_age", "prediction_height"]
    assert predictions.prediction_height.between(95, 110).all()
    assert (tmp_path / "out/explanations.png").exists()


@pytest.mark.parametrize(("task", "labels"), [("classification", ["yes", "no"]), ("regression", [0.5, 4.25])])
def test_a_spec_reads_pairs_with_a_pretrained_model(task, labels, tmp_path):
    rng = np.random.default_rng(0)
    texts = [[" ".join(rng.choice(["a", "film", "by", "new", "cafe"], 4)) for _ in range(60)] for _ in range(2)]
    table = pd.DataFrame({"hypothesis": texts[0], "premise": texts[1], "label": labels * 30})
    table["hypothesis"] += [" good", " bad"] * 30
    table.to_csv(tmp_path / "pairs.csv", index=False)
    zoo.bert(num_labels=2, problem_type="single_label_classification").float().save_pretrained(tmp_path / "tiny")
    zoo.tokenizer().save_pretrained(tmp_path / "tiny")
    data = {"texts": "pairs.csv", "task": task, "irrelevant": "good", "only": "second"}
    train = loaded(tmp_path, **data)[0]
    assert {pair.texts for pair in train.X} < {*zip(table.premise, table.hypothesis, strict=True)}
    spec = write_spec(tmp_path, data, model={"pretrained": "tiny"}, train={"max_epochs": 1}, runs={"auto": {}})
    assert len(run(spec, tmp_path / "pairs.csv")[1]) == 60
    assert "the second text alone" in " ".join(command("scan", spec, "--out", tmp_path / "scanned").split())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": None}, "for numbers set task: regression"),
        ({"task": None, "label": ["price", "a"]}, "line 2.* is neither 1 nor 0"),
        ({"task": "classification", "label": ["price", "a"]}, "one column of labels"),
        ({"only_for": "price"}, "data.only_for: .* there is only one"),
        ({"label": ["price", "a"], "only_for": "prize"}, "Did you mean 'price'"),
    ],
)
def test_bad_targets_name_their_remedy(change, message, houses, tmp_path):
    with pytest.raises(SpecError, match=message):
        loaded(tmp_path, **houses | change)


@pytest.mark.parametrize(("kind", "score"), [("houses", "r2"), ("patients", "accuracy")])
def test_the_page_goes_from_a_suspect_to_a_verdict(kind, score, request, tmp_path):
    with opened(write_spec(tmp_path, request.getfixturevalue(kind), train=TRAIN)) as (api, session):
        suspect = next(card for card in session.desk.cards.current() if card["name"] in ("leak", "leak, for collapse"))
        session.desk.cards.answer(suspect["key"], "marked")
        api.post("revise", json={"epochs": 10})
        state = settled(api)
        assert (state["error"], state["model"]["verdict"]) == ("", "gone")
        assert state["model"]["after"][score] > 0.8
        wrong = api.post("find", json={"only": "wrong", "label": "drain" if kind == "patients" else None}).json()
        assert 0 < wrong["total"] < 200
        row = wrong["rows"][0]
        answer = api.get(f"rows/{row}/explanation", params={"explainer": "saliency"}).json()
        assert answer["prediction"] != api.get(f"rows/{row}").json()["label"]


@pytest.mark.parametrize("columns", [None, ["claim", "evidence"]])
def test_a_model_that_python_trained_on_pairs_predicts_on_pairs(columns, tmp_path):
    pairs = [("a good film", "by Spielberg"), ("bad", "a good cafe"), ("new york", "a film")]
    table = pd.DataFrame(pairs, columns=columns or ["text", "text_pair"])
    net = quiet(zoo.bert().float(), tokenizer=zoo.tokenizer()).fit(table if columns else pairs, [0, 1, 2])
    net.save(tmp_path / "net.safetensors")
    table.to_csv(tmp_path / "pairs.csv", index=False)
    found = pd.read_csv(io.StringIO(command("predict", tmp_path / "net.safetensors", tmp_path / "pairs.csv")))
    np.testing.assert_allclose(found.filter(like="p_"), net.predict_proba(pairs), atol=1e-6)
