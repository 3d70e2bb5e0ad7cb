"""Each term through `fit`, against its formula."""

import copy
from dataclasses import dataclass

import literal
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import Recurrent, Residual, Text, Then, cnn, mlp, noisy_cnn, quiet, weights
from steps import gradient_of, one_step, term_gradient
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from xilskorch import CE, RRRG, Consistency, MaskedAdversary, Method, Needs, wr_score
from xilskorch.methods import METHODS as ALL_METHODS

METHODS = [name for name in ALL_METHODS if name != "robust_vit"]
PAPER = ["rrr", "rrr_g", "rbr", "cdep", "hint", "ce"]
EXACT = [*PAPER, "consistency", "energy", "cosine", "masked_adversary"]


def fixed(name):
    """The method, with no randomness of its own."""
    special = CE(refill=literal.refill), Consistency(refill=literal.refill), MaskedAdversary(epsilon=0.6)
    return {method.name: method for method in special}.get(name, name)


def literal_term(name, module, X, y, masks, rewards):
    return literal.term(getattr(literal, name), module, X, y, rewards if name == "hint" else masks)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
@pytest.mark.parametrize("name", EXACT)
def test_value_and_gradient_equal_the_formula(name, activation, images):
    module = cnn(activation).double()
    expected = literal_term(name, module, *images)
    history, gradient = term_gradient(module, fixed(name), *images)
    assert history[name] == pytest.approx(expected.item(), rel=1e-7)
    assert gradient.norm() > 0
    torch.testing.assert_close(gradient, gradient_of(expected, module), rtol=1e-5, atol=1e-11)


def test_all_six_together_are_the_weighted_sum(images):
    module, lams = cnn().double(), dict(zip(PAPER, [30, 0.5, 200, 2, 3, 0.7], strict=True))
    X, y, *_ = images
    expected = F.cross_entropy(module(torch.tensor(X)), torch.tensor(y))
    expected = expected + sum(lam * literal_term(name, module, *images) for name, lam in lams.items())
    history, gradient = one_step(module, [(fixed(name), lam) for name, lam in lams.items()], *images)
    assert history["train_loss"] == pytest.approx(expected.item())
    torch.testing.assert_close(gradient, gradient_of(expected, module))


@pytest.mark.parametrize("name", EXACT)
def test_gradient_matches_finite_differences(name, images):
    # With a linear head after the last convolution, Grad-CAM's weights depend on that head alone.
    module = nn.Sequential(*cnn(nn.Tanh)[:4], nn.Flatten(), nn.Linear(45, 3)).double()
    start = parameters_to_vector(module.parameters()).detach()
    direction = torch.randn_like(start)
    direction[-45 * 3 - 3 :] *= name not in ("rrr_g", "hint")

    def value_at(offset):
        moved = copy.deepcopy(module)
        vector_to_parameters(start + offset * direction, moved.parameters())
        return one_step(moved, [(fixed(name), 1.0)], *images)[0][name]

    slope = term_gradient(module, fixed(name), *images)[1] @ direction
    assert slope.item() == pytest.approx((value_at(1e-7) - value_at(-1e-7)) / 2e-7, rel=1e-4)


@pytest.mark.parametrize("name", EXACT)
def test_a_term_ignores_duplicates_and_rows_without_feedback(name, images):
    module = cnn().double()
    once = one_step(module, [(fixed(name), 1)], *images)[0][name]
    twice = [np.concatenate([a, a]) for a in images]
    assert one_step(module, [(fixed(name), 1)], *twice)[0][name] == pytest.approx(once)
    twice[2][12:] = twice[3][12:] = False
    assert one_step(module, [(fixed(name), 1)], *twice)[0][name] == pytest.approx(once)


@pytest.mark.parametrize("size", ["all", 4, "auto"])
@pytest.mark.parametrize("name", METHODS)
def test_zero_lambda_gives_the_plain_weights(name, size, images):
    X, y, masks, rewards = images
    module = noisy_cnn()

    def train(xil):
        net = quiet(module, xil=xil, batch_size=5, feedback_batch_size=size)
        return weights(net.fit(X, y, masks=masks, reward_masks=rewards))

    plain = train([])
    assert torch.equal(train([(name, 0)]), plain)
    assert not torch.equal(train([(name, 1)]), plain)


@pytest.mark.parametrize("name", EXACT)
def test_in_place_activations_change_nothing(name, images):
    module = cnn().double()
    in_place = nn.Sequential(*(nn.ReLU(inplace=True) if isinstance(m, nn.ReLU) else m for m in module))
    xil = [(fixed(name), 1)]
    torch.testing.assert_close(one_step(in_place, xil, *images)[1], one_step(module, xil, *images)[1])


@pytest.mark.parametrize("size", ["all", 3, "auto"])
@pytest.mark.parametrize("make", [Residual, noisy_cnn])
def test_every_method_at_once_updates_batch_norm_once_per_step(make, size, images):
    X, y, masks, rewards = images
    module, params = make(), {"batch_size": 4, "lr": 0, "feedback_batch_size": size}
    net = quiet(module, xil=[(name, 1) for name in METHODS], **params).fit(X, y, masks, rewards)
    assert all(net.history[-1, name] > 0 for name in METHODS)
    torch.testing.assert_close(weights(net), weights(quiet(module, xil=[], **params).fit(X, y)))


@pytest.mark.parametrize("size", ["all", 12])
def test_a_further_pass_has_the_same_dropout_and_batch_statistics(size, images):
    gaps = []

    class Gap(Method):
        def __call__(self, probe, masks):
            gaps.append((probe.at(probe.inputs).logits - probe.logits).abs().max().item())
            gaps.append((probe.refilled(lambda x, masks: x) - probe.logits).abs().max().item())
            return probe.loss

    X, y, masks, _ = images
    quiet(noisy_cnn().double(), xil=[(Gap(), 1)], feedback_batch_size=size).fit(X, y, masks)
    assert len(gaps) >= 4
    assert max(gaps) < 1e-10


def test_replayed_batch_statistics_pass_their_gradient_on(images):
    X, y, masks, _ = images
    module, masks = noisy_cnn().double(), np.ones_like(masks)
    doubled = one_step(module, [(CE(refill=lambda x, masks: x), 1)], X, y, masks)[1]
    torch.testing.assert_close(doubled, 2 * one_step(module, [], X, y)[1])


def test_drawn_rows_are_annotated_and_fewer_annotations_are_repeated(images):
    X, y, masks, _ = images
    masks[np.arange(12) != 3] = False
    module = cnn().double()
    history, gradient = one_step(module, [("rrr", 5)], X, y, masks, feedback_batch_size=7)
    assert history["rrr"] == pytest.approx(literal.term(literal.rrr, module, X, y, masks).item())
    torch.testing.assert_close(gradient, one_step(module, [("rrr", 5)], X, y, masks)[1])
    net = quiet(module, xil=[("rrr", 5)], feedback_batch_size=7, batch_size=2).fit(X, y, masks)
    assert len(net.history[-1, "batches", :, "rrr"]) == 6


def test_float_masks_are_weights(images):
    X, y, masks, _ = images
    module = cnn().double()
    full, half = (one_step(module, [("rrr", 1)], X, y, masks * w)[0]["rrr"] for w in (1.0, 0.5))
    assert half == pytest.approx(full / 4)


def test_rbr_sums_over_trainable_parameters_only(images):
    module = cnn(nn.Tanh).double()
    module[0].requires_grad_(False)
    expected = literal_term("rbr", module, *images).item()
    assert one_step(module, [("rbr", 1)], *images)[0]["rbr"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "layer",
    [
        nn.BatchNorm1d(4),
        nn.BatchNorm1d(4, affine=False),
        nn.LayerNorm(6),
        nn.InstanceNorm1d(4, affine=True, track_running_stats=True),
        nn.GroupNorm(2, 4),
        nn.TransformerEncoderLayer(6, 2, 8, 0, "gelu", batch_first=True),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_rbr_matches_finite_differences_through_norms(layer):
    module = nn.Sequential(nn.Conv1d(2, 4, 3), layer, nn.Tanh(), nn.Flatten(), nn.Linear(24, 3)).double()
    X = np.random.default_rng(0).normal(size=(6, 2, 8))
    data, start = (X, np.arange(6) % 3, X > 0), parameters_to_vector(module.parameters()).detach()
    direction = torch.randn_like(start)

    def value_at(offset):
        moved = copy.deepcopy(module)
        vector_to_parameters(start + offset * direction, moved.parameters())
        return one_step(moved, [("rbr", 1.0)], *data)[0]["rbr"]

    slope = term_gradient(module, "rbr", *data)[1] @ direction
    assert slope.item() == pytest.approx((value_at(1e-7) - value_at(-1e-7)) / 2e-7, rel=1e-4)


def test_a_thin_mask_reaches_grad_cam(images):
    X, y, masks, _ = images
    masks[:] = False
    masks[:, 0, :] = True
    assert one_step(cnn(), [("rrr_g", 1)], X, y, masks)[0]["rrr_g"] > 0


def test_a_named_layer_is_used_and_repeated_methods_are_numbered(images):
    history, _ = one_step(cnn(), [("rrr_g", 1), (RRRG(layer="3"), 1), (RRRG(layer="0"), 1)], *images)
    assert history["rrr_g"] == history["rrr_g_2"] != history["rrr_g_3"]


@pytest.mark.parametrize("name", ["rrr_g", "hint"])
def test_a_constant_map_gives_a_finite_term(name, images):
    module = cnn()
    nn.init.zeros_(module[3].weight)
    history, gradient = one_step(module, [(name, 1)], *images)
    assert np.isfinite(history[name])
    assert gradient.isfinite().all()


@pytest.mark.parametrize("last", [nn.Identity(), nn.LogSoftmax(1), nn.Softmax(1)])
@pytest.mark.parametrize("name", ["rrr", "rbr", "cdep", "ce", "consistency", "energy", "cosine", "rand_r4"])
def test_saturated_outputs_keep_terms_and_gradients_finite(name, last, table):
    module = mlp(5, 2, last)
    module[2].bias.data = torch.tensor([100.0, -100.0])
    history, gradient = one_step(module, [(name, 1)], *table)
    assert history["train_loss"] > 90
    assert gradient.isfinite().all()


@pytest.mark.parametrize("name", ["rrr", "rbr", "cdep", "ce"])
@pytest.mark.parametrize(
    "function", [lambda z: z.log_softmax(1), lambda z: F.softmax(z, dim=-1), lambda z: z.log_softmax(1).exp()]
)
def test_probabilities_give_the_loss_and_terms_of_logits(function, name, table):
    body = mlp().double()
    expected, expected_gradient = one_step(body, [(fixed(name), 1)], *table)
    history, gradient = one_step(Then(body, function), [(fixed(name), 1)], *table)
    assert [history["train_loss"], history[name]] == pytest.approx([expected["train_loss"], expected[name]])
    torch.testing.assert_close(gradient, expected_gradient)


@pytest.mark.parametrize("name", ["rrr", "rbr", "ce"])
def test_an_lstm_trains_and_is_scored(name):
    rng = np.random.default_rng(0)
    X, y, masks = rng.normal(size=(16, 7, 2)), np.arange(16) % 2, rng.random((16, 7)) < 0.4
    _, gradient = term_gradient(Recurrent(), name, X, y, masks)
    assert gradient.norm() > 0
    assert 0 <= wr_score(quiet(Recurrent, xil=[name]).fit(X, y, masks), X, masks) <= 1


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("attention", [False, True])
def test_token_ids_are_differentiated_at_their_embeddings(attention, frozen):
    rng = np.random.default_rng(0)
    X, y, masks = rng.integers(20, size=(8, 6)), np.arange(8) % 2, rng.random((8, 6)) < 0.5
    masks[:, 0] = True
    module = Text(attention).double()
    module.words.requires_grad_(not frozen)
    embedded = module.words(torch.tensor(X)).detach().requires_grad_()
    logits = module.head(module.block(embedded + module.positions.weight[:6]).mean(1))
    (slopes,) = torch.autograd.grad(logits.log_softmax(1).sum(), embedded)
    expected = (slopes[torch.tensor(masks)] ** 2).sum().item() / 8
    history, gradient = term_gradient(module, "rrr", X, y, masks)
    assert history["rrr"] == pytest.approx(expected)
    assert gradient.norm() > 0
    assert torch.backends.cuda.flash_sdp_enabled()


def test_a_users_method_shares_the_pass(images):
    @dataclass
    class QuietLayer(Method):
        layer: str = "0"

        @property
        def needs(self):
            return Needs(layers=(self.layer,))

        def __call__(self, probe, masks):
            return probe.layer(self.layer).square().mean((1, 2, 3))

    X, _, masks, _ = images
    module, passes = cnn().double(), []
    module.register_forward_hook(lambda m, *_: passes.append(m.training))
    history, _ = one_step(module, [(name, 1) for name in (QuietLayer(), *PAPER[:-1])], *images)
    assert sum(passes) == 1
    expected = module[0](torch.tensor(X[masks.any((1, 2))])).square().mean().item()
    assert history["quiet_layer"] == pytest.approx(expected)


class Detached(Method):
    def __call__(self, probe, masks):
        return probe.loss.detach()


class Summed(Method):
    def __call__(self, probe, masks):
        return probe.loss.sum()


@pytest.mark.parametrize(
    ("module", "method", "message"),
    [
        (cnn(), Detached(), "detached has no gradient"),
        (cnn(), Summed(), "one value per row"),
        (cnn(), RRRG(layer="33"), "Unknown layer '33'. Did you mean '3'"),
        (cnn(), RRRG(layer="6"), "'6' has no positions"),
        (nn.Sequential(nn.Flatten(), mlp(200, 3)), "rrr_g", "needs a convolution"),
        (nn.Sequential(Then(cnn()[:4], torch.detach), *cnn()[4:]), RRRG("0.body.3"), "reaches the layer '0.body.3'"),
    ],
)
def test_an_unsuitable_method_is_refused(module, method, message, images):
    with pytest.raises(ValueError, match=message):
        one_step(module, [(method, 1)], *images)
