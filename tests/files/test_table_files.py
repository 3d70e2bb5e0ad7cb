import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from folders import loaded, patients, reviews, write_spec
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from xilskorch.cli import app
from xilskorch.experiments.spec_file import SpecError
from xilskorch.files.holdout import held_out
from xilskorch.files.tables.table import Table

DATA = {"table": "t.csv", "label": "diagnosis", "groups": "patient", "irrelevant": ["hospital"]}
FRAME = patients(80)


def load(folder, text, **data):
    (folder / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return loaded(folder, **DATA | data)


def csv(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def test_features_are_fitted_on_training_rows_and_a_mask_covers_a_whole_column(tmp_path):
    train, test = load(tmp_path, csv(), irrelevant=["hospital", "WEIGHT"], relevant="mark*")
    assert [*train.X] == [
        *("marker", "weight", "weight=(empty)", "hospital=North", "hospital=South"),
        *("smoker=(empty)", "smoker=no", "smoker=yes"),
    ]
    assert (test.masks.tolist(), test.reward_masks.tolist()) == ([[0, 1, 1, 1, 1, 0, 0, 0]], [[1, *[0] * 7]])
    seen, own = (FRAME.iloc[[int(name.split(":")[1]) - 2 for name in part.names]] for part in (train, test))
    weight = (own.weight.fillna(seen.weight.median()) - seen.weight.mean()) / seen.weight.std(ddof=0)
    np.testing.assert_allclose(test.X.weight, weight, atol=1e-6)
    assert test.X["smoker=yes"].tolist() == (own.smoker == "yes").tolist()
    assert test.y.tolist() == own.diagnosis.tolist()
    assert (len(own), {*seen.patient} & {*own.patient}) == (20, set())
    assert load(tmp_path, csv(), mean=0, std=[1, 2])[1].X.marker.tolist() == pytest.approx(own.marker.tolist())


GROUPED = FRAME.assign(weight=FRAME.weight.map(lambda value: "n/a" if pd.isna(value) else f"{value:,.1f}"))
SAVED = {
    "semicolons": csv(sep=";"),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "bom and crlf": "\ufeff" + csv(lineterminator="\r\n"),
    "cr": csv(lineterminator="\r"),
    "empty rows": "\n\n" + csv().replace("\np3,", "\n,,,,,\n\np3,") + ",,,,,\n",
    "title": "Study 7, first wave\n\n" + csv(),
    "padded title": "Study 7;;;;;\nExported;2026;;;;\n;;;;;\n" + csv(sep=";", decimal=","),
    "excel's hint": "sep=;\n" + csv(sep=";"),
    "upper case header": csv(FRAME.rename(columns=str.upper)),
    "spaces": csv().replace(",", " , "),
    "thousands": csv(GROUPED),
    "empty column": csv(FRAME.assign(**{"": ""}).iloc[:, [0, 6, *range(1, 6)]]),
    "row numbers": csv(index=True),
    "trailing separator": csv().replace("\n", ",\n"),
    "all quoted": csv(quoting=1),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_same_rows(form, tmp_path):
    for ours, clean in zip(load(tmp_path, SAVED[form]), load(tmp_path, csv()), strict=True):
        assert ours.X.rename(columns=str.lower).equals(clean.X.rename(columns=str.lower))
        assert (ours.y.tolist(), ours.masks.tolist()) == (clean.y.tolist(), clean.masks.tolist())


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_are_read_in_any_locale(tmp_path_factory, cents, marks):
    cells = [f"{value / 100:,.2f}".translate(str.maketrans(",.", marks)) for value in cents]
    (path := tmp_path_factory.getbasetemp() / "numbers.csv").write_text("a;b\n" + "".join(f"{c};x\n" for c in cells))
    assert Table(path, ["a"]).numbers("a").tolist() == [value / 100 for value in cents]


def changed(column, row, value):
    frame = FRAME.astype(object)
    frame.loc[row, column] = value
    return csv(frame)


@pytest.mark.parametrize(
    ("text", "data", "message"),
    [
        (changed("marker", 3, "<0.5"), {}, r"data\.table: .*line 5: '<0\.5' in the column 'marker' is not a number"),
        (changed("diagnosis", 3, ""), {}, r"data\.label: .*line 5: .* is no label"),
        (changed("diagnosis", 3, "ILL"), {}, "line 5: 'ILL' .* also stands as 'ill'. Set letter_case"),
        (changed("hospital", 3, "Ｓouth."), {}, "line 5: .* also stands as 'South'"),
        (changed("patient", 3, ""), {}, r"data\.groups: .*line 5"),
        (csv(FRAME.assign(marker="1,234", weight=1), sep=";"), {}, "line 2: '1,234' .* has two readings"),
        (csv() + "a,b,c,d,e,f,g\n", {}, "line 82: This row has 7 cells"),
        (csv() + csv(), {}, "line 82: The header stands here again"),
        (csv() + '"a,b\n', {}, "line 82: A quote is out of place"),
        (csv().replace("weight", "Diagnosis"), {}, "several columns named 'diagnosis'"),
        (csv().replace("North", "Nörth").encode("cp1252"), {}, "not text in UTF-8. Set encoding: cp1252"),
        ("", {}, "is empty"),
        (csv(), {"label": "diagnose"}, r"data\.label: .*Did you mean 'diagnosis'"),
        (csv(), {"label": None}, r"data\.label: Name the column"),
        (csv(), {"label": "marker"}, r"data\.label: There are \d+ different labels"),
        (csv(), {"label": 9}, "from 0 to 5"),
        (csv(), {"irrelevant": ["hospitl"]}, r"data\.irrelevant: .*Did you mean 'hospital'"),
        (csv(), {"id": "hospital"}, r"data\.id: .*names two rows"),
        (csv(), {"test": "t.csv"}, r"data\.test: The group 'p0' has training and test rows"),
        (csv(), {"test": "none.csv"}, r"data\.test: .*none\.csv cannot be read"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_or_ambiguous_table_is_explained(text, data, message, tmp_path):
    with pytest.raises(SpecError, match=message):
        load(tmp_path, text, **data)


def test_the_remedies_work(tmp_path):
    assert {*load(tmp_path, changed("diagnosis", 3, "ILL"), letter_case="ignore")[0].y} == {"healthy", "ill"}
    assert {
        *load(tmp_path, csv(FRAME.assign(marker="1,234"), sep=";"), decimal=",", drop="weight")[0].cells.marker
    } == {1.234}
    assert "marker=7.0" in load(tmp_path, csv(FRAME.assign(marker=7.0)), categories="marker")[0].X
    with pytest.warns(UserWarning, match="'note' is left out"):
        assert "note" not in load(tmp_path, csv(FRAME.assign(note=[f"n{n}" for n in range(80)])))[0].cells


def test_a_test_file_is_read_like_the_training_file(tmp_path):
    later = FRAME[:4].assign(patient="new", hospital=["NORTH", "East", "South", "South"], diagnosis="Ill", weight=7)
    (tmp_path / "later.csv").write_text(csv(later.iloc[:, ::-1].rename(columns=str.title), sep=";", decimal=","))
    train, test = load(tmp_path, csv(), test="later.csv")
    assert (len(train), [*test.X], test.y.tolist()) == (80, [*train.X], ["ill"] * 4)
    assert test.X.marker.tolist() == train.X.marker[:4].tolist()
    assert test.X.filter(like="hospital").to_numpy().tolist() == [[1, 0], [0, 0], [0, 1], [0, 1]]


@given(st.integers(0, 999), st.integers(2, 6), st.sampled_from([0.1, 0.25, 0.5]), st.sampled_from([1, 4]))
def test_a_split_is_stratified_and_keeps_groups_together_and_every_class_in_training(seed, n_classes, share, size):
    rng, groups = np.random.default_rng(seed), np.arange(241) // size
    y, annotated = rng.integers(n_classes, size=241)[groups], (rng.random(241) < 0.2)[groups]
    y[-1] = n_classes
    is_test = held_out(y, annotated, [groups], share, seed)
    assert not {*groups[is_test]} & {*groups[~is_test]}
    assert {*y[~is_test]} == {*y}
    strata = [(y == label) & (annotated == flag) for label in range(n_classes) for flag in (False, True)]
    assert all(abs(is_test[rows].sum() - share * rows.sum()) <= size + 1 for rows in [*strata, annotated, y >= 0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '"a" film, by me\t1\nit is 5" wide\t0\n"open\t1\nshut"\t0\n',
            ['"a" film, by me', 'it is 5" wide', '"open', 'shut"'],
        ),
        ('label\treview\n1\t"two\nlines"\n0\t"a ""b"""\n1\tnull\n0\t\n', ["two\nlines", 'a "b"', "null", ""]),
        ('Reviews\ntext,y\n"a; b, c",1\nd; e,0\nf; g,1\nh; i,0\n', ["a; b, c", "d; e", "f; g", "h; i"]),
    ],
)
def test_texts_with_and_without_quoting_and_header(text, expected, tmp_path):
    (tmp_path / "t.tsv").write_text(text)
    train = loaded(tmp_path, texts="t.tsv", test="t.tsv")[0]
    assert (train.X.tolist(), train.y.tolist()) == (expected, [1, 0, 1, 0])


def run(folder, data, **rest):
    result = CliRunner().invoke(app, ["run", str(write_spec(folder, data, **rest)), "--out", str(folder / "out")])
    assert result.exit_code == 0, result.output
    return pd.read_csv(folder / "out/results.csv", index_col="run")


def test_a_table_spec_removes_a_column_also_in_a_search(tmp_path):
    frame = patients()
    frame.loc[0, "diagnosis"] = "rare"
    frame.to_csv(tmp_path / "t.csv", index=False)
    runs = {
        "vanilla": {"xil": []},
        "auto": {},
        "with_fast_kernels": {"search": {"grid": {"xil__ce__lam": [1, 2]}, "cv": 2}},
    }
    results = run(tmp_path, DATA, runs=runs, model="mlp")
    assert results.reliance["vanilla"] > 0.2 > 0.05 > results.reliance[["auto", "with_fast_kernels"]].max()
    assert (tmp_path / "out/explanations.png").exists()


def test_a_text_spec_removes_a_word(tmp_path):
    reviews(tmp_path)
    data = {"texts": "reviews.tsv", "text": "Text", "label": "Sentiment", "irrelevant": ["York"]}
    results = run(tmp_path, data, model={"pretrained": "tiny"}, train={"lr": 0.003, "max_epochs": 20})
    assert results.counterfactual_accuracy["auto"] > 0.95 > results.counterfactual_accuracy["vanilla"]
    with pytest.raises(SpecError, match=r"data\.irrelevant: No text has the word 'yrok'"):
        loaded(tmp_path, **data | {"irrelevant": ["york", "yrok"]})


def test_sst2_and_imdb_load_as_they_lie(tmp_path, large_data):
    folder = Path(os.environ["XILSKORCH_DATA"]).absolute()
    data = {"texts": str(folder / "sst2/train.tsv"), "test": str(folder / "sst2/test.tsv"), "irrelevant": "movie"}
    with pytest.warns(UserWarning, match="2 of the 1821 test rows are copies"):
        train, test = loaded(tmp_path, **data)
    assert (len(train), len(test), test.X[0][:11], {*train.y}) == (6920, 1819, "no movement", {0, 1})
    reviews(tmp_path)
    options = {"model": {"pretrained": "tiny"}, "train": {"max_epochs": 1, "batch_size": 512}, "runs": {"auto": {}}}
    assert run(tmp_path, data | {"text": 0, "label": 1}, **options).notna().all(axis=None)
    path = folder / "counterfactual-imdb/dev_paired.tsv"
    parts = loaded(tmp_path, texts=str(path), label="sentiment", groups="batch_id")
    assert sorted([*parts[0].X, *parts[1].X]) == sorted(pd.read_csv(path, sep="\t").Text.str.strip())
