import literal
import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from networks import cnn, mlp, quiet
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from torch import nn

from xilskorch import WithMasks, counterfactual_score, explain, reliance_score, wr_details, wr_score, wrong_reason
from xilskorch.probe import Layout

pytestmark = pytest.mark.filterwarnings("ignore:.*maps are blank")


def reader(column, n_features=5):
    """A model that predicts by the sign of one column."""
    module = nn.Linear(n_features, 1, bias=False)
    module.weight.data = 100 * torch.eye(n_features)[[column]]
    return module


@given(
    arrays(float, (5, 3, 4), elements=st.integers(-9, 9)),
    arrays(float, (5, 3, 4), elements=st.sampled_from([0, 0, 0.5, 1])),
    st.sampled_from([None, 0.31]),
)
def test_wrong_reason_equals_the_formula(maps, masks, threshold):
    assume(masks.any())
    assert wrong_reason(maps, masks, threshold) == pytest.approx(literal.wrong_reason(maps, masks, threshold))


def test_wrong_reason_by_hand():
    maps = np.array([[4, 0, 1, -9], [0, 4, 4, 0], [-1, -2, -3, -4], [4, 4, 0, 0]])
    masks = np.array([[1, 0, 1, 0], [0, 1, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]])
    assert wrong_reason(maps, masks) == (0.5 + 1) / 2
    assert wrong_reason(maps, masks, threshold=0.1) == 1


def test_wrong_reason_sums_channels_and_takes_either_mask_shape(images):
    maps, _, masks, _ = images
    expected = literal.wrong_reason(maps.sum(1), masks)
    for pair in [(maps, masks), (torch.tensor(maps), masks[:, None]), (maps.sum(1), masks[:, None])]:
        assert wrong_reason(*pair) == pytest.approx(expected)


def test_blank_maps_are_counted_and_never_pass_as_perfect(table):
    X, _, masks = table
    masks[:20] = False
    dead = mlp()
    nn.init.zeros_(dead[0].weight)
    result = wr_details(dead, X, masks)
    assert (result.score, result.n_blank, result.n_unannotated) == (1, 100, 20)
    with pytest.warns(UserWarning, match="100 of 100 maps are blank"):
        assert wr_score(dead, X, masks) == 1


def test_values_that_are_not_finite_are_errors(table):
    X, y, masks = table
    broken = mlp()
    nn.init.constant_(broken[0].weight, np.nan)
    for call in (
        lambda: wrong_reason(X * np.nan, masks),
        lambda: wr_score(broken, X, masks),
        lambda: reliance_score(broken, X, masks),
        lambda: counterfactual_score(broken, X, y, masks),
    ):
        with pytest.raises(ValueError, match=r"not finite|NaN"):
            call()


@pytest.mark.parametrize("explainer", ["input_gradient", "grad_cam", "integrated_gradients"])
def test_wr_is_wrong_reason_of_the_maps_whatever_the_chunk_size(explainer, images, monkeypatch):
    X, _, masks, _ = images
    module = cnn()
    expected = pytest.approx(literal.wrong_reason(explain(module, X, explainer), masks))
    assert wr_score(module, X, masks, explainer) == expected
    monkeypatch.setattr(Layout, "rows_per_pass", 3)
    assert wr_score(module, WithMasks(X, masks), explainer=explainer) == expected


@pytest.mark.parametrize(("masks", "message"), [(None, "needs masks"), (np.zeros((1, 5)), "all zero")])
def test_measures_need_feedback(masks, message, table):
    for measure in (wr_score, reliance_score):
        with pytest.raises(ValueError, match=message):
            measure(mlp(), table[0], masks)


def test_reliance_and_counterfactual_accuracy_tell_a_cheat_from_an_honest_model(table):
    X, y, masks = table
    for kind in ("prediction", "probability"):
        assert reliance_score(reader(4), X, masks, kind) == pytest.approx(0.5, abs=0.06)
        assert reliance_score(reader(0), X, masks, kind) == 0
    assert counterfactual_score(reader(4), X, y, masks) == pytest.approx(0.5, abs=0.06)
    assert counterfactual_score(reader(0), X, y, masks) == np.mean((X[:, 0] > 0) == y)


def test_always_naming_the_annotated_class_earns_no_counterfactual_score(table):
    X, y, masks = table
    masks[y == 0] = False
    constant = nn.Linear(5, 1)
    constant.weight.data[:], constant.bias.data[:] = 0, 1
    assert counterfactual_score(constant, X, y, masks) == 0.5
    assert counterfactual_score(reader(4), X, y, masks) == pytest.approx(0.25, abs=0.05)
    assert counterfactual_score(reader(0), X, y, masks, "roc_auc") > 0.7


def test_a_constant_column_cannot_clear_a_model_silently(table):
    X, y, masks = table
    X[:, 4] = 3
    with pytest.warns(UserWarning, match="swapping them tests nothing"):
        reliance_score(reader(4), X, masks, y=y)


def test_a_callable_refill_is_used_as_given(table):
    X, y, masks = table
    assert counterfactual_score(reader(4), X, y, masks, refill=lambda x, m: x * (1 - 2 * m)) == 0
    assert reliance_score(reader(4), X, masks, refill=lambda x, m: x * (1 - 2 * m)) == 1
    with pytest.raises(ValueError, match="refill must return"):
        reliance_score(reader(4), X, masks, refill=lambda x, m: x[:, :2])


def test_counterfactual_score_takes_any_metric_and_any_labels(table):
    X, y, masks = table
    labels = np.array(["ill", "healthy"])[y]
    net = quiet(mlp(), xil=[], classes=["ill", "healthy"]).fit(X, labels)
    ill = net.predict_proba(X)[:, 1]

    def score(scoring):
        return counterfactual_score(net, X, labels, masks, scoring, refill=lambda x, m: x)

    assert score("roc_auc") == pytest.approx(roc_auc_score(labels == "ill", ill))
    assert score("neg_log_loss") == pytest.approx(-log_loss(labels == "ill", ill))
    assert score("f1_macro") == pytest.approx(f1_score(labels, net.predict(X), average="macro"))
    with pytest.raises(ValueError, match="Did you mean 'accuracy'"):
        score("acuracy")


def test_the_measures_expose_the_shortcut_on_decoy_digits(cheater, digits):
    train, test = digits
    assert cheater.score(train.X, train.y) > 0.99
    assert cheater.score(test.X, test.y) < 0.75
    assert reliance_score(cheater, train.X, train.masks) > 0.25
