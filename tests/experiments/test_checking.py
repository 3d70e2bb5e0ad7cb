"""What `check` shows and refuses before training, and results that were damaged after it."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from folders import loaded, patients, photos, reviews, save, write_spec
from PIL import Image
from typer.testing import CliRunner

from xilskorch.cli import app


def cli(*arguments, status=0):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_check_counts_and_draws_the_marks_on_photos(tmp_path):
    save(photos(tmp_path)["dog/01"][::-1], tmp_path / "later/dog/new.png")
    for name, rows in (("00", 2), ("01", 5), ("02", 10)):
        save(np.arange(20)[:, None].repeat(30, 1) < rows, tmp_path / f"masks/{name}.png")
    spec = write_spec(tmp_path, {"images": "photos", "masks": "masks", "test": {"images": "later"}})
    output = cli("check", spec, "--out", tmp_path / "out")
    assert "Photos are stretched to 30×20, in RGB" in output
    assert "3 of 12 training rows are marked with what must not matter" in output
    assert "cover 25.0% of such a row (from 10.0% to 50.0%)" in output
    assert Image.open(tmp_path / "out/marks.png").width > 400


def test_check_shows_marked_words_and_refuses_marks_that_the_model_never_reads(tmp_path):
    texts = reviews(tmp_path)
    spec = write_spec(tmp_path, {"texts": "reviews.tsv", "irrelevant": "york"}, model={"pretrained": "tiny"})
    assert "  [york] " in cli("check", spec, "--out", tmp_path / "out")
    late = [f"{'a film ' * 10}{text} {number}" for number, text in enumerate(texts)]
    pd.DataFrame({"text": late, "label": np.arange(200) % 2}).to_csv(tmp_path / "reviews.tsv", sep="\t")
    for command in ("check", "run"):
        assert "lie past where the text is truncated" in cli(command, spec, "--out", tmp_path / "out", status=2)


def test_copies_in_the_test_folder_are_said_and_not_scored(tmp_path):
    images = photos(tmp_path)
    save(images["cat/00"], tmp_path / "later/cat/again.bmp")
    save(images["dog/01"], tmp_path / "later/dog/again.png")
    spec = write_spec(tmp_path, {"images": "photos", "test": "later"})
    assert "All test rows are copies" in cli("run", spec, "--out", tmp_path / "out", status=2)
    save(images["dog/01"][::-1], tmp_path / "later/dog/new.png")
    with pytest.warns(UserWarning, match="2 of the 3 test rows are copies of training rows, such as cat/again"):
        assert loaded(tmp_path, images="photos", test="later")[1].names.tolist() == ["dog/new.png"]


def test_copies_of_a_tables_rows_under_new_ids_are_not_scored(tmp_path):
    frame = patients(80).drop(columns="patient")
    frame.rename_axis("case").to_csv(tmp_path / "t.csv")
    pd.concat([frame[:3], frame[3:5].assign(marker=9.5)]).set_axis(range(5)).rename_axis("case").to_csv(
        tmp_path / "later.csv"
    )
    with pytest.warns(UserWarning, match="3 of the 5 test rows are copies"):
        train, test = loaded(tmp_path, table="t.csv", test="later.csv", label="diagnosis", id="case")
    assert (test.names.tolist(), {*train.X.index} & {*test.X.index}) == (["3", "4"], set())


@pytest.fixture
def finished(tmp_path):
    patients(80).replace("ill", "病").to_csv(tmp_path / "t.csv", index=False)
    data = {"table": "t.csv", "label": "diagnosis", "groups": "patient", "irrelevant": "hospital"}
    command = "run", write_spec(tmp_path, data, runs={"auto": {}}, train={"max_epochs": 1}), "--out", tmp_path / "out"
    cli(*command)
    return command


@pytest.mark.parametrize("name", ["record.json", "picture.npz", "evidence.npz", "model.safetensors", "verdict-*"])
def test_a_damaged_job_is_made_again(name, finished, tmp_path):
    path = next(tmp_path.glob(f"out/jobs/*/{name}"))
    size = path.stat().st_size
    os.truncate(path, 50)
    cli("report", tmp_path / "out")
    cli(*finished)
    assert path.stat().st_size == pytest.approx(size, abs=20)
    cli("predict", tmp_path / "out/models/auto-0.safetensors", tmp_path / "t.csv")


def test_a_failed_write_names_its_file_and_leaves_no_part(finished, tmp_path):
    (tmp_path / "out/explanations.png").unlink()
    (tmp_path / "out/explanations.png").mkdir()
    assert "explanations.png: Is a directory" in cli(*finished, status=2)
    assert not [*tmp_path.glob("out/*.part")]


def test_redirected_output_is_utf_8_under_any_code_page(finished, tmp_path):
    command = (
        sys.executable,
        "-m",
        "xilskorch",
        "predict",
        tmp_path / "out/models/auto-0.safetensors",
        tmp_path / "t.csv",
    )
    printed = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "p_病" in printed.stdout.decode()
