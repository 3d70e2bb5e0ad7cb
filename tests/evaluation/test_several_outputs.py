"""Measures, verdicts and scans for several labels and for numbers."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, r2_score, roc_auc_score
from torch import nn

from xilskorch import ForLabels, audit, compare, counterfactual_score, reliance_score, scan, wr_score
from xilskorch.plot import show


def linear(*rows, bias=0.0):
    module = nn.Linear(len(rows[0]), len(rows)).double()
    module.weight.data, module.bias.data = torch.tensor(rows).double(), torch.tensor(bias).double().expand(len(rows))
    return module


def blank(x, masks):
    return x * (1 - masks)


HONEST, CHEATING = [1, -1, 0, 0, 0], [0.2, -0.2, 0, 0, 0.8]
COLLAPSE, DRAIN, MASS = [1, 0, 0, 0, 0], [0, 0, 0, 0, 1], [0, 1, 0, 0, 0]
BIASES = [0, 0, -0.5]


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_measures_of_numbers_equal_their_definitions(scale, prices):
    X, y, masks = prices
    module, y = linear(np.multiply(CHEATING, scale).tolist()), scale * y
    predictions, without = (part @ np.multiply(CHEATING, scale) for part in (X, X * ~masks))
    table = audit(module, X, y, masks, [], groups=np.arange(400) % 2, refill=blank)
    expected = {
        "r2": r2_score(y, predictions),
        "mean_absolute_error": mean_absolute_error(y, predictions),
        "counterfactual_r2": r2_score(y, without),
        "reliance": np.abs(predictions - without).mean() / predictions.std(),
    }
    np.testing.assert_allclose(table.value[[*expected]], [*expected.values()], rtol=1e-6)
    assert ((table.low < table.value) & (table.value < table.high)).all()
    assert table.value["worst_group_r2"] == table.value[["group_r2_0", "group_r2_1"]].min()
    assert reliance_score(module, X, masks, y=y, refill=blank) == pytest.approx(expected["reliance"])
    assert counterfactual_score(module, X, y, masks, refill=blank) == pytest.approx(expected["counterfactual_r2"])


@pytest.mark.parametrize(
    ("after", "verdict"),
    [(HONEST, "gone"), ([0.7, -0.7, 0, 0, 0.3], "reduced"), (CHEATING, "remains"), ([0, 0, 0, 0, 0], "damaged")],
)
def test_the_verdict_on_numbers(after, verdict, prices):
    attrs = compare(linear(CHEATING), linear(after), *prices).attrs
    assert attrs["verdict"] == verdict
    assert "R² went from" in attrs["summary"]


def test_a_refill_that_only_disturbs_a_number_does_not_push_it(prices):
    class Jittery(nn.Module):
        def forward(self, x):
            return x[:, :1] + torch.sin(1e3 * x[:, 1:2] * x[:, -1:])

    values = sum(audit(Jittery(), *prices, [], random_state=seed).value for seed in range(10)) / 10
    assert abs(values["directed_reliance"]) < 0.03 < 0.3 < values["reliance"]


@pytest.mark.parametrize("task", ["multi_label", "regression"])
def test_one_cheating_output_among_many_is_not_called_clean(task):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 31))
    X[:, -1] = X[:, 7]
    y = pd.DataFrame(X[:, :30] if task == "regression" else X[:, :30] > 0).add_prefix("finding ")
    honest, masks = np.eye(30, 31), np.eye(31)[-1:]
    cheating = np.vstack([honest[:7], masks, honest[8:]])
    models = [linear(*rows.tolist()) for rows in (cheating, honest)]
    attrs = compare(models[0], models[0], X, y, masks).attrs
    assert attrs["verdict"] == "remains"
    assert "finding 7, the worst" in attrs["summary"]
    of_the_cheat = audit(models[0], X, y, masks, []).value["reliance_finding 7"]
    assert reliance_score(models[0], X, masks, y=y) == pytest.approx(of_the_cheat)
    assert of_the_cheat > 0.4
    assert compare(*models, X, y, masks).attrs["verdict"] == "gone"


def test_the_scores_of_several_labels_equal_scikit_learns(findings):
    X, y, masks = findings
    module = linear(COLLAPSE, DRAIN, MASS, bias=BIASES)
    logits = module(torch.tensor(X).double()).detach().numpy()
    values = compare(module, module, X, y, masks).after
    balanced = np.mean([*map(balanced_accuracy_score, y.T.to_numpy(), logits.T > 0, strict=True)])
    expected = [((logits > 0) == y).to_numpy().mean(), balanced, roc_auc_score(y, logits)]
    np.testing.assert_allclose(values[["accuracy", "balanced_accuracy", "auc"]], expected)
    assert counterfactual_score(module, X, y, masks) == pytest.approx(
        audit(module, *findings).value["counterfactual_accuracy"]
    )


def test_a_mask_for_one_label_is_judged_on_that_label_and_the_others_may_only_be_damaged(findings):
    X, y, masks = findings
    before, fixed = linear(DRAIN, DRAIN, MASS, bias=BIASES), linear(COLLAPSE, DRAIN, MASS, bias=BIASES)
    held = ForLabels(masks, "collapse")
    assert compare(before, fixed, X, y, held).attrs["verdict"] == "gone"
    assert compare(before, fixed, X, y, masks).attrs["verdict"] == "remains"
    assert compare(before, linear(COLLAPSE, DRAIN, [0] * 5), X, y, held).attrs["verdict"] == "damaged"
    assert [wr_score(fixed, X, ForLabels(masks, label), "saliency") for label in (0, 1)] == [0, 1]


def test_a_label_that_is_never_predicted_proves_nothing(findings):
    module = linear([0.1, 0, 0, 0, 1], [0, 0, 1, 0, 0], MASS, bias=[-9, 0, -0.5])
    attrs = compare(module, module, *findings[:2], ForLabels(findings[2], "collapse")).attrs
    assert attrs["verdict"] == "unproven"


def test_other_libraries_models_are_measured_too(prices, findings):
    X, y, masks = prices
    cheat, honest = (LinearRegression().fit(rows, y) for rows in (X, X * ~masks))
    assert compare(cheat, honest, X, y, masks).attrs["verdict"] == "gone"
    assert reliance_score(cheat, X, masks) > 1
    X, y, masks = findings
    forest = RandomForestClassifier(10, random_state=0).fit(X[:500], y[:500])
    values = audit(forest, X[500:], y[500:], masks).value
    assert values["reliance_mass"] < 0.05 < 0.2 < values["reliance_collapse"]
    assert reliance_score(forest, X[500:], masks) > 0.4


def test_a_scan_finds_what_gives_a_number_away_and_whether_the_model_follows_it(prices):
    X, y, _ = prices
    assert scan(None, X, y)[0].name == "column 4"
    cheat, honest = ({one.name: one.effect for one in scan(linear(rows), X, y)} for rows in (CHEATING, HONEST))
    assert honest["column 4"] == 0 < 0.4 < cheat["column 4"]


def test_a_scan_says_which_label_a_suspect_gives_away(findings):
    X, y, _ = findings
    suspects = scan(linear(DRAIN, DRAIN, MASS, bias=BIASES), X, y)
    effects = {(one.name, one.label): one.effect for one in suspects}
    assert effects["column 0, for collapse", "collapse"] == 0 < 0.4 < effects["column 4, for collapse", "collapse"]
    assert "collapse, drain" in suspects._repr_html_()
    assert {one.label for one in scan(None, X, y)} == {*y}


def test_a_picture_says_the_labels_or_the_number(prices, findings):
    picture = show(linear(HONEST), prices[0][:3], y=[1.5, 250_000, 3])
    assert picture.axes[1].get_ylabel() == f"is 250000, says {prices[0][1] @ HONEST:.4g}"
    y = pd.DataFrame({"a": [1], "b": [1], "c": [0]})
    assert show(linear(COLLAPSE, DRAIN, MASS), -np.ones((1, 5)), y=y).axes[0].get_ylabel() == "is a, b, says none"
