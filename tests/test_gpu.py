"""A GPU gives what the CPU gives, repeats itself, and is waited for once per step."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
import zoo
from cases import MODELS, PAIRS, TRAINABLE, case
from loops import TASKS, batches, gap_closed, seeded_model
from networks import Recurrent, Residual, noisy_cnn, quiet, weights
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import Callback
from steps import one_step
from typer.testing import CliRunner

from xilskorch import (
    FeedbackLoop,
    WithMasks,
    Words,
    XILClassifier,
    XILLoss,
    audit,
    explain,
    faithfulness,
    wr_score,
    wr_scorer,
)
from xilskorch.cli import app
from xilskorch.methods import METHODS
from xilskorch.models import MLP, ConvNet, ViT

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
PAPERS = ["rrr", "rrr_g", "rbr", "cdep", "hint", "ce"]


def assert_near(on_gpu, on_cpu, share=1e-5):
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=0, atol=share * np.abs(np.asarray(on_cpu)).max())


@pytest.mark.parametrize("kind", MODELS)
def test_every_explainer_gives_the_cpus_maps(kind):
    for name in (name for name, own in PAIRS if own == kind):
        module, X, explainer, _ = case(name, kind)
        on_cpu = explain(module, X, explainer)
        on_gpu = explain(module.cuda(), X, explainer)
        np.testing.assert_allclose(on_gpu, on_cpu, rtol=0, atol=1e-5 * np.abs(on_cpu).max(), err_msg=name)


@pytest.mark.parametrize("kind", MODELS)
def test_every_trainable_explainer_takes_the_cpus_step(kind):
    for name in (name for name, own in TRAINABLE if own == kind):
        module, X, explainer, masks = case(name, kind)
        steps = [step_on(device, module, [explainer], X, np.arange(4) % 3, masks) for device in ("cuda", "cpu")]
        np.testing.assert_allclose(*steps, rtol=0, atol=1e-5 * np.abs(steps[1]).max(), err_msg=name)


def step_on(device, module, xil, *data):
    return one_step(copy.deepcopy(module).to(device), xil, *data, device=device)[1].cpu().numpy()


@pytest.mark.parametrize("size", ["all", "auto"])
def test_a_fit_and_its_audit_equal_the_cpus(size, images):
    module, params = Residual().double(), {"class_weight": "balanced", "feedback_batch_size": size, "augment": "flip"}
    nets = [quiet(module, xil=[*PAPERS, "consistency"], device=d, **params).fit(*images) for d in ("auto", "cpu")]
    torch.testing.assert_close(weights(nets[0]).cpu(), weights(nets[1]), rtol=0, atol=1e-5)
    np.testing.assert_allclose(*(audit(net, *images[:3]).value for net in nets), atol=1e-3)
    assert_near(*(faithfulness(net, images[0])[:4] for net in nets))


def test_texts_and_one_hot_columns_train_as_on_the_cpu():
    texts, bert = ["A good film by Spielberg.", "Bad", "a bad film", "New York film"], zoo.bert()
    columns = np.hstack([np.eye(3)[np.arange(24) % 3], np.random.default_rng(0).normal(size=(24, 3))])
    xil = ["rrr", "consistency", (METHODS["ce"]("noise"), 1)]
    for module, params, data in [
        (bert, {"tokenizer": zoo.tokenizer()}, (texts, [0, 1, 2, 0], Words("spielberg"))),
        (zoo.relu_mlp(), {}, (columns, np.arange(24) % 3, np.eye(6)[:1])),
    ]:
        nets = [quiet(module, xil=xil, device=device, **params).fit(*data) for device in ("cuda", "cpu")]
        assert_near(*(net.predict_proba(data[0]) for net in nets))
        np.testing.assert_allclose(*(audit(net, *data).value for net in nets), atol=1e-3)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("size", ["all", "auto"])
def test_masks_follow_the_device(size, mixed, images):
    X, y, masks, rewards = images
    params = {"device": "cuda", "feedback_batch_size": size, "mixed_precision": mixed}
    net = quiet(noisy_cnn, xil=sorted(METHODS.keys() - {"robust_vit"}), **params).fit(
        X, y, masks.astype(float), rewards.astype(np.uint8)
    )
    assert audit(net, X, y, masks).value.between(0, 1).all()
    series = quiet(Recurrent, xil=["rrr"], **params).fit(X[:, :, 0].swapaxes(1, 2), y % 2, masks[:, 0])
    assert 0 <= wr_score(series, X[:, :, 0].swapaxes(1, 2), masks[:, 0]) <= 1
    assert torch.backends.cudnn.enabled


@pytest.mark.parametrize(("module", "xil"), [(ConvNet, PAPERS), (ViT, "auto"), (ViT, ["attention_rollout"])])
def test_the_same_seed_gives_the_same_model(module, xil, digits):
    train, _ = digits
    state = torch.cuda.get_rng_state()
    nets = [quiet(module, xil=xil, device="cuda").fit(train.with_masks, train.y) for _ in range(2)]
    assert torch.equal(*map(weights, nets))
    assert torch.equal(state, torch.cuda.get_rng_state())
    assert not torch.backends.cudnn.deterministic


class Waits(Callback):
    """Notes where the host waits for the GPU in the last step in which no λ is measured."""

    def on_batch_begin(self, net, **kwargs):
        calibrations = net.fit_state_.loss.weights.calibrations.values()
        self.is_watched = len(net.history[-1]["batches"]) > 3 and not any(own.is_due for own in calibrations)
        if self.is_watched:
            self.catching = warnings.catch_warnings(record=True, action="always")
            self.caught = self.catching.__enter__()
            torch.cuda.set_sync_debug_mode("warn")

    def on_batch_end(self, net, **kwargs):
        if self.is_watched:
            torch.cuda.set_sync_debug_mode("default")
            self.catching.__exit__(None, None, None)
            self.places = [
                f"{w.filename}:{w.lineno}" for w in self.caught if "called a synchronizing" in str(w.message)
            ]


@pytest.mark.parametrize("size", ["all", "auto"])
@pytest.mark.parametrize("xil", [[], "auto", PAPERS, [("rrr", 1), (METHODS["ce"]("noise"), 1)]])
def test_a_step_waits_for_the_gpu_once(xil, size, digits):
    params = {"feedback_batch_size": size, "class_weight": "balanced", "augment": "crop", "max_epochs": 4}
    net = quiet(ConvNet, xil=xil, device="cuda", callbacks=[waits := Waits()], **params)
    net.fit(digits[0].with_masks, digits[0].y)
    assert len(waits.places) == 1, waits.places


def test_a_model_from_the_gpu_is_saved_pickled_searched_and_revised(table, tmp_path):
    X, y, masks = table
    search = GridSearchCV(
        quiet(MLP, xil=["rrr"], device="cuda"), {"xil__rrr__lam": [0, 1e4]}, scoring=wr_scorer(), cv=2
    )
    net = search.fit(WithMasks(X, masks), y).best_estimator_
    net.save(tmp_path / "model.safetensors")
    for other in (XILClassifier.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(net))):
        assert_near(other.predict_proba(X), net.predict_proba(X))
    loop = FeedbackLoop(net, X, y)
    rows = loop.select(3)
    assert next(loop.obtain(rows, masks[rows]).revise().net.module_.parameters()).is_cuda


def test_a_spec_runs_on_the_gpu_with_the_same_scores_in_two_processes(tmp_path):
    for jobs in "12":
        options = ["--set", "train.device=cuda", "--jobs", jobs, "--out", str(tmp_path / jobs)]
        assert CliRunner().invoke(app, ["run", "quickstart", *options], catch_exceptions=False).exit_code == 0
    serial, parallel = (pd.read_csv(tmp_path / jobs / "results.csv").drop(columns="fit_seconds") for jobs in "12")
    pd.testing.assert_frame_equal(serial, parallel)
    assert serial.test_accuracy.iloc[-1] > 0.95


@pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", TASKS)
def test_a_plain_loop_closes_the_gap_with_autocast_and_loss_scaling(name, dtype):
    task = TASKS[name]
    model = seeded_model(task.make_model).cuda()
    criterion, optimizer = XILLoss(model, ["consistency", "ce", "rrr"]), torch.optim.Adam(model.parameters(), 0.01)
    scaler = torch.amp.GradScaler(enabled=dtype == torch.float16)
    for batch in [*batches(*task.rows(False, 0))] * 10:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype, enabled=dtype is not None):
            out = criterion(*(part.cuda() for part in batch))
        scaler.scale(out.loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert criterion.lams["rrr"] > 0
    criterion.load_state_dict(copy.deepcopy(criterion.state_dict()))
    assert gap_closed(model.cpu(), task, epochs=10) >= 0.9
