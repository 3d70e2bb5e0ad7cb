"""Scores and verdicts that a cheating or a broken model cannot pass."""

import numpy as np
import pandas as pd
import pytest
import torch
from networks import Then, quiet
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from stickers import first, pooling_cnn, striped_images
from torch import nn

from xilskorch import Columns, Words, audit, compare, counterfactual_score, reliance_score
from xilskorch.models import MLP

LAST = np.array([[False, False, True]])


class Rule:
    """A model whose logit for class 1 is a function of X."""

    classes_ = np.arange(2)

    def __init__(self, logit):
        self.logit = logit

    def predict_proba(self, X):
        p = stats.logistic.cdf(self.logit(np.asarray(X)))
        return np.column_stack([1 - p, p])


def linear(*weights, bias=0):
    return Rule(lambda X: X @ weights + bias)


HONEST, CHEAT = linear(1, 0, 0), linear(0, 0, 1)


def leaky(count=1000, one_in=2, seed=0):
    """The first column is the true reason, and the last gives the label away."""
    y = (np.arange(count) % one_in == 0).astype(int)
    X = np.random.default_rng(seed).normal(size=(count, 3))
    X[:, 0] += 1.3 * (2 * y - 1)
    X[:, 2] = 2 * y - 1
    return X, y


def verdict(*arguments, **options):
    return compare(*arguments, **options).attrs["verdict"]


def test_a_shortcut_to_a_rare_class_shows_as_clearly_as_any():
    X, y = leaky(8000, one_in=200)
    values = audit(CHEAT, X, y, LAST).value
    assert values[["factual_accuracy", "counterfactual_accuracy", "reliance"]].tolist() == pytest.approx(
        [1, 0.5, 0.5], abs=0.05
    )
    assert reliance_score(CHEAT, X, LAST) == pytest.approx(0.5, abs=0.05)
    assert verdict(CHEAT, CHEAT, X, y, LAST) == "remains"


def test_always_naming_the_class_that_has_the_marks_scores_chance():
    y = np.arange(400) % 2
    has_word = np.random.default_rng(0).random(400) < np.where(y, 0.95, 0.03)
    texts, always = [f"film {row} {'york' * has}" for row, has in enumerate(has_word.tolist())], Rule(lambda X: X != "")
    assert counterfactual_score(always, texts, y, Words("york")) == pytest.approx(0.5)
    assert verdict(always, always, texts, y, Words("york")) == "damaged"


def test_rows_that_a_model_was_trained_on_prove_nothing():
    (X, y), (new, new_y) = leaky(200), leaky(400, seed=1)
    before, after = (quiet(MLP, max_epochs=10, batch_size=32).fit(X, y, masks) for masks in (None, LAST))
    assert verdict(before, after, X, y, LAST) == "unproven"
    assert verdict(before, after, new[:10], new_y[:10], LAST) == "unproven"
    mixed = compare(before, after, np.vstack([X, new]), np.hstack([y, new_y]), LAST)
    assert mixed.after.accuracy == after.score(new, new_y)
    with pytest.warns(UserWarning, match="trained on 200 of these 200"):
        audit(after, X, y, LAST, explainers=[])


def test_the_corner_that_nobody_marked_is_tested_too():
    X, y, masks = striped_images(corners=[(16, 0), (16, 16)])
    masks[..., 10:] = False

    def logit(x):  # stripes, overruled by the stamp on the right
        down, across = (np.abs(np.diff(x[:, 1, :16], axis=axis)).mean((1, 2)) for axis in (1, 2))
        return down - across + x[:, 2, -1, -1] - x[:, 0, -1, -1]

    assert reliance_score(Rule(logit), X, masks) == 0
    table = compare(Rule(logit), Rule(logit), X, y, masks)
    assert (table.attrs["verdict"], table.after.reliance > 0.1) == ("remains", True)


def test_marks_that_missed_a_roaming_sticker_are_not_called_a_fix():
    (X, y, masks), (new, new_y, new_masks) = striped_images(), striped_images(seed=1)
    before = quiet(pooling_cnn(), max_epochs=15, batch_size=32, lr=0.02).fit(X, y)
    after = quiet(before.module_, feedback_batch_size="all").fit(X, y, first(10, masks))
    assert verdict(before, after, new, new_y, first(10, new_masks)) == "remains"


def test_with_reward_masks_alone_the_rest_is_measured_and_put_out_of_use():
    (X, y), (new, new_y), relevant = leaky(), leaky(seed=1), Columns([0])
    before, after = (quiet(MLP, max_epochs=8, batch_size=32).fit(X, y, reward_masks=own) for own in (None, relevant))
    table = compare(before, after, new, new_y, reward_masks=relevant)
    assert (table.before.reliance > 0.3, table.attrs["verdict"]) == (True, "gone")
    assert after.score(new * [1, 1, -1], new_y) > 0.87


def test_counterfactual_accuracy_stands_beside_that_of_the_same_rows():
    X, y = leaky(800)
    is_marked = np.abs(X[:, 0]) > 2
    table = audit(HONEST, X, y, LAST & is_marked[:, None])
    assert table.value.accuracy < table.value.factual_accuracy == table.value.counterfactual_accuracy
    assert table.rows[["accuracy", "factual_accuracy"]].tolist() == [800, is_marked.sum()]


def test_rows_of_one_class_are_refused():
    X, y = leaky()
    with pytest.raises(ValueError, match="all of one class"):
        audit(CHEAT, X[y == 1], y[y == 1], LAST)
    with pytest.raises(ValueError, match="all these rows one class"):
        reliance_score(CHEAT, X[y == 1], LAST)


def test_the_cost_to_a_rare_class_shows_though_accuracy_rises():
    X, y = leaky(4000, one_in=10)
    groups, after = np.where(X[:, 1] > 1, "north", "south"), linear(1, 0, 0, bias=-0.9)
    table = compare(HONEST, after, X, y, LAST, groups)
    assert table.high.recall_1 < 0 < table.low.accuracy
    assert f"recall on 1 from {table.before.recall_1:.1%} to {table.after.recall_1:.1%}" in table.attrs["summary"]
    p = after.predict_proba(X)[:, 1]
    by_group = pd.Series((p > 0.5) == y).groupby(groups).mean()
    assert table.after[["auc", "recall_1", "group_accuracy_north", "worst_group_accuracy"]].tolist() == pytest.approx(
        [roc_auc_score(y, p), recall_score(y, p > 0.5), by_group.north, by_group.min()]
    )
    assert audit(after, X, y, LAST, groups=groups).value.worst_group_accuracy == by_group.min()


def test_the_interval_is_a_paired_bootstrap():
    X, y = leaky(600)
    after = linear(1, 0.5, 0)
    table, old, new = compare(HONEST, after, X, y), *(model.predict_proba(X)[:, 1] for model in (HONEST, after))
    changes = [
        [
            np.mean((new[r] > 0.5) == y[r]) - np.mean((old[r] > 0.5) == y[r]),
            np.subtract(*(roc_auc_score(y[r], p[r]) for p in (new, old))),
        ]
        for r in np.random.default_rng(0).integers(600, size=(300, 600))
    ]
    expected = np.quantile(changes, [0.025, 0.975], axis=0).T
    np.testing.assert_allclose(table.loc[["accuracy", "auc"], ["low", "high"]], expected, atol=0.006)
    assert table.attrs["verdict"] == "unproven"


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (HONEST, "gone"),
        (linear(1, 0, 0.7), "reduced"),
        (CHEAT, "remains"),
        (linear(0, 0, 0, bias=1), "damaged"),
        (linear(0, 1, 0), "damaged"),
    ],
)
@pytest.mark.parametrize("is_shifted", [False, True])
def test_each_verdict(after, expected, is_shifted):
    X, y = leaky()
    if is_shifted:
        X[:, 2] = np.random.default_rng(0).permutation(X[:, 2])
    assert verdict(CHEAT, after, X, y, LAST) == expected


@pytest.mark.parametrize("seed", range(5))
def test_it_is_never_gone_while_three_points_are_lost(seed):
    (X, y), (shifted, shifted_y) = leaky(600, seed=seed), leaky(20_000, seed=9)
    shifted[:, 2] = np.random.default_rng(0).permutation(shifted[:, 2])
    for weight in np.linspace(0, 1, 11):
        after = linear(1, 0, weight)
        honest, own = ((model.predict_proba(shifted).argmax(1) == shifted_y).mean() for model in (HONEST, after))
        assert honest - own <= 0.03 or verdict(CHEAT, after, X, y, LAST) != "gone"


def test_a_model_without_gradients_gets_the_same_scores_as_a_module():
    X, y = leaky()
    module = Then(nn.Identity(), lambda x: x @ torch.tensor([1, 0, 0.7]).to(x))
    pd.testing.assert_frame_equal(audit(linear(1, 0, 0.7), X, y, LAST), audit(module, X, y, LAST, explainers=[]))
    with pytest.raises(TypeError, match="wr needs a torch module"):
        audit(CHEAT, X, y, LAST, explainers=["lime"])


def test_gradient_boosting_on_a_raw_table():
    X, y = leaky()
    table = pd.DataFrame(
        {"size": np.where(X[:, 1] > 2, np.nan, X[:, 0]), "site": pd.Categorical.from_codes(y, ["a", "b"])}
    )
    labels, blind = (
        np.array(["well", "ill"])[y],
        table.assign(site=table.site[::-1].sample(frac=1, random_state=0).array),
    )
    before, after = (
        HistGradientBoostingClassifier(max_iter=10, max_depth=1).fit(own, labels) for own in (table, blind)
    )
    result = compare(before, after, table, labels, Columns(["site"]))
    assert (result.attrs["verdict"], result.before.reliance) == ("gone", pytest.approx(0.5, abs=0.05))


def test_a_bag_of_words():
    y = np.arange(200) % 2
    texts = [f"{('Paris', 'York')[label]}, {('bad', 'good')[label]} film" for label in y]
    cities = Words(["paris", "york"])
    before, after = (
        make_pipeline(CountVectorizer(stop_words=ignored), LogisticRegression()).fit(texts, y)
        for ignored in (["good", "bad"], ["paris", "york"])
    )
    table = compare(before, after, texts, y, cities)
    assert (table.attrs["verdict"], table.before.reliance > 0.4, table.after.reliance) == ("gone", True, 0)
