"""Finding rows, the layers of their marks, and answers to suspects."""

import numpy as np
import pandas as pd
import pytest
from folders import patients, photos, reviews, save, write_spec
from serving import opened, settled
from stickers import striped_images

from xilskorch import Feedback, Words, XILClassifier, load_data


def found(api, **query):
    rows = []
    while more := api.post("find", json=query | {"listed": rows}).raise_for_status().json()["rows"]:
        rows += more
    return rows


def test_search_and_filters(tmp_path):
    patients().to_csv(tmp_path / "t.csv", index=False)
    data = {"table": "t.csv", "label": "diagnosis", "drop": ["patient", "hospital"]}
    with opened(write_spec(tmp_path, data, train={"max_epochs": 2})) as (api, session):
        train, test = session.workspace.train, session.workspace.test
        net = XILClassifier.load(settled(api)["model"]["path"])
        in_order = train.names[found(api)].tolist()
        assert in_order == sorted(train.names, key=lambda name: int(name.partition(":")[2]))
        assert sorted(found(api, strategy="random")) == [*range(len(train))]
        assert sorted(found(api, words=" YES ", label="ill")) == [
            *np.flatnonzero((train.cells.smoker == "yes") & (train.y == "ill"))
        ]
        assert in_order[-1] in train.names[found(api, words=in_order[-1])]
        wrong = len(train) + np.flatnonzero(net.predict(test.X) != test.y)
        assert (sorted(found(api, part="test", only="wrong")), len(wrong) > 0) == ([*wrong], True)
        api.post("rows/7/marks", json=[{"masks": [[0, 1]]}])
        assert (found(api, only="marked"), len(found(api, only="unmarked"))) == ([7], len(train) - 1)


def test_marks_on_test_rows_serve_only_as_proof(tmp_path):
    photos(tmp_path)
    with opened(spec := write_spec(tmp_path, {"images": "photos"}, train={"max_epochs": 1})) as (api, _):
        row = found(api, part="test")[0]
        api.post(f"rows/{row}/marks", json=[{"masks": [[0, 9]]}]).raise_for_status()
        assert api.post(f"rows/{row}/marks", json=[{"for_all": True, "masks": [[0, 9]]}]).status_code == 400
        api.post("revise", json={"epochs": 1})
        assert "no feedback" in settled(api)["error"]
    train, test = load_data(spec)
    assert (train.masks, len(test.marked)) == (None, 1)


def test_a_mark_for_all_rows_is_counted_and_can_be_erased_in_one(tmp_path):
    photos(tmp_path)
    with opened(spec := write_spec(tmp_path, {"images": "photos"}, train={"max_epochs": 1})) as (api, _):
        api.post("rows/0/marks", json=[{"for_all": True, "masks": [[0, 9]]}])
        api.post("rows/2/marks", json=[{"erased": [[0, 4]]}])
        assert (settled(api)["n_marked"], len(found(api, only="marked")), found(api, only="by_hand")) == (9, 9, [2])
        assert api.get("rows/3/spread").json()["masks"] == []
        api.post("revise", json={"epochs": 1})
        assert settled(api)["error"] == ""
    assert np.asarray(load_data(spec)[0].masks).sum((1, 2, 3)).tolist() == [9, 9, 5, *[9] * 6]


@pytest.mark.parametrize("phrase", ["new  York", "www.example.org/a", "İstanbul", "हिन्दी फ़िल्म"])
def test_a_phrase_goes_to_all_rows_whole(tmp_path, phrase):
    reviews(tmp_path, 24)
    texts = [f"{phrase} . {number} by {phrase[:3]} a" for number in range(24)]
    pd.DataFrame({"text": texts, "label": [0, 1] * 12}).to_csv(tmp_path / "t.csv", index=False)
    spec = write_spec(tmp_path, {"texts": "t.csv"}, model={"pretrained": "tiny"}, train={"max_epochs": 1})
    with opened(spec) as (api, _):
        n_words = len(api.get("rows/0").json()["words"]) - 5
        api.post("rows/1/marks", json=[{"masks": [[0, n_words]]}])
        assert load_data(spec)[0].masks.entries[1] == [(0, len(phrase))]
        edits = [{"for_all": True, "masks": [[0, n_words]]}, {"cleared": [[0, n_words]]}]
        assert api.post("rows/1/marks", json=edits).json()["names"]["masks"] == [" ".join(phrase.split())]
    train = load_data(spec)[0]
    assert isinstance(train.masks, Words)
    assert train.masks.spans([*train.X]) == [[(0, len(phrase))]] * len(train)


def test_an_accepted_thing_marks_each_row_and_can_be_corrected_and_taken_back(tmp_path):
    X, y, masks = striped_images(240)
    for number, (x, label) in enumerate(zip(X, y, strict=True)):
        save(np.uint8(255 * x.clip(0, 1)).transpose(1, 2, 0), tmp_path / f"photos/{label}/{number}.png")
    spec = write_spec(tmp_path, {"images": "photos"}, train={"max_epochs": 1})
    with opened(spec) as (api, _):
        api.post("rows/0/marks", json=[{"masks": [[0, 3]]}])
        key = "a small thing, in any place"
        api.post("suspects", json={"key": key, "answer": "marked"}).raise_for_status()
        api.post("rows/1/marks", json=[{"erased": api.get("rows/1/marks").json()["given"]["masks"]}])
    for part in load_data(spec):
        true = masks[[int(name.partition("/")[2].removesuffix(".png")) for name in part.names]]
        assert np.asarray(part.masks)[true].mean() > 0.95 > 0.3 > np.asarray(part.masks).mean()
    assert not load_data(spec)[0].masks[1].any()
    with opened(spec) as (api, _):
        assert settled(api)["answers"] == {key: "marked"}
        api.post("suspects", json={"key": key, "answer": "fine"})
    assert Feedback(spec.with_suffix(".feedback.jsonl")).answers == {key: "fine"}
    assert np.asarray(load_data(spec)[0].masks).sum() == 3
