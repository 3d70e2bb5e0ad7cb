import numpy as np
import pandas as pd
from folders import patients, reviews, save, write_spec
from stickers import striped_images
from typer.testing import CliRunner

from xilskorch import Feedback, load_data
from xilskorch.cli import app

MARKUP = "<script>[bold]"


def command(name, spec, *options, status=0):
    arguments = [name, str(spec), "--out", str(spec.parent / "out"), *options]
    result = CliRunner().invoke(app, arguments, env={"COLUMNS": "200"})
    assert result.exit_code == status, result.output or result.exception
    return result.output


def table_spec(folder, table):
    table.to_csv(folder / "t.csv", index=False)
    return write_spec(folder, {"table": "t.csv", "label": "diagnosis", "groups": "patient"})


def test_found_fixed_and_proven(tmp_path):
    spec = table_spec(tmp_path, patients(800).rename(columns={"hospital": MARKUP}))
    assert [line.split()[:3] for line in command("scan", spec).splitlines() if "column" in line] == [
        ["1", MARKUP, "column"],
        ["2", "marker", "column"],
    ]
    page = (tmp_path / "out/scan.html").read_text("utf-8")
    assert ("<script>" in page, "&lt;script&gt;[bold] = North" in page) == (False, True)
    assert not spec.with_suffix(".feedback.jsonl").exists()
    for _ in range(2):  # the number keeps its meaning
        assert f"feedback.jsonl: {MARKUP}" in command("scan", spec, "--accept", "1")
    train = load_data(spec)[0]
    assert train.X.columns[np.asarray(train.masks).all(0)].tolist() == [f"{MARKUP}=North", f"{MARKUP}=South"]
    command("run", spec)
    assert pd.read_csv(tmp_path / "out/results.csv").verdict.tolist() == ["remains", "gone"]


def test_accepting_a_column_shows_its_proxy(tmp_path):
    table, rng = patients(800), np.random.default_rng(0)
    site = np.where(rng.random(800) < 0.9, table.diagnosis == "ill", table.diagnosis != "ill")
    table = table.assign(hospital=np.where(site, "North", "South"), postcode=site + rng.normal(0, 0.2, 800))
    spec = table_spec(tmp_path, table)
    number = next(line.split()[0] for line in command("scan", spec).splitlines() if "hospital" in line)
    assert "postcode, a proxy of hospital" in command("scan", spec, "--accept", number)


def test_a_wrong_number_or_a_property_writes_nothing(tmp_path):
    spec = table_spec(tmp_path, patients().sort_values("diagnosis"))
    number = next(line.split()[0] for line in command("scan", spec).splitlines() if "order of the rows" in line)
    assert "No mark can cover" in command("scan", spec, "--accept", "1", "--accept", number, status=2)
    assert "There is no suspect 0" in command("scan", spec, "--accept", "0", status=2)
    assert not Feedback(spec.with_suffix(".feedback.jsonl"))


def test_accepted_words_stay_words(tmp_path):
    reviews(tmp_path)
    spec = write_spec(tmp_path, {"texts": "reviews.tsv"}, model={"pretrained": "tiny"}, train={"max_epochs": 1})
    number = next(line.split()[0] for line in command("scan", spec).splitlines() if "“" in line)
    accepted = command("scan", spec, "--accept", number).partition("feedback.jsonl: ")[2].splitlines()[0]
    assert ", ".join(f"“{word}”" for word in load_data(spec)[0].masks.words) == accepted


def test_marks_whose_writing_was_cut_short_do_not_count(tmp_path):
    lines = [
        '{"format": "xilskorch-feedback", "version": 1}',
        '{"row": "a", "shape": [1, 2, 2], "masks": [[0, 1]], "suspect": "one"}',
        '{"row": "all", "shape": [1, 2, 2], "suspect": "one", "answer": "marked"}',
        '{"row": "a", "shape": [1, 2, 2], "masks": [[1, 2]], "suspect": "two"}',
    ]
    (path := tmp_path / "f.jsonl").write_text("\n".join(lines))
    feedback = Feedback(path)
    assert (feedback.answers, [*feedback.accepted["one"]], len(feedback)) == ({"one": "marked"}, ["a", "all"], 1)


def test_a_second_thing_comes_up_once_the_first_is_accepted(tmp_path):
    X, y, _ = striped_images(400)
    X[:, :, :3, :3] = np.float32([[0, 1, 0], [1, 1, 0]])[y, :, None, None]
    for number, (x, label) in enumerate(zip(X, y, strict=True)):
        save(np.uint8(255 * x.clip(0, 1)).transpose(1, 2, 0), tmp_path / f"photos/{label}/{number}.png")
    spec = write_spec(tmp_path, {"images": "photos"}, train={"max_epochs": 1})
    number = next(line.split()[0] for line in command("scan", spec).splitlines() if "top left corner" in line)
    assert "small thing" in command("scan", spec, "--accept", number)
