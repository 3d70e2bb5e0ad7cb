"""Numbers as targets."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skorch
import torch
import zoo
from networks import mlp, quiet, quiet_regressor, weights
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import Checkpoint
from skorch.dataset import ValidSplit
from steps import gradient_of
from torch import nn
from torch.utils.data import TensorDataset

from xilskorch import FeedbackLoop, WithMasks, XILClassifier, XILLoss, XILRegressor, audit, counterfactual_scorer
from xilskorch.models import MLP

BRISK = {"max_epochs": 15, "batch_size": 50, "lr": 0.01}


def with_unrelated_leak(X):
    return np.column_stack([X[:, :-1], np.roll(X[:, -1], 1)])


def test_plain_training_without_scaling_is_skorchs(prices):
    X, y, _ = prices
    y, params = y.astype(np.float32)[:, None], {"max_epochs": 2, "verbose": 0, "iterator_train__shuffle": False}
    ours = XILRegressor(module := mlp(n_out=1), scale_targets=False, **params).fit(X, y)
    stock = {"optimizer": torch.optim.Adam, "optimizer__fused": True, "lr": 1e-3, "train_split": None}
    theirs = skorch.NeuralNetRegressor(module, **stock, **params).fit(X, y)
    assert isinstance(ours, skorch.NeuralNetRegressor)
    assert torch.equal(weights(ours), weights(theirs))


@pytest.mark.parametrize("xil", ["auto", ["rrr", "ce"]])
def test_the_fit_is_the_same_whatever_the_scale_of_the_targets(xil, prices):
    X, y, masks = prices
    usual = quiet_regressor(MLP, xil=xil, **BRISK).fit(X, y, masks).predict(with_unrelated_leak(X))
    assert r2_score(y, usual) > 0.8 * r2_score(y, X[:, 0] - X[:, 1])
    for shift, scale in [(1.7e9, 300), (0, 1e6), (0, 1e-8)]:
        net = quiet_regressor(MLP, xil=xil, **BRISK).fit(X, shift + scale * y, masks)
        np.testing.assert_allclose((net.predict(with_unrelated_leak(X)) - shift) / scale, usual, atol=0.15)


def test_several_outputs_each_have_their_own_scale_and_name(prices):
    X, y, masks = prices
    both = pd.DataFrame({"price": 1e5 * y, "rate": 1e-3 * X[:, 2]})
    net = quiet_regressor(MLP, **BRISK).fit(X, both, masks)
    assert min(r2_score(both, net.predict(with_unrelated_leak(X)), multioutput="raw_values")) > 0.8
    np.testing.assert_array_equal(net.explain(X[:3], target="rate"), net.explain(X[:3], target=1))
    with pytest.raises(ValueError, match=r"Pass y\[\['price', 'rate'\]\]"):
        net.partial_fit(X, both[["rate", "price"]])


def test_a_module_that_predicts_y_already_keeps_its_units(prices):
    X, y, masks = prices
    module = nn.Linear(5, 1)
    module.weight.data, module.bias.data = torch.tensor([[0.0, 0, 0, 0, 50]]), torch.tensor([1000.0])
    net = quiet_regressor(module, lr=0).fit(X, 1000 + 50 * y, masks)
    np.testing.assert_allclose(net.predict(X), 1000 + 50 * y, rtol=1e-5)
    assert net.module_.target_scale_ == ([0], [1])


def test_the_module_and_its_checkpoints_predict_y_itself(prices, tmp_path):
    X, y = prices[0], np.column_stack([5e5 + 1e4 * prices[1], 1e-4 * prices[0][:, 0]])
    checkpoint = Checkpoint(monitor=None, dirname=tmp_path)
    net = quiet_regressor(mlp(n_out=2), callbacks=[checkpoint], **BRISK).fit(X, y)
    assert r2_score(y, net.module_(torch.tensor(X)).detach()) == pytest.approx(net.score(X, y))
    assert net.score(X, y) > 0.95
    for other in (net, quiet_regressor(mlp(n_out=2)).initialize()):
        other.load_params(checkpoint=checkpoint)
        assert other.score(X, y) == pytest.approx(net.score(X, y))


def test_more_epochs_go_on_as_one_fit_would_and_a_failed_call_changes_nothing(prices):
    X, y, params = prices[0], 5e5 + 1e4 * prices[1], {"iterator_train__shuffle": False, "lr": 0.01}
    whole, parts = (quiet_regressor(mlp(n_out=1).double(), max_epochs=n, **params) for n in (4, 2))
    parts.set_params(module=whole.module).fit(X, y)
    with pytest.raises(ValueError, match="masks"):
        parts.partial_fit(X, y, xil=["rrr"])
    np.testing.assert_allclose(parts.partial_fit(X, y).predict(X), whole.fit(X, y).predict(X), rtol=1e-7)


@pytest.mark.parametrize(
    ("module", "shift"),
    [(MLP, 5e5), (MLP, 1e10), (lambda: mlp(5, 1, nn.Softplus()), 5e4)],
    ids=["usual", "far", "bent"],
)
def test_the_trained_module_carries_its_units_to_a_revision_a_proof_and_a_loop(module, shift, prices):
    X, y, masks = prices
    y = shift + 1e4 * y
    net = quiet_regressor(module, **BRISK).fit(X, y)
    assert net.score(X, y) > 0.95
    some = y > np.median(y)
    unchanged = quiet_regressor(net.module_, lr=0).fit(X[some], y[some])
    np.testing.assert_allclose(unchanged.predict(X), net.predict(X), rtol=0, atol=1)
    assert audit(net.module_, X, y, masks, []).value["r2"] == pytest.approx(net.score(X, y))
    loss = XILLoss(net.module_, [])(torch.tensor(X), torch.tensor(y)).loss
    squared_error = np.square((net.predict(X) - y) / net.module_.target_scale_[1]).mean()
    assert loss.item() == pytest.approx(squared_error, rel=1e-3)


@pytest.mark.parametrize(("last", "top"), [(nn.Sigmoid, 1), (nn.Sigmoid, 1e-3), (nn.Softplus, 1e6), (nn.Tanh, -50)])
def test_a_module_with_a_bounded_output_can_reach_its_targets(last, top, prices):
    X, y = prices[0], top / (1 + np.exp(-prices[1]))
    assert quiet_regressor(mlp(5, 1, last()), **BRISK).fit(X, y).score(X, y) > 0.95


def test_a_last_convolution_before_pooling_is_rescaled_too(prices):
    module = nn.Sequential(nn.Conv1d(5, 1, 1), nn.AdaptiveAvgPool1d(1))
    X, y = prices[0][:, :, None].repeat(3, axis=2), 1e4 + 100 * prices[1]
    net = quiet_regressor(module, **BRISK).fit(X, y)
    assert r2_score(y, net.module_(torch.tensor(X)).detach().flatten()) > 0.95


def test_a_final_sigmoid_is_a_part_of_the_prediction(prices):
    X, y, _ = prices
    net = quiet_regressor(module := mlp(5, 1, nn.Sigmoid()), lr=0, scale_targets=False).fit(X, y)
    np.testing.assert_allclose(net.predict(X), module(torch.tensor(X)).detach()[:, 0], rtol=1e-6)


def test_counterexamples_are_judged_by_the_users_criterion(prices):
    X, y, masks = (torch.tensor(part).float() for part in prices)
    module = mlp(n_out=1)
    module[0].weight.data[:, -1] = 0
    out = XILLoss(module, ["ce"], criterion=nn.L1Loss(), feedback_batch_size="all")(X, y, masks)
    assert out.terms["ce"].item() == pytest.approx((module(X)[:, 0] - y).abs().mean().item())


def test_a_loop_of_ones_own_has_the_same_gradient_in_any_units(prices):
    X, y, masks = map(torch.tensor, prices)
    gradients = []
    for scale in (1, 1000):
        torch.manual_seed(0)
        module = mlp(n_out=1).double()
        module[2].weight.data *= scale
        module[2].bias.data *= scale
        loss = XILLoss(module, task="regression")(X, scale * y, masks).loss
        gradients.append(gradient_of(loss, module[0]) / scale**2)
    torch.testing.assert_close(*gradients)


def test_a_model_is_saved_pickled_and_loaded_by_its_own_class_only(prices, tmp_path):
    X, y, masks = prices
    net = quiet_regressor(MLP, train_split=ValidSplit(4)).fit(X, 1e9 + y, masks)
    net.save(path := tmp_path / "model.safetensors")
    for other in (XILRegressor.load(path), pickle.loads(pickle.dumps(net))):
        np.testing.assert_array_equal(other.predict(X), net.predict(X))
        assert other.module_.target_scale_ == net.module_.target_scale_
    with pytest.raises(ValueError, match=r"Use XILRegressor\.load"):
        XILClassifier.load(path)


def test_a_search_picks_the_model_that_does_not_cheat(prices):
    X, y, masks = prices
    net = quiet_regressor(mlp(n_out=1), **BRISK)
    search = GridSearchCV(net, {"xil": [[], "auto"]}, scoring=counterfactual_scorer(), cv=2).fit(WithMasks(X, masks), y)
    assert search.best_params_ == {"xil": "auto"}


def test_a_dataset_and_the_feedback_loop_take_numbers(prices):
    X, y, masks = prices
    rows = TensorDataset(torch.tensor(X), torch.tensor(y))
    assert torch.equal(*(weights(quiet_regressor(MLP).fit(*data, masks=masks)) for data in [(X, y), (rows,)]))
    loop = FeedbackLoop(quiet_regressor(MLP, **BRISK), X, y).fit()
    before = loop.net.score(with_unrelated_leak(X), y)
    assert (
        loop.obtain(loop.select(3), np.repeat(masks, 3, 0)).revise().net.score(with_unrelated_leak(X), y) > before + 0.3
    )


def test_a_hugging_face_heads_problem_type_is_respected_and_set():
    X, y = zoo.sentences(), [0.5, 1.5, 2.0, 4.0]
    with pytest.raises(ValueError, match='problem_type="regression"'):
        quiet_regressor(zoo.bert(problem_type="single_label_classification")).fit(X, y)
    module = quiet_regressor(zoo.bert(num_labels=1)).fit(X, y).module_
    assert module.config.problem_type == "regression"
    with pytest.raises(ValueError, match="Use XILRegressor"):
        quiet(module).fit(X, [0, 1, 1, 0])


@pytest.mark.parametrize(
    ("y", "params", "message"),
    [
        (["cheap", "dear"] * 200, {}, "For classes, use XILClassifier"),
        (np.ones((400, 3)), {}, "3 columns, but the module has 1 outputs"),
        (np.r_[np.nan, np.ones(399)], {}, "Drop the rows"),
        (np.arange(400), {"criterion": nn.CrossEntropyLoss}, r"Use nn\.MSELoss"),
        (np.arange(400), {"scale_targets": "yes"}, "scale_targets must be"),
        (np.arange(400), {"xil": ["cdep"]}, "cdep needs one class for each row"),
    ],
)
def test_bad_input_names_its_remedy(y, params, message, prices):
    with pytest.raises(ValueError, match=message):
        quiet_regressor(mlp(n_out=1), **params).fit(prices[0], y, prices[2])
