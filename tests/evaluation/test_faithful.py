"""Deletion, insertion, comprehensiveness, sufficiency and the randomisation check."""

import numpy as np
import pytest
import torch
import zoo
from networks import count_hooks, weights
from scipy.stats import spearmanr
from torch import nn

from xilskorch import Explainer, explain, faithfulness, randomisation_check


class Edges(Explainer):
    """It looks at the input alone."""

    def __call__(self, probe, target):
        return probe.inputs.abs()


class Reversed(Explainer):
    def __call__(self, probe, target):
        return -probe.inputs * probe.gradient(probe.logit(target))


def test_the_measures_equal_their_definitions():
    module, X = zoo.pooled_cnn(), zoo.pictures()
    points = np.zeros((4, 5, 2))
    for x, own, result in zip(X, explain(module, X, "saliency"), points, strict=True):
        label, order = zoo.logits(module, x[None]).argmax(), np.argsort(-own.ravel(), kind="stable")
        for step in range(5):
            top = np.isin(np.arange(144), order[: 36 * step]).reshape(12, 12)
            result[step] = zoo.logits(module, np.stack([x * ~top, x * top])).softmax(1)[:, label]
    curves, result = points.mean(0), faithfulness(module, X, "saliency", share=0.25, n_steps=4)
    np.testing.assert_allclose(result.curves, curves)
    assert result[:4] == pytest.approx([*(curves[1:] + curves[:-1]).mean(0) / 2, *(curves[0, 0] - curves[1])])


def test_a_true_ranking_beats_its_reverse():
    module, X = nn.Linear(6, 1, bias=False), zoo.columns()
    good, bad = (faithfulness(module, X, explainer) for explainer in ("input_x_gradient", Reversed()))
    assert good.deletion < bad.deletion
    assert good.insertion > bad.insertion
    assert good.comprehensiveness > 0 > bad.comprehensiveness
    assert good.sufficiency < bad.sufficiency


def test_padding_is_not_ranked():
    module, X = zoo.bert(), zoo.take(zoo.sentences(), [3])
    for measure in (lambda *a: faithfulness(*a)[:4], randomisation_check):
        np.testing.assert_allclose(measure(module, X, "cat"), measure(module, zoo.take(X, [0], 4), "cat"))


def test_randomisation_goes_from_the_output_down_on_a_copy():
    module, X = zoo.pooled_cnn(), zoo.pictures()
    before, state = weights(module), torch.get_rng_state()
    result = randomisation_check(module, X, "input_x_gradient")
    assert result.index.tolist() == ["7", "3", "0"]
    assert abs(result["0"]) < 0.3
    assert randomisation_check(module, X, Edges()).tolist() == pytest.approx([1, 1, 1])
    assert torch.equal(weights(module), before)
    assert torch.equal(torch.get_rng_state(), state)
    assert count_hooks(module) == 0

    target = zoo.logits(module, X).argmax(1)
    original = explain(module, X, "input_x_gradient", target)
    torch.manual_seed(0)
    module[7].reset_parameters()
    pairs = zip(original, explain(module, X, "input_x_gradient", target), strict=True)
    assert result["7"] == pytest.approx(np.mean([spearmanr(a.ravel(), b.ravel())[0] for a, b in pairs]), abs=1e-5)


def test_a_transformers_layers_are_randomised_in_groups():
    result = randomisation_check(zoo.Encoder().double(), zoo.sentences(), "tmme", n_steps=3)
    assert (len(result), result.index[-1]) == (3, "words")
