"""`Penalty`, `Reward` and the methods that draw random points."""

import numpy as np
import pytest
import torch
from networks import Text, cnn, mlp, quiet
from steps import one_step, term_gradient
from torch import nn

from xilskorch import Penalty, RandR4, Reward, explain
from xilskorch.explainers import GradCAM, IntegratedGradients
from xilskorch.methods import METHODS
from xilskorch.refills.refiller import Refiller

TRAINABLE = ["input_gradient", "grad_cam", "saliency", "integrated_gradients", "lrp"]


def overlap(compare, a, mask):
    if compare == "energy":
        return (a.clip(0) * mask).sum() / (a.clip(0).sum() or 1)
    return (abs(a) * mask).sum() / (np.linalg.norm(a) or 1) / np.linalg.norm(mask)


@pytest.mark.parametrize("compare", ["squared", "energy", "cosine"])
@pytest.mark.parametrize("name", TRAINABLE)
@pytest.mark.parametrize("kind", [Penalty, Reward])
def test_a_comparison_is_its_formula_on_the_explained_map(kind, name, compare, images):
    X, y, masks, _ = images
    X, masks = X[:, :1], masks.astype(float)
    module = nn.Sequential(nn.Conv2d(1, 2, 1), *cnn(nn.Tanh)).double()
    explainer = IntegratedGradients(n_steps=3) if name == "integrated_gradients" else name
    pairs = [(a, mask) for a, mask in zip(explain(module, X, explainer, y), masks, strict=True) if mask.any()]
    if compare != "squared":
        values = [abs((kind is Reward) - overlap(compare, a, mask)) for a, mask in pairs]
    elif kind is Penalty:
        values = [((a * mask) ** 2).sum() for a, mask in pairs]
    else:
        values = [(((a - a.min()) / (np.ptp(a) + 1e-6) - mask) ** 2).mean() for a, mask in pairs]
    method = kind(explainer, compare)
    history, gradient = term_gradient(module, method, X, y, masks, masks)
    assert history[method.name] == pytest.approx(np.mean(values))
    assert gradient.isfinite().all()
    assert gradient.norm() > 0


def test_an_explainers_name_is_its_penalty(images):
    history, _ = one_step(cnn(), [("rrr", 1), ("input_gradient", 1)], *images)
    assert history["input_gradient"] == pytest.approx(history["rrr"])
    net = quiet(cnn(), xil=["grad_cam"]).set_params(xil__grad_cam__compare="energy", xil__grad_cam__layer="0")
    assert net.xil == [(Penalty(GradCAM("0"), "energy"), "auto")]
    assert net.set_params(xil=[GradCAM()], xil__grad_cam__lam=2).xil == [("grad_cam", 2)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["lime"], "cannot be trained through.*saliency"), (["saliency", "enrgy"], "'energy'"), (["ig"], "ambiguous")],
)
def test_a_bad_comparison_is_refused_at_once(arguments, message):
    with pytest.raises(ValueError, match=message):
        Penalty(*arguments)


def test_rand_r4_is_the_largest_change_of_the_gradient(table, monkeypatch):
    X, y, _ = table
    X, y, masks, module = X[:1].astype(float), y[:1], np.array([[1, 0, 1, 1, 0]]), mlp().double()
    draws = iter([1.0, 0.25] * 2)
    monkeypatch.setattr(Refiller, "uniform", lambda self, shape, device: torch.full(shape, next(draws)))
    changes = [abs(explain(module, X + shift * masks) - explain(module, X)) for shift in (2, -1)]
    history, _ = one_step(module, [(RandR4(epsilon=2), 1)], X, y, masks)
    assert history["rand_r4"] == pytest.approx(np.linalg.norm(masks * np.maximum(*changes)))


def test_expected_gradients_of_a_linear_model_have_a_closed_form(table):
    X, y, masks = table
    module = nn.Linear(5, 2)
    history, _ = one_step(module, [("expected_gradients", 1)], X, y, masks, feedback_batch_size=20_000)
    squared_distance = 6**2 / 2  # the column is ±3, and differs from a random row's half of the time
    expected = squared_distance * module.weight[:, 4].square().mean().item()
    assert history["expected_gradients"] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    "name", [n for n in [*METHODS, *TRAINABLE] if n not in ("rrr_g", "hint", "grad_cam", "robust_vit")]
)
def test_every_method_without_a_layer_works_on_tokens(name):
    X, y = np.random.default_rng(0).integers(20, size=(8, 6)), np.arange(8) % 2
    assert quiet(Text, xil=[name]).fit(X, y, masks=X < 5).history[-1, name] > 0


@pytest.mark.parametrize("parent", ["energy", "cosine"])
def test_a_subclass_compares_as_its_parent_does(parent, images):
    class Mine(METHODS[parent]):
        pass

    module = cnn().double()
    assert one_step(module, [(Mine(), 1)], *images)[0]["mine"] == one_step(module, [(parent, 1)], *images)[0][parent]
