"""Explainers on several labels and on numbers."""

import numpy as np
import pytest
import torch
import zoo
from captum import attr
from cases import PAIRS, case
from networks import quiet, quiet_regressor

from xilskorch import explain
from xilskorch.explainers import LIME, IntegratedGradients, Occlusion, Saliency

NEED_ONE_CLASS = {"anchors", "clrp", "sglrp", "agf", "contrastive_gradient_norm", "contrastive_input_x_gradient"} | {
    "contrastive_alti_logit"
}
NEED_PROBABILITIES = {"input_erasure", "rise", "soundness_saliency", "score_cam", "vit_cx", "tis", "agrad", "repagrad"}
FOLLOW_PROBABILITIES = NEED_PROBABILITIES | {"lime", "input_gradient"}
ONE_MODEL_EACH = dict(PAIRS)


def for_task(task, module, X, n_outputs=3):
    """An estimator with these very weights."""
    if task == "regression":
        y = np.arange(4.0 * n_outputs).reshape(4, -1)
        return quiet_regressor(module, scale_targets=False, max_epochs=0).fit(X, y)
    return quiet(module, max_epochs=0).fit(X, np.eye(4, n_outputs))


@pytest.mark.parametrize("task", ["multi_label", "regression"])
@pytest.mark.parametrize("name", ONE_MODEL_EACH)
def test_an_explainer_explains_an_output_as_it_would_a_logit_or_says_why_not(name, task):
    module, X, explainer, _ = case(name, ONE_MODEL_EACH[name])
    net = for_task(task, module, X)
    if name in NEED_ONE_CLASS or (task == "regression" and name in NEED_PROBABILITIES):
        with pytest.raises(ValueError, match=rf"{name} needs .* which (gives each row several|predicts numbers)"):
            net.explain(X, explainer)
    elif name in FOLLOW_PROBABILITIES:
        maps = net.explain(X, explainer, 1)
        assert np.isfinite(maps).all()
        assert not np.allclose(maps, net.explain(X, explainer, 2))
    else:
        np.testing.assert_allclose(net.explain(X, explainer, 1), explain(module, X, explainer, 1), atol=1e-9)


TWINS = [
    ("input_gradient", attr.Saliency, {"abs": False}),
    (Saliency(), attr.Saliency, {}),
    ("input_x_gradient", attr.InputXGradient, {}),
    (IntegratedGradients(), attr.IntegratedGradients, {}),
    ("deeplift", attr.DeepLift, {}),
    ("guided_backprop", attr.GuidedBackprop, {}),
    (Occlusion(), attr.Occlusion, {"sliding_window_shapes": (1,)}),
]


@pytest.mark.filterwarnings("ignore:Setting")
@pytest.mark.parametrize(("task", "n_outputs"), [("multi_label", 3), ("regression", 3), ("regression", 1)])
@pytest.mark.parametrize(("ours", "theirs", "options"), TWINS)
def test_maps_equal_captums(ours, theirs, options, task, n_outputs):
    module, X = zoo.relu_mlp(), zoo.columns()
    module[2] = torch.nn.Linear(16, n_outputs).double()
    expected = theirs(module).attribute(torch.tensor(X).requires_grad_(), target=n_outputs - 1, **options)
    found = for_task(task, module, X, n_outputs).explain(X, ours, n_outputs - 1)
    np.testing.assert_allclose(found, expected.detach(), atol=1e-9)


def test_lime_recovers_a_linear_models_parts():
    module, X = torch.nn.Linear(6, 1).double(), zoo.columns()
    parts = X * module.weight.detach().numpy()
    np.testing.assert_allclose(for_task("regression", module, X, 1).explain(X, LIME()), parts, atol=0.02)
