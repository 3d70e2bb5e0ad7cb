"""`check_method` and `check_explainer` pass what is right, and name what is wrong."""

import pytest
import torch
import zoo

from xilskorch import Explainer, Method, check_explainer, check_method

MODELS = ["CNN", "MLP", "ViT", "text transformer"]


def method(function, **attributes):
    return type("Mine", (Method,), {"__call__": lambda self, probe, masks: function(probe, masks), **attributes})()


def explainer(function, **attributes):
    return type("Mine", (Explainer,), {"__call__": lambda self, probe, target: function(probe, target), **attributes})()


def marked(probe, masks):
    return (masks * probe.gradient(probe.logit(probe.target))).square().flatten(1).sum(1)


def passed(outcomes):
    return [name for name, outcome in outcomes.items() if outcome == "passed"]


@pytest.mark.parametrize("name", ["rrr", "rbr", "cdep", "ce", "consistency", "energy", "rand_r4", method(marked)])
def test_methods_that_keep_the_contract_pass(name):
    assert passed(check_method(name)) == MODELS


def test_explainers_pass_on_the_models_that_they_suit():
    outcomes = check_explainer("attention_rollout")
    assert (passed(outcomes), "needs self-attention" in outcomes["MLP"]) == (MODELS[2:], True)
    assert passed(check_explainer("grad_cam")) == ["CNN", *MODELS[2:]]
    assert check_explainer("occlusion", zoo.relu_mlp(), zoo.columns()) == {"Sequential": "passed"}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda probe, masks: marked(probe, masks).sum(), "one value per row"),
        (lambda probe, masks: marked(probe, masks).log(), "value is not finite"),
        (lambda probe, masks: marked(probe, masks).sqrt(), "gradient is not finite"),
        (lambda probe, masks: marked(probe, masks).detach(), "no gradient"),
        (lambda probe, masks: marked(probe, masks) / probe.loss.mean(), "depends on the other rows"),
        (lambda probe, masks: marked(probe, masks) * probe.loss.detach(), "probe.held"),
        (lambda probe, masks: probe.network.eager.register_forward_hook(print) and probe.loss, "module's hooks"),
        (lambda probe, masks: probe.gradeint, "runs on no model.*gradeint"),
    ],
)
def test_a_faulty_method_is_named(function, message):
    with pytest.raises(AssertionError, match=message):
        check_method(method(function))


def test_a_held_constant_passes_and_a_lost_option_does_not():
    assert passed(check_method(method(lambda probe, masks: marked(probe, masks) * probe.held(probe.loss)))) == MODELS
    with pytest.raises(AssertionError, match="Keep each argument as an attribute"):
        check_method(type("Mine", (type(method(marked)),), {"__init__": lambda self, power: None})(2))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda probe, target: probe.inputs / probe.inputs.max(), "depends on the other rows"),
        (lambda probe, target: torch.rand_like(probe.inputs), "depends on the other rows"),
        (lambda probe, target: probe.gradient(probe.logit(target)).detach(), "no gradient"),
    ],
)
def test_a_faulty_explainer_is_named(function, message):
    with pytest.raises(AssertionError, match=message):
        check_explainer(explainer(function))
