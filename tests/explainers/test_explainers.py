"""The explainers against captum and lime, and what all of them must keep to."""

import copy
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from captum import attr
from lime.lime_image import LimeImageExplainer
from networks import Residual, Text, Then, TwoInputs, cnn, count_hooks, mlp, noisy_cnn, quiet, weights
from torch import nn

from xilskorch import Explainer, counterfactual_score, explain, reliance_score, wr_score
from xilskorch.data.modality import Modality
from xilskorch.explainers import LIME, Captum, GradCAM, IntegratedGradients
from xilskorch.explainers.segments import segment
from xilskorch.probe import Layout, Traits


@pytest.fixture
def case(images):
    module, x = cnn().double(), torch.tensor(images[0], requires_grad=True)
    return module, x, module(x).argmax(1)


def assert_equal_maps(ours, theirs):
    np.testing.assert_allclose(ours, theirs.detach().sum(1).numpy(), rtol=1e-5, atol=1e-8)


def test_input_gradient_equals_captum(case):
    module, x, _ = case
    theirs = attr.Saliency(lambda v: module(v).log_softmax(1).sum(1)).attribute(x, abs=False)
    assert_equal_maps(explain(module, x), theirs)


@pytest.mark.parametrize(("explainer", "layer"), [("Grad-CAM", 3), (GradCAM(layer="0"), 0)])
def test_grad_cam_equals_captum(explainer, layer, case):
    module, x, predicted = case
    theirs = attr.LayerGradCam(module, module[layer]).attribute(x, predicted, relu_attributions=True)
    assert theirs.max() > 0
    assert_equal_maps(explain(module, x, explainer), F.interpolate(theirs, (10, 10)))


def test_saliency_and_input_x_gradient_equal_captum(case):
    module, x, predicted = case
    assert_equal_maps(explain(module, x, "saliency"), attr.Saliency(module).attribute(x, predicted))
    assert_equal_maps(explain(module, x, "input_x_gradient"), attr.InputXGradient(module).attribute(x, predicted))


def test_integrated_gradients_equal_captum(case):
    module, x, predicted = case
    theirs = attr.IntegratedGradients(module).attribute(x, target=predicted)
    assert_equal_maps(explain(module, x, "integrated_gradients"), theirs)


def test_integrated_gradients_sum_to_the_change_in_the_logit(images):
    module, x = cnn(nn.Tanh).double(), torch.tensor(images[0])
    maps = explain(module, x, IntegratedGradients(baseline=0.5), target=2)
    np.testing.assert_allclose(maps.sum((1, 2)), (module(x) - module(x * 0 + 0.5))[:, 2].detach(), atol=1e-6)


def test_lime_equals_the_lime_package_on_grey_images(cheater, digits):
    X = digits[1].X[:3]
    for image, ours in zip(X[:, 0], cheater.explain(X, LIME(n_samples=300)), strict=True):
        theirs = LimeImageExplainer(random_state=0).explain_instance(
            image.astype(float),
            lambda rgb: cheater.predict_proba(rgb[:, None, :, :, 0]),
            top_labels=1,
            hide_color=0,
            num_samples=300,
            batch_size=300,
        )
        weight = dict(theirs.local_exp[theirs.top_labels[0]])
        assert len(weight) > 2
        np.testing.assert_allclose(ours, np.vectorize(weight.get)(theirs.segments), atol=1e-5)


def test_lime_segments_ignore_the_scale_and_can_be_finer(digits):
    x, layout = torch.tensor(digits[1].X[0]), Layout((1, 28, 28), Traits(Modality("image", 1)))
    segments = segment(x, layout)
    np.testing.assert_array_equal(segment(x.double() / 255, layout), segments)
    np.testing.assert_array_equal(segment(x.double() / 64 - 2, layout), segments)
    assert len(np.unique(segments)) < len(np.unique(segment(x, layout, 7))) == 49
    assert len(np.unique(segment(x, layout, lambda image: image[..., 0] > 0.5))) == 2


def test_lime_finds_the_column_that_a_model_reads():
    module = nn.Linear(4, 2, bias=False)
    module.weight.data = torch.tensor([[0.0, 0, 0, 0], [0, 0, 3, 0]])
    (weight,) = explain(module, np.ones((1, 4)), "lime")
    assert weight[2] == pytest.approx(torch.tensor(3.0).sigmoid().item() - 0.5, abs=0.01)
    assert np.abs(weight[[0, 1, 3]]).max() < 0.01


def test_captum_classes_are_explainers(case):
    module, x, predicted = case
    assert_equal_maps(explain(module, x, attr.Saliency), attr.Saliency(module).attribute(x, predicted))
    np.testing.assert_allclose(explain(module, x, attr.LayerGradCam).clip(0), explain(module, x, "grad_cam"))
    window = {"sliding_window_shapes": (2, 5, 5), "strides": (2, 5, 5)}
    theirs = attr.Occlusion(module).attribute(x, target=predicted, **window)
    assert_equal_maps(explain(module, x, Captum(attr.Occlusion, window)), theirs)
    with pytest.warns(UserWarning, match="hooks"):
        theirs = attr.DeepLift(module).attribute(x, target=predicted)
    assert_equal_maps(explain(module, x, attr.DeepLift), theirs)


def test_a_users_explainer_is_scored(case, images):
    class Product(Explainer):
        def __call__(self, probe, target):
            return probe.inputs * probe.gradient(probe.logit(target))

    module, x, _ = case
    assert wr_score(module, x, images[2], Product()) == wr_score(module, x, images[2], attr.InputXGradient)


def test_target_is_a_label(images):
    X, y, *_ = images
    net = quiet(cnn()).fit(X, np.array(["ant", "bee", "cat"])[y])
    np.testing.assert_array_equal(net.explain(X, "grad_cam", "bee"), explain(net.module_, X, "grad_cam", 1))
    np.testing.assert_array_equal(net.explain(X, "grad_cam", net.predict(X)), net.explain(X, "grad_cam"))
    with pytest.raises(ValueError, match=r"target has the labels \['dog'\]"):
        net.explain(X, "grad_cam", "dog")


@pytest.mark.parametrize(
    ("explainer", "message"),
    [("IG", "'input_gradient'.*'integrated_gradients'"), ("gradcam", "Did you mean 'grad_cam'"), (3, "must be a name")],
)
def test_wrong_explainers_are_refused(explainer, message, case):
    with pytest.raises((ValueError, TypeError), match=message):
        explain(*case[:2], explainer)


@pytest.mark.parametrize(
    ("shape", "rearrange", "expected"),
    [
        ((10, 10, 2), lambda x: x.permute(0, 3, 1, 2), lambda maps: maps),
        ((200,), lambda x: x.view(-1, 2, 10, 10), lambda maps: np.tile(maps.reshape(12, 100), 2)),
    ],
)
def test_grad_cam_follows_a_module_that_rearranges_its_input(shape, rearrange, expected, case):
    module, x, _ = case
    given = x.movedim(1, -1) if len(shape) == 3 else x.flatten(1)
    maps = explain(nn.Sequential(Then(nn.Identity(), rearrange), module), given, "grad_cam")
    np.testing.assert_allclose(maps, expected(explain(module, x, "grad_cam")))


def cases():
    rng = np.random.default_rng(0)
    series = nn.Sequential(nn.Conv1d(2, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(30, 2))
    two = {"site": np.arange(5) % 3, "values": rng.normal(size=(5, 5))}
    return {
        "batch norm": (noisy_cnn(), rng.normal(size=(5, 2, 10, 10)), (5, 10, 10)),
        "functional": (Residual(), rng.normal(size=(5, 2, 10, 10)), (5, 10, 10)),
        "series": (series, rng.normal(size=(5, 2, 12)), (5, 2, 12)),
        "table": (mlp(), rng.normal(size=(5, 5)), (5, 5)),
        "tokens": (Text(attention=True), rng.integers(20, size=(5, 6)), (5, 6)),
        "dict": (TwoInputs(), two, (5, 5)),
    }


ONE_OF_EACH = ["input_gradient", "grad_cam", "integrated_gradients", "deeplift", "occlusion", "lime"]
SUITED = [(n, k) for n in ONE_OF_EACH for k in cases() if n != "grad_cam" or k not in ("table", "dict")]


@pytest.mark.parametrize(("name", "kind"), SUITED)
def test_a_map_has_its_shape_and_ignores_its_batch(name, kind):
    module, X, shape = cases()[kind]
    maps = explain(module.double(), X, name)
    assert maps.shape == shape
    assert np.abs(maps).max() > 0
    last = {key: values[-1:] for key, values in X.items()} if kind == "dict" else X[-1:]
    np.testing.assert_allclose(explain(module, last, name), maps[-1:], atol=1e-10)


MEASURES = {
    **{name: lambda net, X, y, masks, name=name: wr_score(net, X, masks, name) for name in ONE_OF_EACH},
    "captum": lambda net, X, y, masks: wr_score(net, X, masks, Captum(attr.FeaturePermutation)),
    "reliance": lambda net, X, y, masks: reliance_score(net, X, masks, "probability"),
    "counterfactual": counterfactual_score,
}


@pytest.mark.parametrize("name", MEASURES)
def test_scoring_changes_nothing(name, images):
    X, y, masks, _ = images
    module = noisy_cnn()
    module[1].eval()
    module[0].weight.grad = torch.ones_like(module[0].weight)
    before, data = copy.deepcopy(module), X.copy()
    states = torch.get_rng_state(), np.random.get_state()[1], random.getstate()
    score = MEASURES[name](module, X, y, masks)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert np.array_equal(np.random.get_state()[1], states[1])
    assert random.getstate() == states[2]
    assert torch.equal(weights(module), weights(before))
    assert np.array_equal(X, data)
    assert [m.training for m in module.modules()] == [m.training for m in before.modules()]
    assert [p.grad is None or bool((p.grad == 1).all()) for p in module.parameters()] == [True] * 10
    assert count_hooks(module) == 0
    for context in (torch.no_grad, torch.inference_mode):
        with context():
            assert MEASURES[name](module, X, y, masks) == score


def test_an_error_leaves_no_hook_and_restores_the_mode(images):
    module = noisy_cnn()
    with pytest.raises(ValueError, match="no positions"):
        explain(module, images[0], GradCAM(layer="9"))
    assert count_hooks(module) == 0
    assert module.training
