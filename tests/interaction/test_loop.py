import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import zoo
from folders import by_name, loaded, patients, photos, write_spec
from networks import cnn, mlp, quiet, weights
from torch import nn
from typer.testing import CliRunner

from xilskorch import Columns, Feedback, FeedbackLoop, SimulatedUser, Words, load_data, reliance_score
from xilskorch.cli import app
from xilskorch.interaction import STRATEGIES
from xilskorch.models import MLP

STORED = Path(__file__).parents[1] / "stored"
TEXTS = ["a good film by Spielberg", "a bad film", "spielberg , new york", "good cafe"]


def test_a_simulated_user_removes_a_shortcut_and_it_can_be_rolled_back(cheater, digits):
    (train, test), before = digits, weights(cheater).clone()
    loop = FeedbackLoop(cheater, train.X, train.y)
    curve = loop.simulate(SimulatedUser(train.masks), lambda net: net.score(test.X, test.y), rounds=[10, 10])
    assert curve.index.tolist() == [0, 10, 20]
    assert curve[0] < 0.7 < 0.9 < curve[20]
    assert np.array_equal(
        np.asarray(loop.data.masks), train.masks & np.isin(range(len(train)), loop.seen)[:, None, None, None]
    )
    assert loop.roll_back().net.score(test.X, test.y) == curve[10]
    assert loop.roll_back().net is cheater
    assert torch.equal(weights(cheater), before)
    with pytest.raises(ValueError, match="no revision"):
        loop.roll_back()


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("kind", ["images", "table", "texts"])
def test_select_gives_each_row_once_and_is_seeded(strategy, kind, images, table):
    net, X = {
        "images": (quiet(cnn), images[0]),
        "table": (quiet(MLP), table[0][:12]),
        "texts": (quiet(zoo.bert(), tokenizer=zoo.tokenizer()), TEXTS * 3),
    }[kind]
    loop, twin = (FeedbackLoop(net, X, images[1]) for _ in range(2))
    rounds = [loop.obtain(loop.select(5, strategy)).seen[:] for _ in range(4)]
    assert ([*map(len, rounds)], sorted(rounds[-1])) == ([5, 10, 12, 12], [*range(12)])
    assert twin.select(5, strategy).tolist() == rounds[0]
    assert not net.initialized_


def test_uncertainty_takes_the_smallest_margins(table):
    loop = FeedbackLoop(quiet(mlp), *table[:2]).fit()
    margins = np.abs(loop.net.predict_proba(table[0]) @ [1, -1])
    assert loop.select(4, "uncertainty").tolist() == np.argsort(margins)[:4].tolist()


def test_clusters_shows_each_way_of_deciding_before_any_twice():
    class Strongest(nn.Linear):
        def forward(self, x):
            return super().forward(x.amax(1, keepdim=True))

    reasons = np.repeat([0, 1, 2, 3], [50, 30, 15, 5])
    X = np.eye(4)[reasons] + np.random.default_rng(0).random((100, 4)) / 2
    loop = FeedbackLoop(quiet(Strongest(1, 2)), X, reasons % 2)
    assert reasons[loop.select(4)].tolist() == [0, 1, 2, 3]
    assert reasons[loop.obtain([0, 60]).select(2)].tolist() == [2, 3]


def test_disagreement_takes_the_lowest_rank_correlation(table):
    loop, names = FeedbackLoop(quiet(mlp), *table[:2]), ["saliency", "input_x_gradient"]
    first, second = (pd.DataFrame(np.abs(maps)) for maps in loop.explain(range(120), names).values())
    correlations = first.corrwith(second, axis=1, method="spearman")
    assert correlations[loop.select(5, "disagreement", names)].tolist() == pytest.approx(sorted(correlations)[:5])


def test_layers_of_marks_on_a_table(table):
    X, y = pd.DataFrame(table[0], columns=[*"abcde"]), table[1]
    loop = FeedbackLoop(quiet(mlp, max_epochs=30, lr=0.03, batch_size=30), X, y, masks=[[0, 0, 0, 0.5, 0]])
    loop.obtain("all", Columns(["e"])).obtain([1, 2], [["c"], None], reward_masks=[[0, 0, 0, 0, 1], ["D"]])
    assert np.asarray(loop.data.masks)[:3].tolist() == [[0, 0, 0, 0.5, 1], [0, 0, 1, 0.5, 0], [0, 0, 0, 0, 1]]
    assert np.argwhere(np.asarray(loop.data.reward_masks)).tolist() == [[1, 4], [2, 3]]
    assert len(loop.revise().net.xil_) == 3  # what should matter has a term too
    loop = FeedbackLoop(loop.roll_back().net, X, y).obtain("all", ["e"]).revise()
    assert reliance_score(loop.earlier[0], X, Columns("e")) > 0.3 > 0.05 > reliance_score(loop.net, X, Columns("e"))
    assert loop.revise(max_epochs=1, xil=["rrr"]).net.get_params()["max_epochs"] == 30
    assert (len(loop.net.history), loop.net.xil_[0][0], loop.net.xil) == (1, "rrr", "auto")


def test_layers_of_marks_on_texts(tmp_path):
    net, path = quiet(zoo.bert(), tokenizer=zoo.tokenizer()), tmp_path / "feedback.jsonl"
    loop = FeedbackLoop(net, TEXTS, [0, 1, 2, 0], Words("cafe"), feedback=path)
    loop.obtain("all", ["spielberg"]).obtain(1, [(2, 5)]).obtain(2, reward_masks=Words(["Spielberg", "york"]))
    assert loop.data.masks.entries == [[(15, 24)], [(2, 5)], [], [(5, 9)]]
    assert Feedback(path).on(TEXTS[::-1]).reward_masks.entries == [[], [(0, 9), (16, 20)], [], []]
    assert len(loop.revise().net.xil_) == 3


def test_feedback_stays_with_its_rows_in_arrays(tmp_path, images):
    X, y, masks, _ = images
    FeedbackLoop(quiet(cnn), X, y, feedback=tmp_path / "f.jsonl").obtain([0, 3], masks[[0, 3]])
    loop = FeedbackLoop(quiet(cnn), X[:2:-1], y[:2:-1], feedback=tmp_path / "f.jsonl")
    assert loop.seen == [8]
    assert np.array_equal(loop.data.masks[8], [masks[3]] * 2)


def test_feedback_stays_with_its_photo_when_files_are_added_renamed_and_resized(tmp_path):
    photos(tmp_path)
    train, _ = loaded(tmp_path, images="photos")
    mask = np.zeros((20, 30), bool)
    mask[:4, :10] = True
    FeedbackLoop(quiet(MLP), train.X, train.y, feedback=tmp_path / "spec.feedback.jsonl").obtain(0, mask)
    (old := tmp_path / "photos" / train.names[0]).rename(new := tmp_path / "photos/dog/moved.png")
    shutil.copy(tmp_path / "photos" / train.names[1], old)
    masks = by_name(loaded(tmp_path, images="photos", size=[10, 15]), "masks")
    assert np.array_equal(masks.pop("dog/moved")[0], mask[::2, ::2])
    assert not any(map(np.any, masks.values()))
    new.unlink()
    with pytest.warns(UserWarning, match="1 annotations .* belong to nothing"):
        assert loaded(tmp_path, images="photos")[0].masks is None


def test_run_uses_feedback_on_a_table_that_was_reordered_and_saved_anew(tmp_path):
    frame, data = patients(), {"table": "t.csv", "label": "diagnosis", "groups": "patient"}
    frame[:200].to_csv(tmp_path / "t.csv", index=False)
    train, _ = loaded(tmp_path, **data)
    loop = FeedbackLoop(quiet(MLP), train.X, train.y, feedback=tmp_path / "spec.feedback.jsonl")
    loop.obtain(range(12), Columns("hospital"))
    frame.iloc[::-1, ::-1].to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    parts = loaded(tmp_path, **data)
    assert sorted(value for part in parts for value in part[part.marked].cells.marker) == sorted(
        train.cells.marker[:12]
    )
    assert [*parts[0].X.columns[parts[0].masks[parts[0].marked[0]]]] == ["hospital=North", "hospital=South"]
    spec = write_spec(tmp_path, data, train={"lr": 0.01})
    result = CliRunner().invoke(app, ["run", str(spec), "--out", str(tmp_path)])
    assert "Using 12 annotations" in result.stderr
    assert pd.read_csv(tmp_path / "results.csv").lam_consistency.notna().tolist() == [False, True]
    assert load_data(write_spec(tmp_path, data, feedback=False))[0].masks is None


def test_a_file_that_was_cut_at_any_byte_keeps_its_whole_lines_and_takes_more(tmp_path, table):
    path, (X, y, masks) = tmp_path / "f.jsonl", table
    FeedbackLoop(quiet(mlp), X[:4], y[:4], feedback=path).obtain([0, 1], masks[:2])
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        FeedbackLoop(quiet(mlp), X[:4], y[:4], feedback=path).obtain(3, masks[0])
        expected = [*range(whole[: size + 1].count(b"\n") - 1), 3]
        assert np.flatnonzero(Feedback(path).on(X[:4]).masks.marked).tolist() == expected


HEADER = '{"format": "xilskorch-feedback", "version": 1}\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "not a feedback file"),
        ('{"my": "notes"', "not a feedback file"),
        (HEADER.replace("1", "2"), "needs a later xilskorch"),
        (HEADER + '{"row\n{"row": "all"}\n', "line 2: It is not JSON"),
        (HEADER + '{"row": "all", "mask": []}\n', "line 2: mask:"),
        (HEADER + '{"row": "all", "masks": ["a"]}\n', r"not given for rows of shape \(5,\)"),
    ],
)
def test_a_bad_feedback_file_is_explained_and_left_alone(text, message, tmp_path, table):
    (path := tmp_path / "f.jsonl").write_text(text)
    with pytest.raises(ValueError, match=message):
        Feedback(path).on(table[0])
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda loop: loop.revise(), "no feedback"),
        (lambda loop: loop.select(3, "cluster"), "Did you mean 'clusters'"),
        (lambda loop: loop.select(0), "at least 1"),
        (lambda loop: loop.select(3, "disagreement", "saliency"), "two explainers"),
        (lambda loop: loop.obtain([120], [[1] * 5]), "from 0 to 119"),
        (lambda loop: loop.obtain([1, 2], [[1] * 5]), "one mask for each of the 2 rows"),
        (lambda loop: loop.obtain([1, 2], [[1] * 5, [1] * 4]), r"shape \(1, 4\)"),
        (lambda loop: loop.obtain(1, [0.5] * 5), "Pass weights"),
    ],
)
def test_a_bad_step_is_explained_and_records_nothing(step, message, table):
    loop = FeedbackLoop(quiet(mlp), *table[:2])
    with pytest.raises(ValueError, match=message):
        step(loop)
    assert (len(loop.feedback), loop.seen) == (0, [])


def test_feedback_of_format_1_still_finds_its_rows(tmp_path):
    def masks(kind, data):
        spec = write_spec(tmp_path, data, feedback=str(STORED / f"{kind}-1.feedback.jsonl"))
        return load_data(spec)[0]

    train = masks("images", {"images": str(STORED / "photos"), "test": str(STORED / "photos")})
    assert np.asarray(train.masks).sum((1, 2, 3)).tolist() == [4, 12, 4, 4]
    assert np.argwhere(np.asarray(train.reward_masks)).tolist() == [[2, 0, 8, 9]]
    train = masks("table", {"table": str(STORED / "table.csv"), "test": str(STORED / "table.csv")})
    assert [[*train.X.columns[row]] for row in np.asarray(train.masks)[:2]] == [
        ["site=a", "site=b"],
        ["dose", "dose=(empty)", "site=a", "site=b"],
    ]
    train = masks("texts", {"texts": str(STORED / "texts.csv"), "test": str(STORED / "texts.csv")})
    assert (train.masks.entries, train.reward_masks.entries) == ([[(15, 24)], [], [(0, 9)], []], [[], [(2, 5)], [], []])
    assert Feedback(STORED / "arrays-1.feedback.jsonl").on(np.eye(3)).masks[1].tolist() == [0, 1, 1]


def test_a_nested_parameter_holds_for_one_revision(table):
    X, y, masks = table
    loop = FeedbackLoop(quiet(mlp), X, y, masks)
    assert loop.revise(optimizer__weight_decay=0.1).net.optimizer_.param_groups[0]["weight_decay"] == 0.1
    assert loop.revise().net.optimizer_.param_groups[0]["weight_decay"] == 0
