"""The estimator as skorch and scikit-learn users know it."""

import copy
import gc
import pickle
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import skorch
import torch
import torch.nn.functional as F
from networks import cnn, count_hooks, mlp, noisy_cnn, quiet, weights
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from skorch import callbacks
from skorch.dataset import Dataset, ValidSplit
from skorch.helper import predefined_split
from torch import nn

from xilskorch import CE, RRRG, Method, Probe, WithMasks, XILClassifier, wr_score, wr_scorer
from xilskorch.callbacks import EachStep, OneCycle
from xilskorch.models import MLP


def test_plain_training_is_skorchs(table):
    X, y, _ = table
    module, params = (mlp(), {"batch_size": 32, "max_epochs": 2, "verbose": 0, "iterator_train__shuffle": False})
    ours = XILClassifier(module, **params).fit(X, y)
    theirs = skorch.NeuralNetClassifier(
        module,
        criterion=nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        optimizer__fused=True,
        lr=1e-3,
        train_split=None,
        **params,
    ).fit(X, y)
    assert isinstance(ours, skorch.NeuralNetClassifier)
    assert ours.xil_ == []
    assert torch.equal(weights(ours), weights(theirs))


def test_an_instance_is_copied_and_training_starts_from_it(table):
    module = mlp()
    before = weights(module)
    assert torch.equal(weights(quiet(module, lr=0).fit(*table)), before)
    net = quiet(module).fit(*table)
    assert torch.equal(weights(module), before)
    assert torch.equal(weights(net), weights(net.fit(*table)))


def test_a_seed_fixes_the_result_and_spares_the_global_generators(images):
    X, y, masks, _ = images
    params = {"xil": ["rrr", "ce"], "batch_size": 4, "train_split": ValidSplit(0.25), "feedback_batch_size": 3}

    def train(seed):
        return weights(quiet(noisy_cnn, random_state=seed, **params).fit(X, y, masks))

    states = torch.get_rng_state(), np.random.get_state()[1], random.getstate()
    first = train(1)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert np.array_equal(np.random.get_state()[1], states[1])
    assert random.getstate() == states[2]
    assert not torch.equal(train(2), first)
    with ThreadPoolExecutor(2) as pool:
        for other in pool.map(train, [1, 1]):
            torch.testing.assert_close(other, first, atol=1e-2, rtol=0)


def test_after_a_fit_the_module_is_ready_and_the_net_can_be_copied(images):
    X, y, masks, rewards = images
    module = noisy_cnn()
    scoring = callbacks.EpochScoring("accuracy", on_train=True)
    net = quiet(module, xil=["rrr_g", "hint", "cdep"], callbacks=[scoring]).fit(X, y, masks, rewards)
    assert type(net.module_) is type(module)
    assert list(net.module_.state_dict()) == list(module.state_dict())
    assert not any(layer.training for layer in net.module_.modules())
    assert count_hooks(net.module_) == 0
    assert all(parameter.grad is None for parameter in net.module_.parameters())
    assert b"xilskorch" not in pickle.dumps(net.module_)
    assert b"Rows" not in pickle.dumps(net)
    for twin in (pickle.loads(pickle.dumps(net)), copy.deepcopy(net), clone(net).fit(X, y, masks, rewards)):
        assert np.array_equal(twin.predict_proba(X), net.predict_proba(X))
        assert wr_score(twin, X, masks, "grad_cam") == wr_score(net, X, masks, "grad_cam")


def test_probes_are_freed_without_the_cycle_collector(images):
    gc.collect()
    gc.disable()
    try:
        net = quiet(noisy_cnn(), xil=["rrr", "rrr_g", "cdep", "ce"]).fit(*images)
        net.explain(images[0], "integrated_gradients")
        assert not [thing for thing in gc.get_objects() if type(thing) is Probe]
    finally:
        gc.enable()


def test_nested_keys_change_copies_of_the_terms(images):
    terms = [("RRR", 1.0), "rrr-g"]
    net = quiet(cnn(), xil=terms, xil__rrr__lam=2.0)
    net.set_params(xil__rrr_g__lam=3, xil__rrr_g__layer="0")
    assert terms == [("RRR", 1.0), "rrr-g"]
    assert net.get_params()["xil__rrr_g__layer"] == "0"
    assert clone(net).fit(*images).xil_ == [("rrr", 2.0), (RRRG(layer="0"), 3.0)]
    assert quiet(MLP).set_params(xil__ce__lam=2).xil == [("consistency", "auto"), ("ce", 2)]
    assert net.set_params(xil__cdep__lam=4, xil=["cdep"]).xil == [("cdep", 4)]


@pytest.mark.parametrize(
    ("key", "message"), [("xil__rbr__lam", "matches no term"), ("xil__rrr__lamda", "Did you mean 'lam'")]
)
def test_a_nested_key_must_match(key, message):
    with pytest.raises(ValueError, match=message):
        quiet(MLP, xil=["rrr"]).set_params(**{key: 1})


def test_fit_can_override_the_terms_for_one_call(table):
    net = quiet(MLP, xil=[("rrr", 1.0)])
    assert net.fit(*table, xil=[("ce", 2), ("rbr", 0)]).xil_ == [("ce", 2.0)]
    assert net.partial_fit(table[0], table[1], masks=table[2]).xil_ == [("rrr", 1.0)]
    assert [("ce" in epoch, "rrr" in epoch) for epoch in net.history] == [(True, False)] * 2 + [(False, True)] * 2


def test_settings_on_a_fitted_net_keep_the_weights_and_last(table):
    net = quiet(MLP, xil=["rrr"], optimizer=torch.optim.SGD, lr=0.5).fit(*table)
    before = weights(net)
    net.set_params(xil__rrr__lam=3, lr="auto", optimizer__momentum=0.5, iterator_train__shuffle=False)
    assert torch.equal(weights(net), before)
    assert net.optimizer_.param_groups[0]["lr"] == 1e-3
    assert net.fit(*table).optimizer_.param_groups[0]["momentum"] == 0.5


def test_a_callback_can_schedule_lambda(table):
    class Raise(callbacks.Callback):
        def on_epoch_end(self, net, **kwargs):
            net.set_params(xil__rrr__lam=100)

    net = quiet(mlp(), xil=[("rrr", 1)], lr=0, feedback_batch_size="all", callbacks=[Raise()]).fit(*table)
    first, second = net.history
    assert second["train_loss"] - first["train_loss"] == pytest.approx(99 * first["rrr"], rel=1e-3)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 1, "b": 9}, {"b": 9}])
def test_class_weight_is_scikit_learns(class_weight, table):
    X, y, masks = table[0], (np.arange(120) < 12).astype(int), table[2]
    module = mlp()
    xil = [(CE(refill=lambda x, masks: x), 1)]
    net = quiet(module, xil=xil, class_weight=class_weight, lr=0, feedback_batch_size="all").fit(
        X, np.array(["a", "b"])[y], masks
    )
    losses = F.cross_entropy(module(torch.tensor(X)), torch.tensor(y), reduction="none").detach().numpy()
    expected = np.average(losses, weights=1 + 8 * y)
    assert [net.history[0, "ce"], net.history[0, "train_loss"]] == pytest.approx([expected, 2 * expected], rel=1e-5)


def test_nll_loss_gets_log_probabilities(table):
    module = mlp()
    torch.testing.assert_close(
        *(weights(quiet(module, criterion=c).fit(*table)) for c in (nn.NLLLoss, nn.CrossEntropyLoss))
    )


def test_validation_has_terms_and_no_row_is_held_out_unasked(images):
    X, y, masks, rewards = images
    xil = ["rrr", "rrr_g", "rbr", "cdep", "hint", "ce"]
    net = quiet(cnn(), xil=xil, train_split=ValidSplit(3, stratified=True)).fit(X, y, masks, rewards)
    assert all(net.history[-1, f"valid_{name}"] > 0 for name in xil)
    assert sum(quiet(cnn()).fit(X, y, masks).history[-1, "batches", :, "train_batch_size"]) == 12


def test_a_predefined_validation_set_works_with_and_without_masks(table):
    X, y, masks = table

    def last_epoch(valid):
        return quiet(mlp, xil=[("rrr", 5)], train_split=predefined_split(valid)).fit(X, y, masks).history[-1]

    bare, masked = last_epoch(Dataset(X[:9], y[:9])), last_epoch(Dataset(WithMasks(X[:9], masks[:9]), y[:9]))
    assert "valid_rrr" not in bare
    assert masked["valid_loss"] == pytest.approx(bare["valid_loss"] + 5 * masked["valid_rrr"])


@pytest.mark.parametrize("caching", [True, False])
def test_scoring_callbacks_get_labels_and_masks(caching, table):
    X, y, masks = table
    y = np.array(["a", "b"])[y]
    scorers = [
        callbacks.EpochScoring(wr_scorer(), use_caching=caching),
        callbacks.EpochScoring("f1_macro", use_caching=caching),
        callbacks.BatchScoring("accuracy", use_caching=caching),
    ]
    net = quiet(MLP, xil=[("rrr", 1e-9)], callbacks=scorers, train_split=ValidSplit(4), max_epochs=8).fit(X, y, masks)
    assert net.history[-1, "neg_wr_input_gradient"] == -wr_score(net, X[:30], masks[:30])
    assert net.history[-1, "f1_macro"] == net.history[-1, "accuracy"] == 1


def test_early_stopping_checkpoints_and_schedules_work(table, tmp_path):
    checkpoint = callbacks.Checkpoint(None, dirname=tmp_path, f_pickle="net.pkl")
    stop = callbacks.EarlyStopping("rrr", patience=2, threshold=10)
    schedule = callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5)
    net = quiet(MLP, xil=["rrr"], max_epochs=9, callbacks=[checkpoint, schedule, stop]).fit(*table)
    assert len(net.history) < 4
    assert net.history[:2, "event_lr"] == [1e-3, 5e-4]
    loaded = quiet(MLP, module__n_classes=2).initialize()
    loaded.load_params(checkpoint=checkpoint)
    assert loaded.history[:, "rrr"] == net.history[:, "rrr"]
    assert np.array_equal(loaded.predict(table[0]), net.predict(table[0]))
    assert wr_score(loaded, table[0], table[2]) == wr_score(net, table[0], table[2])


def test_one_cycle_peaks_at_lr_in_every_fit(table):
    rates = []

    class Record(callbacks.Callback):
        def on_batch_begin(self, net, **kwargs):
            rates.append(net.optimizer_.param_groups[0]["lr"])

    quiet(MLP, lr=0.1, batch_size=12, callbacks=[OneCycle(), Record()]).fit(*table[:2]).partial_fit(*table[:2])
    assert rates[:20] == rates[20:]
    assert (rates[0], rates[4], rates[19]) == pytest.approx((0.004, 0.1, 0), abs=1e-6)


def test_input_shape_setter_works(table):
    net = quiet(mlp, module__n_in=99, callbacks=[callbacks.InputShapeSetter("n_in")]).fit(*table)
    assert net.module_[0].in_features == 5


def test_lbfgs_logs_the_terms_of_its_first_call(table):
    module = mlp()
    first = quiet(module, xil=[("rrr", 1)], lr=0).fit(*table).history[0]
    history = quiet(module, xil=[("rrr", 1)], optimizer=torch.optim.LBFGS, lr=0.1).fit(*table).history
    assert [history[0, "train_loss"], history[0, "rrr"]] == pytest.approx([first["train_loss"], first["rrr"]])
    assert history[1, "train_loss"] < first["train_loss"]


def test_compile_leaves_the_terms_working(images):
    module, params = cnn(), {"xil": [("rrr", 10), ("rrr_g", 1)], "criterion": nn.NLLLoss}
    compiled = quiet(module, compile=True, compile__backend="aot_eager", **params).fit(*images)
    torch.testing.assert_close(weights(compiled), weights(quiet(module, **params).fit(*images)))


def test_a_last_batch_of_one_row_does_not_break_batch_norm(table):
    net = quiet(nn.Sequential(nn.BatchNorm1d(5), mlp()), batch_size=17).fit(*table)
    assert net.history[-1, "train_batch_count"] == 7


class Explodes(Method):
    """Turns `bad` after a few steps."""

    def __init__(self, bad):
        self.bad, self.calls = bad, []

    def __call__(self, probe, masks):
        self.calls.append(None)
        return probe.loss if len(self.calls) < 5 else self.bad(probe.loss)


@pytest.mark.parametrize(
    ("bad", "message"),
    [(lambda loss: loss * np.nan, "explodes became nan"), (lambda loss: (loss * 0).sqrt(), "gradient of explodes")],
)
def test_a_failed_fit_is_unfitted_and_a_failed_partial_fit_changes_nothing(bad, message, images):
    X, y, masks, _ = images
    net = quiet(noisy_cnn, xil=[("rrr", 1)], batch_size=4).fit(X, y, masks)
    twin = copy.deepcopy(net)
    with pytest.raises(FloatingPointError, match=message):
        net.partial_fit(X, y, masks=masks, xil=[(Explodes(bad), 1)])
    assert (net.xil_, len(net.history), count_hooks(net.module_)) == (twin.xil_, 2, 0)
    assert torch.equal(*(weights(n.partial_fit(X, y, masks=masks)) for n in (net, twin)))
    with pytest.raises(FloatingPointError, match=message):
        net.fit(X, y, masks, xil=[(Explodes(bad), 1)])
    with pytest.raises(NotFittedError):
        net.predict(X)


def test_an_overflowing_lambda_is_named(table):
    with pytest.raises(FloatingPointError, match=r"rrr became inf. Lower its λ of 1e\+60"):
        quiet(MLP, xil=[("rrr", 1e60)]).fit(*table)


def test_ctrl_c_keeps_the_model_and_is_not_swallowed(table):
    def interrupt(loss):
        raise KeyboardInterrupt

    net = quiet(MLP, xil=[(Explodes(interrupt), 1)], max_epochs=9)
    with pytest.raises(KeyboardInterrupt):
        net.fit(*table)
    assert net.predict(table[0]).shape == (120,)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"feedback_batch_size": 0}, "positive integer"),
        ({"feedback_batch_size": "some"}, "'auto', 'all' or"),
        ({"lr": "1e-3"}, "lr must be"),
        ({"xil": None}, r"xil=\[\]"),
        ({"class_weight": {7: 1}}, r"class_weight has the labels \[7\]"),
        ({"criterion": nn.BCEWithLogitsLoss}, "Leave criterion"),
    ],
)
def test_bad_parameters_are_named(params, message, table):
    with pytest.raises((ValueError, TypeError), match=message):
        quiet(MLP, **params).fit(*table)


def test_ctrl_c_inside_a_callback_is_not_taken_for_early_stopping(table):
    with pytest.raises(KeyboardInterrupt):
        quiet(mlp(), callbacks=[EachStep(lambda: signal.raise_signal(signal.SIGINT))]).fit(*table)


def test_an_output_of_nan_is_an_error_and_not_the_first_class(table):
    net, X = quiet(MLP).fit(*table), table[0][:3].astype(float)
    X[1] = 1e60
    with pytest.raises(ValueError, match="NaN in 1 of 3 rows, first in row 1"):
        net.predict(X)


@pytest.mark.parametrize("optimizer", ["Adam", "SGD", "Adagrad"])
def test_one_cycle_spans_the_epochs_of_the_call_and_leaves_the_optimizer_as_it_was(optimizer, table):
    rates, params = [], {"optimizer": getattr(torch.optim, optimizer), "lr": 0.1, "max_epochs": 50, "batch_size": 12}
    net = quiet(
        mlp, callbacks=[OneCycle(), EachStep(lambda: rates.append(net.optimizer_.param_groups[0]["lr"]))], **params
    )
    net.fit(*table[:2], epochs=2)
    assert max(rates) == pytest.approx(0.1)
    assert rates[-1] < 1e-4
    before, after = (own.optimizer_.param_groups[0] for own in (quiet(mlp, **params).initialize(), net))
    assert all(after.get(key) == before.get(key) for key in ("lr", "momentum", "betas"))


@pytest.mark.parametrize(
    "change", [{"compile": False}, {"optimizer": torch.optim.SGD}, {"criterion__label_smoothing": 0.1}]
)
def test_a_fitted_model_keeps_its_weights_when_its_training_is_changed(change, table):
    net = quiet(MLP).fit(*table)
    before = net.predict_proba(table[0])
    assert np.array_equal(net.set_params(**change).predict_proba(table[0]), before)
    assert isinstance(net.partial_fit(*table[:2]).optimizer_, net.optimizer)


def test_another_module_does_not_pass_for_fitted(table):
    net = quiet(MLP).fit(*table).set_params(module__dropout=0.1)
    with pytest.raises(NotFittedError):
        net.predict(table[0])
    assert net.partial_fit(*table[:2]).predict_proba(table[0]).shape == (120, 2)
