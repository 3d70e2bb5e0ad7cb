"""Each term for several labels and for numbers, against its formula."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import cnn
from steps import gradient_of
from torch import nn
from torch.autograd import grad

from xilskorch import CE, Consistency, ForLabels, MaskedAdversary, Penalty, Reward, XILLoss

HELD = 1


def blank(x, masks):
    return x * (1 - masks)


def norm(maps):
    low, high = maps.amin((1, 2), keepdim=True), maps.amax((1, 2), keepdim=True)
    return (maps - low) / (high - low + 1e-6)


class Formulas:
    """Each gives one value per row, for masks that hold for the output `HELD`."""

    def __init__(self, task, images):
        self.task, self.module = task, cnn(nn.Tanh).double()
        self.x, self.masks = torch.tensor(images[0][6:]).requires_grad_(), torch.tensor(images[2][6:, None]).double()
        self.y = torch.randn(6, 3).double() if task == "regression" else (torch.rand(6, 3) < 0.5).double()

    def loss(self, x):
        z, y = self.module(x)[:, HELD], self.y[:, HELD]
        return (z - y) ** 2 if self.task == "regression" else -(y * F.logsigmoid(z) + (1 - y) * F.logsigmoid(-z))

    def slope(self, output=HELD):
        return grad(self.module(self.x)[:, output].sum(), self.x, create_graph=True)[0]

    def cam(self):
        features = self.module[:4](self.x)
        (slopes,) = grad(self.module[4:](features)[:, HELD].sum(), features, retain_graph=True)
        return norm((slopes.mean((2, 3), keepdim=True) * features).sum(1))

    def rrr(self, output=HELD):
        return (self.masks * self.slope(output)).square().sum((1, 2, 3))

    def rrr_g(self):
        return (F.adaptive_avg_pool2d(self.masks, 3)[:, 0] * self.cam()).square().sum((1, 2))

    def hint(self):
        return (F.interpolate(self.cam()[:, None], 10) - self.masks).square().mean((1, 2, 3))

    def rbr(self):
        in_weights = grad(self.loss(self.x).sum(), [*self.module.parameters()], create_graph=True)
        (influence,) = grad(sum(one.sum() for one in in_weights), self.x, create_graph=True)
        return (self.masks * influence * self.slope()).square().sum((1, 2, 3))

    def ce(self):
        return self.loss(blank(self.x, self.masks))

    def consistency(self):
        change = (self.module(blank(self.x, self.masks)) - self.module(self.x))[:, HELD]
        spread = self.y[:, HELD].std(correction=0) if self.task == "regression" else 1
        return spread * ((change**2 + (spread / 10) ** 2).sqrt() - spread / 10)

    def masked_adversary(self):
        return self.loss(self.x + 0.3 * self.masks * grad(self.loss(self.x).sum(), self.x)[0].sign())

    def input_x_gradient(self):
        return (self.masks * self.x * self.slope()).square().sum((1, 2, 3))

    def energy(self):
        saliency = self.slope().abs().sum(1, keepdim=True)
        return (saliency * self.masks).sum((1, 2, 3)) / saliency.sum((1, 2, 3))

    def reward_saliency(self):
        return 1 - self.energy()

    def term(self, method, masks, seed=0):
        criterion = XILLoss(self.module, [(method, 1)], task=self.task, feedback_batch_size="all", random_state=seed)
        plain = XILLoss(self.module, [], task=self.task)(self.x.detach(), self.y).loss
        return criterion(self.x.detach(), self.y, masks, masks).loss - plain


METHODS = {name: name for name in ("rrr", "rrr_g", "hint", "rbr", "energy")} | {
    "ce": CE(blank),
    "consistency": Consistency(blank),
    "masked_adversary": MaskedAdversary(epsilon=0.3, n_steps=1),
    "input_x_gradient": Penalty("input_x_gradient"),
    "reward_saliency": Reward("saliency", "energy"),
}


@pytest.fixture(params=["multi_label", "regression"])
def formulas(request, images):
    return Formulas(request.param, images)


@pytest.mark.parametrize("name", METHODS)
def test_a_term_equals_its_formula_in_value_and_gradient(name, formulas):
    found, expected = formulas.term(METHODS[name], ForLabels(formulas.masks, HELD)), getattr(formulas, name)().mean()
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-12)
    torch.testing.assert_close(*(gradient_of(value, formulas.module) for value in (found, expected)))


def test_with_all_outputs_a_term_on_an_explanation_is_their_mean_on_average(formulas):
    by_output = torch.stack([formulas.rrr(output).mean() for output in range(3)]).detach()
    drawn = np.array([formulas.term("rrr", formulas.masks, seed).item() for seed in range(40)])
    assert abs(drawn.mean() - by_output.mean()) < 3 * drawn.std() / 40**0.5 < by_output.std()


def test_outputs_that_use_the_mark_in_opposite_ways_do_not_cancel():
    module = nn.Linear(2, 2, bias=False)
    module.weight.data = torch.tensor([[0.0, 3], [0, -3]])
    out = XILLoss(module, [("rrr", 1)], task="regression")(torch.randn(8, 2), torch.randn(8, 2), torch.tensor([[0, 1]]))
    assert out.terms["rrr"] == 9


def test_what_should_matter_is_evidence_for_a_label_that_the_row_has():
    module = nn.Linear(2, 2, bias=False)
    module.weight.data = torch.eye(2)
    y, rewards = torch.eye(2).repeat(4, 1), torch.eye(2).repeat(4, 1)
    out = XILLoss(module, [(Reward("saliency", "energy"), 1)], task="multi_label")(
        torch.randn(8, 2), y, reward_masks=rewards
    )
    assert out.terms["reward_saliency"] == 0


@pytest.mark.parametrize("name", ["rand_r4", "expected_gradients", "cosine"])
def test_the_terms_that_draw_points_vanish_only_for_an_output_that_ignores_the_mark(name):
    module = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Tanh())
    module[0].weight.data = torch.eye(2)
    x, y, criterion = torch.randn(16, 2), torch.randn(16, 2), XILLoss(module, [(name, 1)], task="regression")
    first, second = (criterion(x, y, ForLabels(torch.tensor([[0, 1]]), output)).terms[name] for output in (0, 1))
    assert first == 0 < second
