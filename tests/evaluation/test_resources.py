"""Devices, precision, memory and progress."""

import csv
import io
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
import transformers
import zoo
from networks import Residual, cnn, mlp, quiet, weights
from sklearn.base import clone
from steps import one_step

from xilskorch import explain, reliance_score, wr_score
from xilskorch.evaluation import context, overlap
from xilskorch.evaluation.metrics import wr_details
from xilskorch.explainers import LIME, IntegratedGradients
from xilskorch.files import TextSteps
from xilskorch.refills.spreading.pretrained import load_vision_model


def test_auto_device_survives_cloning_pickling_and_loading(table, tmp_path):
    net = quiet(mlp, device="auto").fit(*table)
    net.save_params(f_params=tmp_path / "weights.pt")
    loaded = clone(net).initialize()
    loaded.load_params(f_params=tmp_path / "weights.pt")
    for other in (loaded, pickle.loads(pickle.dumps(net))):
        assert other.device == "auto"
        assert torch.equal(weights(other), weights(net))
    assert net.set_params(module__n_out=3).device == "auto"
    assert next(net.initialize().module_.parameters()).is_cpu != torch.accelerator.is_available()


@pytest.mark.parametrize("method", ["rrr", "rrr_g", "rbr", "cdep", "hint", "consistency", "masked_adversary"])
@pytest.mark.parametrize("build", [lambda: cnn(torch.nn.Tanh), Residual], ids=["cnn", "residual"])
def test_a_mixed_precision_step_is_near_the_exact_one(build, method, images):
    module, data = build(), [part.repeat(4, axis=0) for part in images]
    exact, mixed = (one_step(module, [(method, 1.0)], *data, mixed_precision=on)[1] for on in (False, True))
    assert mixed.dtype == torch.float32
    assert 1e-4 < (mixed - exact).norm() / exact.norm() < 0.3


def test_mixed_precision_leaves_predictions_exact(images):
    net = quiet(cnn, mixed_precision=True).fit(*images[:3])
    expected = net.module_(torch.tensor(images[0]).float()).softmax(1).detach()
    np.testing.assert_allclose(net.predict_proba(images[0]), expected, atol=1e-6)


@pytest.mark.parametrize("room", [0, 300])
def test_wr_is_the_same_when_maps_must_be_made_twice(room, table, monkeypatch):
    X, _, masks = (part.repeat(8, axis=0) for part in table)
    module = mlp()
    expected = wr_details(module, X, masks)
    monkeypatch.setattr(overlap, "_KEPT_VALUES", room)
    np.testing.assert_equal(wr_details(module, X, masks), expected)


@pytest.mark.filterwarnings("ignore:.*maps are blank")
def test_fit_and_scorers_make_no_float_copy_of_the_data():
    rng = np.random.default_rng(0)
    X = rng.integers(255, size=(20_000, 200), dtype=np.uint8)
    y, masks = X[:, 0] % 2, X > 240
    quiet(mlp(200)).fit(X[:9], y[:9], masks[:9])  # imports
    tracemalloc.start()
    net = quiet(mlp(200), max_epochs=1, batch_size=256).fit(X, y, masks)
    wr_score(net, X, masks), reliance_score(net, X, masks)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * X.size


@pytest.mark.parametrize("explainer", [IntegratedGradients(n_steps=700), LIME(n_samples=3000, segments=5)])
def test_a_pass_does_not_grow_with_the_samples(explainer, images):
    module, sizes = cnn(), []
    module.register_forward_pre_hook(lambda _, args: sizes.append(len(args[0])))
    explain(module, images[0][:3], explainer)
    assert 200 < max(sizes) <= 256


@pytest.mark.parametrize(("verbose", "terminal"), [(1, True), (0, True), (1, False)])
def test_long_work_shows_a_bar_to_whoever_watches(verbose, terminal, table, monkeypatch):
    net = quiet(mlp).fit(*table).set_params(verbose=verbose)
    monkeypatch.setattr(context, "_PATIENCE", 0)
    monkeypatch.setattr("sys.stderr", stream := type("Stream", (io.StringIO,), {"isatty": lambda _: terminal})())
    net.explain(table[0])
    assert ("/120" in stream.getvalue()) == bool(verbose and terminal)


def test_predicting_and_reading_files_change_no_setting_of_the_process(table, tmp_path, monkeypatch):
    net, long_text = quiet(mlp).fit(*table), "word " * 40_000
    (tmp_path / "long.csv").write_text(f"text,label\n{long_text},a\nshort,b\n")
    zoo.vit().save_pretrained(tmp_path / "vit")

    def settings():
        logging = transformers.logging
        return (
            csv.field_size_limit(),
            logging.get_verbosity(),
            logging.is_progress_bar_enabled(),
            torch.get_num_threads(),
        )

    before = settings()
    monkeypatch.setattr("ctypes.CDLL", None)  # the allocator's settings could not be put back
    net.predict(table[0])
    assert TextSteps().read([tmp_path / "long.csv"])[0][0] == long_text.strip()
    load_vision_model(str(tmp_path / "vit"))
    assert settings() == before


def test_no_output_of_a_pass_outlives_the_next_one(table):
    """Many small tensors that are kept between large ones fragment the heap."""
    module, outputs, alive = mlp(), [], []

    def watch(module, args, output):
        alive.append(sum(earlier() is not None for earlier in outputs))
        outputs.append(weakref.ref(output))

    with context.examining(module, table[0].repeat(20, axis=0)) as examined, module.register_forward_hook(watch):
        examined.probabilities(np.arange(len(examined.rows)))
    assert len(alive) > 5
    assert max(alive) == 0
