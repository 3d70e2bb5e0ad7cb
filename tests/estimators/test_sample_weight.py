"""A weight counts as that many copies of a row."""

import numpy as np
import pytest
import sklearn
import torch
import torch.nn.functional as F
from networks import cnn, mlp, quiet
from sklearn.model_selection import cross_validate
from skorch.dataset import ValidSplit
from steps import gradient_of
from torch import nn
from torch.nn.utils import parameters_to_vector

from xilskorch import CE, Consistency, XILLoss

COPIES = np.array([1, 3, 0, 2, 1, 1, 4, 0, 1, 2, 1, 1])


def blank(x, masks):
    return x * (1 - masks)


XIL = [("rrr", 2), ("rrr_g", 1), ("cdep", 1), ("hint", 1), (CE(blank), 1), (Consistency(blank), 1)]


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 5, 2: 2}])
def test_a_fit_with_weights_equals_one_on_repeated_rows(class_weight, images):
    net = quiet(cnn().double(), xil=XIL, feedback_batch_size="all", batch_size=-1, class_weight=class_weight)
    weighted = net.fit(*images, sample_weight=COPIES).predict_proba(images[0])
    repeated = net.fit(*(part.repeat(COPIES, axis=0) for part in images)).predict_proba(images[0])
    np.testing.assert_allclose(weighted, repeated, atol=1e-7)
    assert np.abs(weighted - net.fit(*images).predict_proba(images[0])).max() > 1e-4


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_the_loss_with_weights_equals_that_of_repeated_rows(reduction, images):
    module, criterion = cnn().double(), nn.CrossEntropyLoss(reduction=reduction, label_smoothing=0.1)
    loss = XILLoss(module, XIL, criterion=criterion, feedback_batch_size="all")
    weighted = loss(*map(torch.tensor, images), sample_weight=torch.tensor(COPIES)).loss
    repeated = loss(*(torch.tensor(part.repeat(COPIES, axis=0)) for part in images)).loss
    torch.testing.assert_close(gradient_of(weighted, module), gradient_of(repeated, module))
    assert criterion.reduction == reduction


@pytest.mark.parametrize("xil", ["auto", [("rrr", 1), "ce"]])
def test_with_default_rows_the_label_of_a_row_without_weight_changes_nothing(xil, table):
    X, y, masks = table
    counts = np.arange(len(y)) % 3
    net = quiet(mlp().double(), xil=xil, batch_size=4)
    first, second = (
        parameters_to_vector(net.fit(X, labels, masks, sample_weight=counts).module_.parameters())
        for labels in (y, np.where(counts, y, 1 - y))
    )
    assert torch.equal(first, second)


def test_the_validation_loss_is_weighted(table):
    X, y, _ = table
    counts = np.arange(len(y)) % 5
    net = quiet(mlp(), train_split=ValidSplit(4), batch_size=-1).fit(X, y, sample_weight=counts)
    losses = F.cross_entropy(net.forward(X[:30]), torch.tensor(y[:30]), reduction="none")
    assert net.history[-1, "valid_loss"] == pytest.approx(np.average(losses, weights=counts[:30]), rel=1e-5)


@pytest.mark.parametrize("routing", [False, True])
def test_each_fold_gets_its_own_weights(routing, table):
    X, y, masks = table
    counts, net = np.arange(len(y)) % 5, quiet(mlp())
    with sklearn.config_context(enable_metadata_routing=routing):
        params = {"masks": masks, "sample_weight": counts}
        found = cross_validate(net, X, y, params=params, cv=2, return_estimator=True, return_indices=True)
    rows = found["indices"]["train"][0]
    net.fit(X[rows], y[rows], masks[rows], sample_weight=counts[rows])
    np.testing.assert_array_equal(found["estimator"][0].predict_proba(X), net.predict_proba(X))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(3), "one number for each of the 120 rows"),
        (np.full(120, "1"), "one number for each"),
        (np.r_[-1, np.ones(119)], "negative or not finite"),
        (np.r_[np.nan, np.ones(119)], "negative or not finite"),
        (np.zeros(120), "zero for all rows"),
    ],
)
def test_bad_weights_are_refused(weights, message, table):
    with pytest.raises(ValueError, match=message):
        quiet(mlp()).fit(*table, sample_weight=weights)


def test_a_criterion_that_has_no_loss_for_each_row_is_refused(table):
    with pytest.raises(ValueError, match="attribute `reduction`"):
        XILLoss(mlp(), criterion=F.cross_entropy)(*map(torch.tensor, table), sample_weight=np.ones(120))
