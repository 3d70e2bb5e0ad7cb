import io
import json
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
import zoo
from folders import patients, photos, reviews, write_spec
from networks import cnn, mlp, quiet, weights
from safetensors import safe_open
from torch import nn
from typer.testing import CliRunner

from xilskorch import RRRG, Method, Penalty, XILClassifier, XILRegressor, load_data
from xilskorch.augment import Crop
from xilskorch.callbacks import OneCycle
from xilskorch.cli import app
from xilskorch.models import MLP, ConvNet, ViT

STORED = Path(__file__).parents[1] / "stored"
RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.normal(size=(40, 2, 16, 16)).astype(np.float32), np.array(["b", "a", "c", "a"] * 10)
TEXTS = ["a good film", "bad , by Spielberg", "new york cafe", "Don't"] * 10
FRAME = pd.DataFrame(IMAGES[:, 0, 0, :3], columns=[*"xyz"])
CASES = {
    "conv_net": lambda: (quiet(ConvNet, module__channels=(3, 4), module__hidden=8), IMAGES),
    "mlp": lambda: (quiet(MLP(hidden=[4, 3], dropout=0.5)), FRAME),
    "vit": lambda: (quiet(ViT(width=8, heads=2)), IMAGES),
    "bert": lambda: (quiet(zoo.bert().float(), tokenizer=zoo.tokenizer()), TEXTS),
    "gpt2": lambda: (quiet(zoo.gpt2("eager")), dict(zoo.tokenizer()(TEXTS, padding=True, return_tensors="np"))),
    "hf_vit": lambda: (quiet(zoo.vit(image_size=16)), IMAGES),
}
ANSWER = """
import pickle, sys, torch
from xilskorch import XILClassifier
cases = pickle.load(open("cases.pickle", "rb"))
pickle.load = pickle.loads = torch.load = None
nets = {name: XILClassifier.load(name + ".safetensors") for name in cases}
answers = {
    name: (nets[name].explain(X[:5] if name == "conv_net" else X), nets[name].predict_proba(X), nets[name].predict(X))
    for name, X in cases.items()
}
sys.stdout.buffer.write(pickle.dumps(answers))
"""


def cli(*arguments, status=0):
    result = CliRunner().invoke(app, [*map(str, arguments)])
    assert result.exit_code == status, result.output or result.exception
    return result


def rewrite(path, change):
    with safe_open(path, "pt") as file:
        contents = json.loads(file.metadata()["xilskorch"])
    change(contents)
    path.write_bytes(safetensors.torch.save(safetensors.torch.load_file(path), {"xilskorch": json.dumps(contents)}))


def test_saved_models_predict_and_explain_identically_in_a_new_process(tmp_path):
    fitted = {name: (net.fit(X, LABELS), X) for name, make in CASES.items() for net, X in [make()]}
    for name, (net, _) in fitted.items():
        net.save(tmp_path / f"{name}.safetensors")
    (tmp_path / "cases.pickle").write_bytes(pickle.dumps({name: X for name, (_, X) in fitted.items()}))
    result = subprocess.run([sys.executable, "-c", ANSWER], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    for name, (maps, probabilities, labels) in pickle.loads(result.stdout).items():
        net, X = fitted[name]
        assert np.array_equal(probabilities, net.predict_proba(X)), name
        assert labels.tolist() == net.predict(X).tolist()
        assert all(map(np.array_equal, maps, net.explain(X[:5] if name == "conv_net" else X), strict=True)), name


def test_parameters_and_history_come_back_and_training_goes_on_as_it_would_have(tmp_path, images):
    X, y, masks, _ = images
    params = {"xil": [("rrr", 2), (RRRG(), 1.0), (Penalty("saliency", "energy"), 3)], "class_weight": {0: 2.0}}
    params |= {"augment": [Crop(1), "flip"], "optimizer": torch.optim.SGD, "lr": 0.01, "optimizer__weight_decay": 0.1}
    module = cnn()
    module[0].bias.requires_grad_(False)
    net = quiet(module, **params).fit(X, y, masks)
    net.save(path := tmp_path / "net.safetensors")
    state = torch.get_rng_state()
    loaded = XILClassifier.load(path, module=cnn)
    assert torch.equal(state, torch.get_rng_state())
    assert {name: loaded.get_params()[name] for name in params} == params
    assert (loaded.xil_, loaded.history[:, "rrr"]) == (net.xil_, net.history[:, "rrr"])
    assert torch.equal(*(weights(own.partial_fit(X, y, masks=masks)) for own in (net, loaded)))


class Own(Method):
    def __call__(self, probe, masks):
        return probe.loss


def test_what_a_file_cannot_hold_is_asked_for(tmp_path, table):
    path = tmp_path / "net.safetensors"
    quiet(mlp, module__n_in=5, xil=[Own()], callbacks=[OneCycle(0.3)]).fit(*table).save(path)
    with pytest.raises(ValueError, match="Sequential, cannot be rebuilt"):
        XILClassifier.load(path)
    with pytest.raises(ValueError, match="not those of this Sequential"):
        XILClassifier.load(path, mlp(4))
    loaded = XILClassifier.load(path, mlp)
    assert (loaded.callbacks[0].warm_up, loaded.module_options_) == (0.3, {"n_in": 5})
    with pytest.warns(UserWarning, match="saved without its xil"):
        loaded.partial_fit(*table[:2])
    assert XILClassifier.load(path, mlp, xil=[Own()]).left_out_ == ()
    quiet(MLP, predict_nonlinearity=torch.sigmoid).fit(*table).save(path)
    with pytest.raises(ValueError, match="predict_nonlinearity"):
        XILClassifier.load(path)
    (module := MLP()).body[1] = nn.Tanh()
    quiet(module).fit(*table).save(path)
    with pytest.raises(ValueError, match="MLP, cannot be rebuilt"):
        XILClassifier.load(path)


def test_no_name_in_a_file_is_imported(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    net, X = CASES["bert"]()
    net.fit(X, LABELS).save(path := tmp_path / "net.safetensors")
    planted = {"auto_map": {"AutoModelForSequenceClassification": "planted.Net"}, "_attn_implementation": "planted"}
    rewrite(path, lambda contents: contents["module"]["config"].update(planted))
    rewrite(path, lambda contents: contents["params"].update(tokenizer="planted", module="planted"))
    assert np.array_equal(XILClassifier.load(path).predict_proba(X), net.predict_proba(X))
    rewrite(path, lambda contents: contents["params"].update(optimizer={"class": "planted.Net"}))
    with pytest.raises(ValueError, match="is damaged"):
        XILClassifier.load(path)


def test_other_files_are_refused(tmp_path, table):
    quiet(MLP).fit(*table).save(path := tmp_path / "net.safetensors")
    whole = path.read_bytes()
    rewrite(path, lambda contents: contents.update(version=99))
    with pytest.raises(ValueError, match="format 99, which needs a later xilskorch"):
        XILClassifier.load(path)
    for contents in (whole[:-9], pickle.dumps(MLP()), b""):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="not a model that"):
            XILClassifier.load(path)


@pytest.mark.parametrize("kind", ["images", "table", "texts"])
def test_a_model_of_format_1_still_answers_as_it_did(kind):
    net = XILClassifier.load(STORED / f"{kind}-1.safetensors")
    X, _ = net.preprocessing_.read([STORED / {"images": "photos", "table": "table.csv", "texts": "texts.csv"}[kind]])
    expected = json.loads((STORED / "answers-1.json").read_text())[kind]
    assert net.predict(X).tolist() == expected["labels"]
    np.testing.assert_allclose(net.predict_proba(X), expected["probabilities"], atol=1e-5)


def test_models_of_format_2_still_answer_as_they_did():
    expected = json.loads((STORED / "answers-2.json").read_text())
    numbers, labels = (
        XILRegressor.load(STORED / "numbers-2.safetensors"),
        XILClassifier.load(STORED / "labels-2.safetensors"),
    )
    np.testing.assert_allclose(numbers.predict(np.eye(3)), expected["numbers"], rtol=0, atol=1e-2)
    np.testing.assert_allclose(labels.predict_proba(np.eye(3)), expected["labels"], atol=1e-5)
    assert [*labels.output_classes_] == ["drain", "collapse"]


def trained(folder, data, **rest):
    """The saved model of a spec, its test rows, and its test accuracy."""
    spec = write_spec(folder, data, **{"runs": {"a/b": {}}, "train": {"max_epochs": 2}} | rest)
    cli("run", spec, "--out", folder / "out")
    accuracy = pd.read_csv(folder / "out/results.csv").test_accuracy[0]
    return folder / "out/models/a%2Fb-0.safetensors", load_data(spec)[1], accuracy


def assert_predicts(printed, model, test, names):
    frame = pd.read_csv(io.StringIO(printed), index_col="name").loc[names]
    np.testing.assert_allclose(frame.iloc[:, 1:], XILClassifier.load(model).predict_proba(test.X), atol=2e-6)


def test_predict_on_photos(tmp_path, monkeypatch):
    photos(tmp_path)
    monkeypatch.chdir(tmp_path)
    model, test, _ = trained(tmp_path, {"images": "photos", "size": 16}, model="conv_net")
    assert_predicts(cli("predict", model, "photos").stdout, model, test, "photos/" + test.names)
    (tmp_path / "photos/cat/00.png").rename("=1+1;@x.png")
    for _ in range(2):
        cli("predict", model, "=1+1;@x.png", "photos/dog/*.PNG", "--explain", "grad_cam", "--out", "p")
    assert Path("p/earlier-1/predictions.csv").read_text().splitlines()[1].startswith('"\'=1+1;@x.png",')
    assert (np.load("p/explanations/grad_cam.npy").shape, len([*Path("p/explanations").glob("*.png")])) == (
        (7, 16, 16),
        7,
    )
    assert "no images at" in cli("predict", model, "fotos", status=2).stderr
    assert "Did you mean 'lime'" in cli("predict", model, "photos", "--explain", "lim", "--out", "q", status=2).stderr
    assert not Path("q").exists()


def test_predict_on_a_table_in_another_format_without_labels(tmp_path):
    frame = patients().assign(id=[f"n{n}" for n in range(240)]).replace("ill", "=ill")
    frame.to_csv(tmp_path / "t.csv", index=False)
    model, test, _ = trained(tmp_path, {"table": "t.csv", "label": "diagnosis", "groups": "patient", "id": "id"})
    new = frame.drop(columns="diagnosis").iloc[::-1, ::-1].rename(columns=str.upper)
    new.to_csv(path := tmp_path / "new.csv", index=False, sep=";", decimal=",")
    assert_predicts(printed := cli("predict", model, path).stdout, model, test, test.names)
    assert '"\'=ill"' in printed
    cli("predict", model, path, "--explain", "saliency", "--out", tmp_path / "p")
    assert [*pd.read_csv(tmp_path / "p/explanations/saliency.csv")] == [
        "name",
        "marker",
        "weight",
        "hospital",
        "smoker",
    ]
    new.assign(HOSPITAL="East").to_csv(path)
    assert "never seen 'East'" in cli("predict", model, path).stderr
    new.drop(columns="MARKER").to_csv(path)
    assert "lacks the column 'marker', which the model needs" in cli("predict", model, path, status=2).stderr


def test_predict_on_texts(tmp_path):
    reviews(tmp_path)
    model, test, _ = trained(tmp_path, {"texts": "reviews.tsv"}, model={"pretrained": "tiny"})
    assert_predicts(cli("predict", model, tmp_path / "reviews.tsv").stdout, model, test, test.names)
    (tmp_path / "new.txt").write_text("a <b> film\n\n= good\n")
    cli("predict", model, tmp_path / "new.txt", "--explain", "saliency", "--out", tmp_path / "p")
    assert pd.read_csv(tmp_path / "p/explanations/saliency.csv").word.tolist() == [*"a<b>", "film", "'=", "good"]
    assert "&lt;" in (tmp_path / "p/explanations/words.html").read_text()


def test_predict_with_a_model_from_python(tmp_path):
    net = quiet(MLP).fit(FRAME, LABELS)
    net.save(model := tmp_path / "net.safetensors")
    FRAME.to_csv(tmp_path / "t.csv")
    assert pd.read_csv(io.StringIO(cli("predict", model, tmp_path / "t.csv").stdout)).prediction.tolist() == [
        *net.predict(FRAME)
    ]
    net.fit(IMAGES, LABELS).save(model)
    np.save(tmp_path / "x.npy", IMAGES)
    assert pd.read_csv(io.StringIO(cli("predict", model, tmp_path / "x.npy").stdout)).prediction.tolist() == [
        *net.predict(IMAGES)
    ]
    assert ".npy" in cli("predict", model, tmp_path / "t.csv", status=2).stderr


def test_a_spec_starts_from_weights_with_their_preprocessing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos(tmp_path)
    (tmp_path / "own_net.py").write_text(
        "from torch import nn\n"
        "def Net(slope=0.0):\n"
        "    return nn.Sequential(nn.Flatten(), nn.Linear(192, 4), nn.LeakyReLU(slope), nn.Linear(4, 2))\n"
    )
    own, frozen = {"class": "own_net.Net", "slope": 0.7}, {"max_epochs": 1, "lr": 0.0}
    trained(tmp_path, {"images": "photos", "size": 8}, model=own)[0].rename("first.safetensors")
    expected = cli("predict", "first.safetensors", "photos", "--module", "own_net.Net").stdout
    assert "--module" in cli("predict", "first.safetensors", "photos", status=2).stderr
    state = safetensors.torch.load_file("first.safetensors")
    torch.save({"epoch": 3, "state_dict": {f"module.{key}": value for key, value in state.items()}}, "first.pt")
    for file, data in (("first.safetensors", {"test": 0.5}), ("first.pt", {"size": 8})):
        model = trained(tmp_path, {"images": "photos"} | data, model=own | {"weights": file}, train=frozen)[0]
        assert cli("predict", model, "photos", "--module", "own_net.Net").stdout == expected
    torch.save(nn.Linear(2, 2), "whole.pt")
    for file, message in (("whole.pt", "state_dict()"), ("none.pt", "There is no file")):
        spec = write_spec(tmp_path, {"images": "photos"}, model=own | {"weights": file})
        assert all(part in cli("run", spec, status=2).stderr for part in ("model.weights:", message))


def test_a_saved_model_is_tested_on_rows_that_it_has_not_seen_and_is_not_moved_from_under_its_spec(tmp_path):
    photos(tmp_path, count=20)
    model, test, _ = trained(tmp_path, {"images": "photos", "test": 0.4}, seeds=[0])
    spec = write_spec(tmp_path, {"images": "photos"}, model={"weights": str(model)}, seeds=[7])
    assert sorted(load_data(spec)[1].names) == sorted(test.names)
    assert "Choose another --out" in cli("run", spec, "--out", tmp_path / "out", status=2).stderr
    (tmp_path / "photos" / test.names[0]).unlink()
    with pytest.warns(UserWarning, match="not those that the weights were tested on"):
        load_data(spec)
    (own := model.with_name("mine.py")).touch()
    trained(tmp_path, {"images": "photos"})
    assert own.exists()
    assert (tmp_path / "out/earlier-1/models" / model.name).exists()


@pytest.mark.parametrize("labels", [[False, True], [-1.0, 1.0], ["1", "é"], np.array(["2020-01", "2021-06"], "M8[M]")])
def test_labels_come_back_as_they_were(labels, tmp_path, table):
    net = quiet(MLP).fit(table[0], np.asarray(labels)[table[1]])
    net.save(path := tmp_path / "new/net.safetensors")
    np.testing.assert_array_equal(XILClassifier.load(path).predict(table[0]), net.predict(table[0]), strict=True)


def test_a_table_model_of_format_1_keeps_its_reading_of_ids_dates_and_codes(tmp_path):
    model, table = STORED / "codes-1.safetensors", STORED / "codes.csv"
    found = pd.read_csv(io.StringIO(cli("predict", model, table).stdout))
    assert found.p_7[:3].tolist() == pytest.approx([0.486288, 0.543334, 0.532396], abs=1e-5)
    with warnings.catch_warnings(action="error", category=UserWarning):
        test = load_data(write_spec(tmp_path, {"table": str(table)}, model={"weights": str(model)}))[1]
    assert ({*test.y}, min(test.X.index)) == ({7, 10}, "00de34a01c646c666405")


def test_a_model_opens_after_transformers_has_renamed_its_weights(tmp_path):
    images = np.random.default_rng(0).normal(size=(2, 3, 32, 32))
    found = XILClassifier.load(STORED / "vit-1-transformers-5.0.0.safetensors").predict_proba(images)
    assert found[:, 0] == pytest.approx([0.17288, 0.18578], abs=1e-4)
