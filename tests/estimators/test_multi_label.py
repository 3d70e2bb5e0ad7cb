"""Several labels in each row."""

import numpy as np
import pytest
import sklearn
import torch
import torch.nn.functional as F
import zoo
from networks import mlp, quiet, weights
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_validate
from skorch.dataset import ValidSplit
from steps import gradient_of, one_step
from torch import nn

from xilskorch import ForLabels, WithMasks, XILClassifier, XILLoss, reliance_score, reliance_scorer
from xilskorch.models import MLP

BRISK = {"max_epochs": 8, "batch_size": 50, "lr": 0.01}


def test_the_loss_is_binary_cross_entropy_with_weights_for_rows_and_labels(findings):
    X, y, _ = findings
    module, counts, flags = mlp(n_out=3).double(), np.arange(len(y)) % 3, torch.tensor(y.to_numpy(float))
    repeated = np.repeat(np.arange(len(y)), counts)
    ratios = (1 - flags[repeated]).sum(0) / flags[repeated].sum(0)
    logits = module(torch.tensor(X[repeated]).double())
    expected = gradient_of(F.binary_cross_entropy_with_logits(logits, flags[repeated], pos_weight=ratios), module)
    params = {"optimizer": torch.optim.SGD, "lr": 1.0, "batch_size": -1, "max_epochs": 1, "class_weight": "balanced"}
    net = quiet(module, **params).fit(X, y, sample_weight=counts)
    torch.testing.assert_close(weights(module) - weights(net), expected)


def test_a_final_sigmoid_trains_as_its_logits_do_and_a_softmax_is_refused(findings):
    module = mlp(n_out=3).double()
    steps = [one_step(own, "auto", *findings)[1] for own in (module, nn.Sequential(module, nn.Sigmoid()))]
    torch.testing.assert_close(*steps)
    for last in (nn.Softmax(1), nn.LogSoftmax(1)):
        with pytest.raises(ValueError, match="ends in a softmax"):
            quiet(mlp(5, 3, last)).fit(*findings)


def test_a_mask_for_one_label_leaves_the_others_their_evidence(findings):
    X, y, masks = findings
    net = quiet(MLP, **BRISK).fit(X, y, ForLabels(masks, "collapse"))
    assert reliance_score(net, X, ForLabels(masks, "collapse"), y=y) < 0.03
    assert reliance_score(net, X, ForLabels(masks, "drain"), y=y) > 0.4
    assert (net.predict(X) == y).mean().drain > 0.99


def test_a_loop_of_ones_own_takes_several_labels_and_masks_for_one(findings):
    X, y, masks = findings
    module = mlp(n_out=3)
    criterion, optimizer = XILLoss(module), torch.optim.Adam(module.parameters(), 0.02)
    for rows in np.tile(np.arange(1000), 8).reshape(-1, 50):
        optimizer.zero_grad()
        criterion(torch.tensor(X[rows]), torch.tensor(y.to_numpy()[rows]), ForLabels(masks, 0)).loss.backward()
        optimizer.step()
    assert reliance_score(module, X, ForLabels(masks, 0), y=y) < 0.05 < 0.4 < reliance_score(module, X, masks, y=y)


@pytest.mark.parametrize("routes", [False, True])
def test_masks_for_one_label_go_through_a_split(routes, findings):
    X, y, masks = findings
    own, scoring = ForLabels(np.repeat(masks, len(X), 0), "collapse"), reliance_scorer()
    with sklearn.config_context(enable_metadata_routing=routes):
        data, params = (X, {"masks": own}) if routes else (WithMasks(X, own), {})
        found = cross_validate(
            quiet(MLP, **BRISK), data, y, params=params, scoring=scoring, cv=2, return_estimator=True
        )
    assert found["test_score"].min() > -0.05
    assert (found["estimator"][0].predict(X) == y).mean().drain > 0.99


@pytest.mark.parametrize("n_labels", [2, 3])
def test_scikit_learns_scorers_and_skorchs_validation_see_all_labels(n_labels, findings):
    X, y = findings[0], findings[1].iloc[:, :n_labels]
    net = quiet(MLP, train_split=ValidSplit(4), **BRISK).fit(X, y)
    assert get_scorer("roc_auc")(net, X, y) == roc_auc_score(y, net.predict_proba(X))
    assert net.history[-1, "valid_acc"] > 0.8


def test_a_saved_model_keeps_its_labels(findings, tmp_path):
    X, y, masks = findings
    net = quiet(MLP, class_weight={"mass": 2}).fit(X, y.astype(bool), masks)
    net.save(tmp_path / "model.safetensors")
    loaded = XILClassifier.load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(loaded.predict_proba(X), net.predict_proba(X))
    assert [*loaded.output_classes_] == [*y]
    assert loaded.partial_fit(X, y, masks=masks).predict(X).shape == y.shape


def test_a_hugging_face_head_is_respected_and_named(findings):
    X, y = zoo.sentences(), findings[1][:4]
    with pytest.raises(ValueError, match='problem_type="multi_label_classification"'):
        quiet(zoo.bert(problem_type="single_label_classification")).fit(X, y)
    module = quiet(zoo.bert()).fit(X, y).module_
    assert (module.config.problem_type, [*module.config.id2label.values()]) == ("multi_label_classification", [*y])
    inputs = {key: torch.as_tensor(values) for key, values in X.items()}
    own = module(**inputs, labels=torch.tensor(y.to_numpy(float)))
    np.testing.assert_allclose(quiet(module).initialize().predict_proba(X), own.logits.sigmoid().detach())
    torch.testing.assert_close(XILLoss(module, [])(inputs, y).loss, own.loss)
    with pytest.raises(ValueError, match="another order"):
        quiet(module).fit(X, y[["mass", "drain", "collapse"]])


def test_bad_input_names_its_remedy(findings, table):
    X, y, masks = findings
    for labels, own, message in [
        (2 * y, masks, "only zeros and ones, but it has 2"),
        ([["a"], ["a", "b"]] * 500, masks, "MultiLabelBinarizer"),
        (y, ForLabels(masks, "lung"), "ForLabels has the labels"),
        (y.collapse, ForLabels(masks, "collapse"), "each row has one class"),
    ]:
        with pytest.raises(ValueError, match=message):
            quiet(MLP).fit(X, labels, own)
    with pytest.raises(ValueError, match="the same labels"):
        quiet(MLP).fit(X, y, ForLabels(masks, 0), ~masks)
    with pytest.warns(UserWarning, match=r"pass y\.argmax\(1\)"):
        quiet(MLP).fit(table[0], np.eye(2)[table[1]])


def test_masks_for_one_label_of_three_pull_a_third_as_hard(findings):
    X, y, masks = findings
    net = XILClassifier(MLP, xil=["consistency"], max_epochs=1, verbose=0)
    ((_, for_all),) = net.fit(X, y, masks).xil_
    ((_, for_one),) = net.fit(X, y, ForLabels(masks, "collapse")).xil_
    assert for_one == pytest.approx(for_all / 3)
