"""Marking and revising in a browser."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browsers import idle, next_row, paint, press, revise, saved
from folders import patients, reviews, write_spec
from playwright.sync_api import expect
from serving import Server

from xilskorch import Feedback, XILClassifier, load_data

MARKUP = "<img src=x onerror=alert(1)>"


def test_painting_one_of_a_stamps_two_corners_removes_its_shortcut(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/surface_photos.py"))
    train, test = load_data(spec := tmp_path / "surfaces.yaml")
    with Server(spec, "--set", "train.max_epochs=5") as server:
        page = visit(server)

        def stamp_is_left():
            bottom = train.X[train.names.tolist().index(page.inner_text("#name"))][:, -8:]
            return bottom[..., :24].std(0).sum() > bottom[..., 24:].std(0).sum()

        for number in range(8):
            while not stamp_is_left():
                next_row(page)
            page.keyboard.press("br"[number % 2])
            paint(page, *([(0.03, 0.83), (0.44, 0.98)] if number % 2 else [(0.03, 0.91), (0.44, 0.91)]))
            next_row(page)
        expect(page.locator("#spread-note")).to_contain_text("8 rows were spread by appearance")
        expect(page.locator("#model")).to_contain_text("8 rows marked")
        while stamp_is_left():
            next_row(page)
        expect(page.locator("#adopt")).to_be_enabled()
        scores = revise(page)
        assert scores["accuracy"][0] < 75 < 90 < scores["accuracy"][1]
        assert scores["reliance"][0] > 20 > 10 > scores["reliance"][1]
        expect(page.locator("#verdict")).to_contain_text("The shortcut is gone")
        net = XILClassifier.load(tmp_path / page.inner_text("#path"))
        idle(page)
        assert 100 * net.score(test.X, test.y) == pytest.approx(scores["accuracy"][1], abs=0.06)
        page.get_by_role("button", name="Use", exact=True).dblclick()
        expect(page.locator("#model")).to_contain_text(f"model 0 · {scores['accuracy'][0]:.1f}%")
        page.click("#go-on")

        def own():
            train = load_data(spec)[0]
            return np.argwhere(train.masks[train.names.tolist().index(page.inner_text("#name"))][0]).tolist()

        expect(page.locator("#adopt")).to_be_enabled()
        press(page, "s")
        assert (np.min(own(), axis=0) >= [36, 24]).all()
        press(page, "c")
        paint(page, (0.01, 0.26), (0.05, 0.26))
        assert own() == [[12, 0], [12, 1], [12, 2]]
        page.keyboard.press("e")
        paint(page, (0.03, 0.1), (0.03, 0.5))
        assert own() == [[12, 0], [12, 2]]
        press(page, "Control+z")
        press(page, "a")
        next_row(page)
        assert own() == [[12, 0], [12, 1], [12, 2]]


def test_clicked_words_in_two_tabs(tmp_path, visit):
    reviews(tmp_path)
    table = pd.read_csv(tmp_path / "reviews.tsv", sep="\t")
    table.assign(Text="😀 York " + table.Text + MARKUP).replace("pos", MARKUP).to_csv(
        tmp_path / "reviews.tsv", sep="\t", index=False
    )
    spec = write_spec(tmp_path, {"texts": "reviews.tsv"}, model={"pretrained": "tiny"}, train={"max_epochs": 1})

    def marked(kind="masks"):
        train = load_data(spec)[0]
        spans = [] if getattr(train, kind) is None else getattr(train, kind).spans([*train.X])
        return [text[slice(*span)] for text, own in zip(train.X, spans, strict=False) for span in own]

    with Server(spec) as server:
        page, other = visit(server), visit(server)
        assert page.inner_text("#stage").endswith(MARKUP)
        expect(page.locator(".examples .wrong").first).to_be_attached()
        page.locator("#stage span").nth(1).click()
        saved(page)
        assert marked() == ["York"]
        expect(other.locator("#model")).to_contain_text("1 row marked")
        other.select_option("#only", "marked")
        expect(other.locator("#stage .wrong")).to_have_text("York")
        other.keyboard.press("2")
        other.locator("#stage span").first.click()
        saved(other)
        page.locator("#stage span").last.click()  # this tab has not seen the other's mark
        saved(page)
        assert (marked(), marked("reward_masks")) == (["York", ">"], ["😀"])
        expect(page.locator("#stage .right-reason")).to_have_text("😀")
        press(page, "z")
        press(page, "a")
        assert ({*marked()}, len(marked()) > 150) == ({"York", "york"}, True)
        page.locator("#chips button", has_text="😀").click()
        saved(page)
        assert marked("reward_masks") == []
        revise(page)
        assert "test rows" in page.inner_text("#scores")
        assert page.locator("img").count() == 0


def test_ticked_columns_and_a_server_that_dies(tmp_path, visit):
    patients().rename(columns={"smoker": MARKUP}).to_csv(tmp_path / "t.csv", index=False)
    spec = write_spec(tmp_path, {"table": "t.csv", "label": "diagnosis", "groups": "patient"}, model="mlp")
    with Server(spec) as server:
        page = visit(server)
        assert page.locator("#stage td:first-child").all_inner_texts() == ["marker", "weight", "hospital", MARKUP]
        page.get_by_label("hospital must not matter").check()
        press(page, "a")
        next_row(page)
        expect(page.get_by_label("hospital must not matter")).to_be_checked()
        page.keyboard.press("x")
        expect(page.locator("#explainer")).to_have_value("saliency")
        before, after = revise(page)["reliance"]
        assert before > 20 > 5 > after
        page.click("#go-on")
        page.get_by_label("marker should matter").check()
        saved(page)
        server.process.kill()
        server.process.wait()
        page.get_by_label("weight must not matter").check()
        expect(page.locator("#saved")).to_have_text("Not saved")
    entries = Feedback(tmp_path / "spec.feedback.jsonl").entries.values()
    assert [(entry.masks, entry.reward_masks) for entry in entries] == [(["hospital"], []), ([], ["marker"])]
