"""What lr="auto" means."""

import numpy as np
import pytest
import torch
from networks import Then, mlp, quiet, weights
from skorch.callbacks import Callback
from torch import nn

from xilskorch import XILLoss
from xilskorch.callbacks import OneCycle
from xilskorch.models import ConvNet
from xilskorch.training import pacing, prior
from xilskorch.training.prior import structure


def delicate(structured=True, n_in=5):
    """A deep network with small weights, whose features a step of 1e-3 scrambles."""
    layers = [nn.Linear(n_in, 64)]
    for _ in range(6):
        layers += [nn.Linear(64, 64, bias=False), nn.BatchNorm1d(64), nn.ReLU()]
        layers[-3].weight.data = 0.003 * (torch.randn(64, 64) + structured * torch.randn(64, 4) @ torch.randn(4, 64))
    return nn.Sequential(*layers, nn.Linear(64, 2))


def rates_of(module, *data, callbacks=(), **params):
    """The net, and the rate of each of its 20 steps."""
    rates = []

    class Record(Callback):
        def on_grad_computed(self, net, **kwargs):
            rates.append(net.optimizer_.param_groups[0]["lr"])

    return quiet(module, batch_size=12, callbacks=[*callbacks, Record()], **params).fit(*data), np.array(rates)


def test_the_rate_drops_only_where_a_step_would_damage_learned_weights(table):
    X, y, _ = table
    assert quiet(delicate(structured=False)).fit(X, y).lr_ == 1e-3
    net = quiet(delicate(), optimizer__param_groups=[("19.*", {"lr": 1e-3})]).fit(X, y)
    assert net.lr_ < 1e-3
    assert [group["lr"] for group in net.optimizer_.param_groups] == [1e-3, net.lr_]


@pytest.mark.parametrize(("depth", "width", "expected"), [(12, 300, 3e-4), (1, 1100, 1e-3)])
def test_a_deep_trained_module_never_gets_the_rate_for_training_from_scratch(depth, width, expected, table):
    layers = [nn.Linear(width, width) for _ in range(depth)]
    for layer in layers:
        layer.weight.data = 3 * torch.eye(width) + 0.06 * torch.randn(width, 1) @ torch.randn(1, width)
    module = nn.Sequential(nn.Linear(5, width), *layers, nn.Linear(width, 2))
    assert quiet(module, max_epochs=0).fit(*table[:2]).lr_ == expected


@pytest.mark.parametrize(
    "init", [nn.init.kaiming_normal_, nn.init.xavier_uniform_, nn.init.orthogonal_, nn.init.zeros_]
)
def test_random_weights_have_no_structure(init):
    conv_net = ConvNet()
    conv_net(torch.zeros(1, 1, 28, 28))
    for module in (conv_net, mlp(), delicate(structured=False)):
        for weight in module.parameters():
            init(weight) if weight.ndim > 1 else None
        assert structure(module) < 1.1


def test_a_pretrained_modules_rate_rises_and_falls_with_a_peak_that_suits_the_fit(table):
    fine_tuned = quiet(delicate(), lr=1e-4, max_epochs=30, batch_size=24).fit(*table[:2]).module_
    shape = np.array([0.5, 1, *np.arange(18, 0, -1) / 18])
    for module, data, peak in ((delicate(), table[:2], 1), (fine_tuned, table, 2.5), (fine_tuned, table[:2], 1 / 3)):
        net, rates = rates_of(module, *data)
        assert net.lr_ < 1e-3
        np.testing.assert_allclose(rates, peak * net.lr_ * shape)


def test_a_number_a_scheduler_and_random_weights_are_left_alone(table):
    assert {*rates_of(delicate(), *table, lr=0.01)[1]} == {0.01}
    assert {*rates_of(delicate(structured=False), *table)[1]} == {1e-3}
    net, rates = rates_of(delicate(), *table, callbacks=[OneCycle()])
    assert rates.max() == pytest.approx(net.lr_)


@pytest.mark.parametrize(("background", "kept"), [(slice(4, None), 0.5), (slice(4, 5), 1)])
def test_a_revision_that_cannot_do_without_the_background_is_half_taken_back(background, kept, monkeypatch):
    y, masks = np.arange(120) % 2, np.zeros((1, 1, 16), bool)
    X = np.float32(np.random.default_rng(0).normal(size=(120, 1, 16)))
    X[..., 4:] += 2 * y[:, None, None] - 1
    masks[..., background] = True
    start = quiet(nn.Sequential(nn.Flatten(), delicate(n_in=16)), max_epochs=30, batch_size=24).fit(X, y).module_
    revised = quiet(start).fit(X, y, masks).module_
    monkeypatch.setattr(pacing, "_SETTLED", 1)
    whole = quiet(start).fit(X, y, masks).module_
    start, revised, whole = (weights(module[1][1]) for module in (start, revised, whole))
    torch.testing.assert_close(revised - start, kept * (whole - start), atol=1e-8, rtol=1e-3)


def test_a_large_fine_tuned_module_gets_more_refills_and_for_backgrounds_a_pass_of_their_own(images, monkeypatch):
    X, y, masks, _ = images
    monkeypatch.setattr(prior, "_DEEP", 5)
    monkeypatch.setattr(prior, "_LARGE", 10_000)
    pretrained = nn.Sequential(nn.Flatten(), delicate(n_in=200))
    fine_tuned = quiet(pretrained, lr=1e-4, max_epochs=80).fit(X, y % 2).module_

    def terms(module, masks):
        return quiet(module, max_epochs=0).fit(X, y % 2, masks).xil_

    def rows_in_the_last_pass(module, masks):
        sizes, model = [], Then(module, lambda logits: sizes.append(len(logits)) or logits)
        XILLoss(model.train())(*map(torch.tensor, (X, y % 2, masks)))
        return sizes[-1]

    backgrounds, patches = masks[:1], np.eye(10, dtype=bool)[None]
    assert terms(fine_tuned, backgrounds) == [("ce", 1)]
    assert terms(pretrained, backgrounds) == terms(fine_tuned, patches) == [("consistency", 0.5), ("ce", 3)]
    cases = (pretrained, backgrounds), (fine_tuned, patches), (fine_tuned, backgrounds)
    assert [rows_in_the_last_pass(*case) for case in cases] == [12 + 3, 12 + 12, 12]


def test_a_calibrated_term_is_held_back_on_random_weights_only(table, monkeypatch):
    def first_lam(module):
        return quiet(module, xil=["rrr"], lr=0, max_epochs=1, batch_size=-1).fit(*table).xil_[0][1]

    module = delicate()
    if_trained = first_lam(module)
    monkeypatch.setattr(prior, "_STRUCTURE", 100)
    assert if_trained > 1000 * first_lam(module) > 0
