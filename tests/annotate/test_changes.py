"""What changes on the disk while the server runs, or between two starts."""

import shutil

import numpy as np
import pytest
from folders import patients, photos, save, write_spec
from serving import opened, settled

from xilskorch import Feedback, XILClassifier


@pytest.fixture
def spec(tmp_path):
    (folder := tmp_path / "project").mkdir()
    photos(folder)
    return write_spec(folder, {"images": "photos"}, train={"max_epochs": 2})


def table_spec(folder, table):
    table.to_csv(folder / "t.csv", index=False)
    return write_spec(folder, {"table": "t.csv", "label": "diagnosis", "drop": "patient"}, train={"max_epochs": 3})


def revised(api):
    api.post("rows/0/marks", json=[{"masks": [[0, 1]]}]).raise_for_status()
    api.post("revise", json={"epochs": 1}).raise_for_status()
    return settled(api)


def test_a_renamed_folder_keeps_its_models(spec):
    with opened(spec) as (api, _):
        before = revised(api)["model"]
    moved = spec.parent.rename(spec.parent.with_name("renamed")) / spec.name
    with opened(moved) as (api, _):
        state = settled(api)
    assert (state["model"] | {"path": ""}, state["changes"], state["notes"]) == (before | {"path": ""}, [], [])


@pytest.mark.parametrize("setting", ["data.size=10", "train.lr=0.1", "model.hidden=3"])
def test_other_settings_bring_an_offer_and_the_old_ones_their_models(spec, setting):
    with opened(spec) as (api, _):
        before = revised(api)["models"]
    with opened(spec, setting) as (api, _):
        state = settled(api)
        assert setting.partition("=")[0] in state["changes"][0]
        assert state["models"] == ([] if "model" in setting else before)
    with opened(spec, setting) as (api, _):
        api.post("train-anew")
        state = settled(api)
        assert (len(state["models"]), state["changes"], state["error"], len(state["marked"])) == (1, [], "", 1)
        assert api.get("rows/0").json()["width"] == (10 if "size" in setting else 30)
        assert api.get("rows/0", headers={"x-generation": "0"}).status_code == 410
    with opened(spec) as (api, _):
        assert (settled(api)["models"], settled(api)["changes"]) == (before, [])
    assert len([*spec.parent.glob("out/**/revision-*")]) == 3


def test_two_servers_keep_each_others_marks(spec):
    with opened(spec) as (one, _), opened(spec, out="other") as (other, _):
        one.post("rows/1/marks", json=[{"masks": [[0, 5]]}])
        assert settled(other)["marked"] == [1]
        other.post("rows/1/marks", json=[{"masks": [[10, 15]]}])
        one.post("rows/1/marks", json=[{"masks": [[20, 25]]}])
    (entry,) = Feedback(spec.with_suffix(".feedback.jsonl")).entries.values()
    assert entry.masks == [(0, 5), (10, 15), (20, 25)]


def test_an_edited_photo_is_refused_until_it_is_read_again_and_a_moved_one_keeps_its_mark(spec):
    with opened(spec) as (api, _):
        edited, moved = (spec.parent / "photos" / api.get(f"rows/{row}").json()["name"] for row in (0, 1))
        save(np.zeros((20, 30, 3), np.uint8), edited)
        moved.rename(moved.with_stem("moved"))
        assert "has changed" in api.get("rows/0/marks").json()["note"]
        assert "is not marked" in api.post("rows/0/marks", json=[{"masks": [[0, 5]]}]).json()["detail"]
        assert "moved or deleted" in api.post("rows/1/marks", json=[{"masks": [[0, 5]]}]).json()["note"]
        assert api.get("rows/1").json()["picture"]

        api.post("read-again")
        (row,) = settled(api)["marked"]
        assert api.get(f"rows/{row}").json()["name"].endswith("moved.png")
        (row,) = api.post("find", json={"words": edited.name}).json()["rows"]
        assert api.post(f"rows/{row}/marks", json=[{"masks": [[0, 5]]}]).json()["note"] == ""


def test_new_test_photos_give_fresh_scores_and_a_note(spec):
    photos(spec.parent / "later", count=3, size=(10, 15))
    write_spec(spec.parent, {"images": "photos", "test": "later/photos"}, train={"max_epochs": 2})
    with opened(spec) as (api, _):
        stored = revised(api)
    photos(spec.parent / "more", count=4, size=(12, 18))
    shutil.copytree(spec.parent / "more/photos/cat", spec.parent / "later/photos/cat/more")
    with opened(spec) as (api, session):
        state, test = settled(api), session.workspace.test
    fresh = [XILClassifier.load(model["path"]).score(test.X, test.y) for model in state["models"]]
    assert (len(test), stored["notes"], "scored again" in state["notes"][0]) == (10, [], True)
    assert [model["after"]["accuracy"] for model in state["models"]] == pytest.approx(fresh)


def test_a_rounded_column_leaves_the_test_rows_where_they_are(tmp_path):
    with opened(table_spec(tmp_path, patients())) as (api, first):
        pass
    with opened(table_spec(tmp_path, patients().round({"marker": 0}))) as (api, second):
        state, test = settled(api), second.workspace.test
    assert sorted(second.workspace.train.names) == sorted(first.workspace.train.names)
    assert state["model"]["after"]["accuracy"] == XILClassifier.load(state["model"]["path"]).score(test.X, test.y)
    assert "scored again" in state["notes"][0]


def test_rows_that_changed_and_moved_are_not_taken_for_test_rows(tmp_path):
    with opened(table_spec(tmp_path, patients())) as (api, first):
        pass
    changed = patients().round({"marker": 1}).sample(frac=1, random_state=0)
    with opened(table_spec(tmp_path, changed)) as (api, second):
        assert "test rows are left" in settled(api)["changes"][0]
    assert {*second.workspace.test.X.index} < {*first.workspace.test.X.index}


@pytest.mark.parametrize("column", ["weight", "height"])
def test_a_deleted_or_a_new_column_brings_an_offer(tmp_path, column):
    with opened(table_spec(tmp_path, patients())):
        pass
    table = patients().drop(columns=column) if column == "weight" else patients().assign(height=np.arange(240) % 7 / 3)
    with opened(table_spec(tmp_path, table)) as (api, _):
        assert f"column '{column}'" in settled(api)["changes"][0]
        api.post("train-anew")
        assert (settled(api)["changes"], settled(api)["error"]) == ([], "")
        assert (column in api.get("rows/0").json()["columns"]) == (column == "height")
