"""Tables in other formats and spellings, at training and at `predict`, and what is chosen for the user."""

import gzip
import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from folders import loaded, patients, write_spec
from sklearn.metrics import log_loss
from typer.testing import CliRunner

from xilskorch import Columns, XILClassifier, load_data, reliance_score
from xilskorch.cli import app
from xilskorch.experiments.spec_file import SpecError
from xilskorch.files import TextSteps
from xilskorch.files.holdout import held_out


def visits(size=120, seed=0):
    rng = np.random.default_rng(seed)
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=size), "D")
    dose = rng.normal(size=size).round(3)
    return pd.DataFrame(
        {
            "day": day,
            "dose": np.where(rng.random(size) < 0.1, np.nan, dose),
            "city": rng.choice(["Köln", "NA", "Bern"], size),
            "code": rng.choice(["007", "010", "250"], size),
            "smoker": rng.choice(["yes", "no"], size),
            "label": np.where(dose + rng.normal(size=size) > 0, "ill", "well"),
        }
    )


VISITS = visits()


def cli(*arguments, status=0):
    result = CliRunner().invoke(app, [*map(str, arguments)])
    assert result.exit_code == status, result.output
    return result


def dated(form):
    return lambda path: VISITS.to_csv(path, index=False, date_format=form)


def with_title(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        VISITS.to_excel(book, sheet_name="Visits", index=False, startrow=2)
        book.sheets["Visits"]["A1"] = "Visits of 2023 and 2024"


def saved_twice(path):
    pd.read_csv(io.StringIO(VISITS.to_csv()), dtype=str, keep_default_na=False).to_csv(path)


WRITERS = {
    "t.xlsx": lambda path: VISITS.to_excel(path, index=False),
    "titled.xlsx": with_title,
    "t.parquet": lambda path: VISITS.astype({"dose": np.float32, "city": "category"}).to_parquet(path),
    "t.jsonl": lambda path: VISITS.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.json": lambda path: VISITS.to_json(path, orient="records", date_format="iso"),
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(VISITS.to_csv(index=False).encode())),
    "cp1252.csv": lambda path: VISITS.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252"),
    "utf-16.txt": lambda path: VISITS.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "twice.csv": saved_twice,
    "label twice.csv": lambda path: VISITS[[*VISITS, "label"]].to_csv(path, index=False),
    "american.csv": dated("%m/%d/%Y"),
    "british.csv": dated("%d/%m/%y"),
    "german.csv": dated("%d.%m.%Y %H:%M"),
    "excel.csv": dated("%d-%b-%y"),
    "prose.csv": dated("%A, %B %d, %Y"),
    "clock.csv": dated("%m/%d/%Y %I:%M:%S %p"),
    "zone.csv": dated("%Y-%m-%dT01:00:00+01:00"),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The folder of a run on the clean file."""
    folder = tmp_path_factory.mktemp("clean")
    VISITS.to_csv(folder / "t.csv", index=False)
    spec = write_spec(folder, {"table": "t.csv", "irrelevant": "city"}, runs={"auto": {}})
    (folder / "output.txt").write_text(cli("run", spec, "--out", folder).output, "utf-8")
    return folder


def answers(folder, path, *options):
    return pd.read_csv(io.StringIO(cli("predict", folder / "models/auto-0.safetensors", path, *options).stdout)).p_ill


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_a_table_in_another_format_gives_the_same_rows_and_answers(name, clean, tmp_path):
    WRITERS[name](tmp_path / name)
    encoding = {"encoding": name.split(".")[0]} if name.startswith(("cp", "utf")) else {}
    for ours, theirs in zip(loaded(tmp_path, table=name, **encoding), load_data(clean / "spec.yaml"), strict=True):
        pd.testing.assert_frame_equal(ours.X.reset_index(drop=True), theirs.X.reset_index(drop=True))
        assert ours.y.tolist() == theirs.y.tolist()
    options = [f"--set=encoding={value}" for value in encoding.values()]
    assert answers(clean, tmp_path / name, *options).equals(answers(clean, clean / "t.csv"))


def test_a_date_is_one_number_and_codes_stay_as_typed(clean):
    train = load_data(clean / "spec.yaml")[0]
    assert [*train.X] == [
        *("day", "dose", "dose=(empty)", "city=Bern", "city=Köln", "city=NA"),
        *("code=007", "code=010", "code=250", "smoker=no", "smoker=yes"),
    ]
    days = pd.to_datetime(train.cells.day).astype("int64")
    np.testing.assert_allclose(train.X.day, (days - days.mean()) / days.std(ddof=0), atol=1e-5)


def test_a_retyped_row_gets_the_same_answer_or_the_cause(clean, tmp_path):
    def answer(row, separator=","):
        (tmp_path / "new.csv").write_text(separator.join(VISITS.columns[:-1]) + f"\n{row}\n", "utf-8")
        return CliRunner().invoke(app, ["predict", str(clean / "models/auto-0.safetensors"), str(tmp_path / "new.csv")])

    expected = answer("2024-06-15,1.5,Köln,007,yes").output
    assert answer("6/15/2024,1.50,KÖLN,7,Y").output == expected
    assert answer("15.06.24;1,5;Köln;7,0;TRUE", ";").output == expected
    assert "'3/4/2024' in the column 'day' has two readings" in answer("3/4/2024,1,Bern,007,no").stderr
    assert "'45458' in the column 'day' is not a date" in answer("45458,1,Bern,007,no").stderr
    assert "'1.234' in the column 'dose' has two readings" in answer("2024-06-15;1.234;Bern;007;no", ";").stderr
    assert "never seen 'sometimes' in the column 'smoker'" in answer("2024-06-15,1,Bern,007,sometimes").stderr


def test_the_training_files_dialect_settles_what_a_later_one_leaves_open(tmp_path):
    VISITS.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y", encoding="cp1252")
    steps = loaded(tmp_path, table="t.csv", encoding="windows-1252")[0].preprocessing
    row = "day;dose;city;code;smoker\n03/04/2024;1,234;Köln;007;no\n"
    (tmp_path / "new.csv").write_text(row, "cp1252")
    expected = pd.DataFrame({"day": ["2024-04-03"], "dose": 1.234, "city": "Köln", "code": "007", "smoker": "no"})
    assert steps.read([tmp_path / "new.csv"])[0].equals(steps.from_frame(expected))
    (tmp_path / "new.csv").write_text(row, "utf-8")
    with pytest.raises(ValueError, match="is text in UTF-8, not in CP1252"):
        steps.read([tmp_path / "new.csv"])


def test_a_model_from_a_spec_takes_a_raw_frame(clean):
    net, test = XILClassifier.load(clean / "models/auto-0.safetensors"), load_data(clean / "spec.yaml")[1]
    expected = answers(clean, clean / "t.csv").to_numpy()
    for frame in (VISITS, pd.read_csv(clean / "t.csv").iloc[:, ::-1]):  # pandas makes 7 of 007, and NaN of NA
        assert net.predict_proba(frame)[:, 0] == pytest.approx(expected, abs=1e-5)
    rows = [int(name.split(":")[1]) - 2 for name in test.names]
    assert net.predict_proba(test.X)[:, 0] == pytest.approx(expected[rows], abs=1e-5)
    assert reliance_score(net, VISITS, Columns("dose")) > 0.1
    with pytest.raises(ValueError, match="lacks the column 'dose', which the model needs"):
        net.predict(VISITS.drop(columns="dose"))


def test_choices_are_shown_and_saved_and_dropping_is_the_baseline(clean):
    choices = XILClassifier.load(clean / "models/auto-0.safetensors").preprocessing_.choices
    assert {"The labels are in the column 'label'.", "These columns hold dates: day."} <= {*choices}
    checked, ran = cli("check", clean / "spec.yaml").stdout, (clean / "output.txt").read_text("utf-8")
    assert all(choice in checked and choice in ran for choice in choices)
    assert "90 of 90 training rows are marked with what must not matter. The marks cover 20.0%" in checked
    assert "the marked columns dropped" in " ".join(ran.split())


def test_the_baseline_is_a_plain_model_without_the_marked_columns(tmp_path):
    patients(240).to_csv(tmp_path / "t.csv", index=False)
    data = {"table": "t.csv", "label": "diagnosis", "groups": "patient", "irrelevant": "hospital"}
    runs = {"plain": {"xil": []}, "auto": {}, "without": {"xil": [], "data": {"drop": "hospital", "irrelevant": []}}}
    cli("run", write_spec(tmp_path, data, runs=runs, train={"max_epochs": 40}), "--out", tmp_path)
    scores = pd.read_csv(tmp_path / "results.csv", index_col="run")
    assert scores.test_accuracy.plain > 0.98
    assert scores.dropped_accuracy.auto == pytest.approx(scores.test_accuracy.without, abs=0.04)
    assert scores.dropped_accuracy.auto < 0.95


def test_the_default_model_is_not_overfitted(tmp_path):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(2400, 20)).round(2)).add_prefix("noise")
    frame = pd.concat([visits(2400), noise], axis=1)
    frame[:400].to_csv(tmp_path / "t.csv", index=False)
    frame[400:].to_csv(tmp_path / "later.csv", index=False)
    spec = write_spec(tmp_path, {"table": "t.csv", "test": "later.csv"}, model="mlp", runs={"plain": {}})
    cli("run", spec, "--out", tmp_path)
    scores, later = pd.read_csv(tmp_path / "results.csv").iloc[0], frame[400:]
    assert scores.train_accuracy - scores.test_accuracy < 0.12
    assert (
        log_loss(later.label, XILClassifier.load(tmp_path / "models/plain-0.safetensors").predict_proba(later)) < 0.63
    )


def load(folder, frame, kind="table", **data):
    pd.DataFrame(frame).to_csv(folder / "t.csv", index=False, header=data.get("header", True))
    return loaded(folder, **{kind: "t.csv"}, **data)


NOISE = np.random.default_rng(0).normal(size=60).round(4)
SORTED = np.repeat(["ill", "well"], 30)


@pytest.mark.parametrize(
    "labels", [["007", "010"], ["01", "1", "001"], ["250", "250.0"], ["NA", "EU"], ["None", "null"]]
)
def test_labels_stay_as_typed(labels, tmp_path):
    assert {*load(tmp_path, {"x": NOISE, "label": np.resize(labels, 60)})[0].y} == {*labels}


@pytest.mark.parametrize(
    "ids", [10**18 + np.arange(60), ["0" * (number % 3) + str(number // 3) for number in range(60)]]
)
@pytest.mark.parametrize("data", [{"id": "id"}, {}])
@pytest.mark.filterwarnings("ignore:The column 'id' is left out")
def test_ids_that_are_equal_as_numbers_have_keys_of_their_own(ids, data, tmp_path):
    parts = load(tmp_path, {"id": ids, "x": 1.5, "label": SORTED}, **data)
    assert len({*parts[0].X.index, *parts[1].X.index}) == 60


@pytest.mark.parametrize(
    "column",
    [
        {"id": range(60)},
        {"visit": range(500, 560)},
        {"PatientID": np.arange(60) ** 2},
        {"accession": np.arange(60) ** 2},
    ],
)
def test_a_column_that_numbers_the_rows_is_left_out_unless_it_is_wanted(column, tmp_path):
    frame, name = column | {"x": NOISE, "label": SORTED}, next(iter(column))
    train = load(tmp_path, frame)[0]
    assert [*train.X] == ["x"]
    assert any(f"{name!r} is left out" in choice for choice in train.preprocessing.choices)
    assert name in load(tmp_path, frame, numbers=name)[0].X
    assert name in load(tmp_path, frame, irrelevant=name)[0].X


def test_columns_are_not_guessed_wrongly(tmp_path):
    with pytest.raises(SpecError, match=r"Name the column .* that holds the labels: x, y, species"):
        load(tmp_path, {"x": NOISE, "y": np.arange(60) % 5, "species": SORTED})
    for name in ("text", "review"):
        frame = {
            name: [f"film {n} is good" for n in range(60)],
            "url": [f"https://example.org/reviews/{n}" for n in range(60)],
        }
        assert load(tmp_path, frame | {"label": SORTED}, "texts")[0].X[0].startswith("film")


def test_no_row_is_lost_and_numbers_may_name_columns(tmp_path):
    frame = pd.DataFrame(np.tile(NOISE[:, None], 6)).assign(label=np.arange(60) % 2)
    assert [*load(tmp_path, frame)[0].X] == [*"012345"]
    frame.iloc[:5, 1:6] = np.nan
    assert sum(map(len, load(tmp_path, frame, header=False, label=-1))) == 60
    frame.to_csv(tmp_path / "t.csv", index=False, header=False)
    assert sum(map(len, loaded(tmp_path, table="t.csv", label=-1))) == 60


def test_tiny_numbers_and_repeated_names(tmp_path):
    (tmp_path / "t.csv").write_text("p,p,label\n" + "1e-120,1,a\nNA,2,b\n" * 4)
    assert loaded(tmp_path, table="t.csv")[0].cells.min().to_dict() == {"p": 1e-120, "p.1": 1}


def test_one_column_of_texts_is_not_split(tmp_path):
    (tmp_path / "t.csv").write_text('text\ngood; very good\n"bad, so ""bad"""\ndull; slow, long\n')
    assert TextSteps().read([tmp_path / "t.csv"])[0].tolist() == [
        "good; very good",
        'bad, so "bad"',
        "dull; slow, long",
    ]


def test_several_sheets_need_a_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        VISITS[:40].to_excel(book, sheet_name="2023", index=False)
        VISITS[40:].to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(SpecError, match=r"several sheets: 2023, 2024\. Name one as sheet"):
        loaded(tmp_path, table="t.xlsx")
    assert sum(map(len, loaded(tmp_path, table="t.xlsx", sheet=2024))) == 80


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.jsonl", "t.csv.gz", "t.xls"])
def test_a_damaged_table_is_named(name, tmp_path):
    (tmp_path / name).write_text("x,label\n1,a\n")
    with pytest.raises(SpecError, match=rf"data\.table: .*{name}"):
        loaded(tmp_path, table=name)


def test_a_split_needs_no_memory_for_rows_times_classes():
    y = np.arange(10_000) % 2000
    tracemalloc.start()
    is_test = held_out(y, np.zeros(len(y), bool), [], 0.25, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (is_test.sum(), peak < 500 * len(y)) == (2500, True)
