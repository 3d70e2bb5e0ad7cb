"""`Columns`, `{row: mask}`, and one-hot groups."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
import zoo
from networks import cnn, mlp, quiet, weights
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from xilskorch import Columns, Method, Spans, WithMasks, reliance_score, reliance_scorer
from xilskorch.data.reading import as_rows
from xilskorch.models import MLP
from xilskorch.refills.tables import TableRefiller, one_hot_groups

NAMES = ["num__age", "cat__Hospital_A", "cat__Hospital_B", "num__hospital_days", "size[cm]"]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (["hospital*"], [1, 2, 3]),
        ("hospital", [1, 2]),
        (["AGE", -1], [0, 4]),
        (["cat__*"], [1, 2]),
        (["size[cm]"], [4]),
    ],
)
def test_columns_marks_by_name_pattern_and_position(columns, expected):
    X = pd.DataFrame([[1, 0, 1, 3, 1], [2, 1, 0, 4, 1], [3, 1, 0, 5, 1]], columns=NAMES)
    assert np.flatnonzero(as_rows(X, masks=Columns(columns)).feedback["masks"]).tolist() == expected


@pytest.mark.parametrize(
    ("X", "columns", "message"),
    [
        (pd.DataFrame({"hospital": [1]}), ["hospital", "hospitle"], "Did you mean 'hospital'"),
        (np.ones((2, 2)), ["a"], "set_output"),
        (np.ones((2, 2)), [2], "only 2 features"),
        (np.ones((2, 2, 2)), [0], "as a table"),
    ],
)
def test_columns_that_match_nothing_are_an_error(X, columns, message):
    with pytest.raises(ValueError, match=message):
        as_rows(X, masks=Columns(columns))


@pytest.mark.parametrize("routed", [True, False])
def test_columns_finds_its_features_in_every_fold_behind_a_column_transformer(routed):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = pd.DataFrame({"hospital": np.array(["A", "B"])[y], "ward": rng.choice(["x", "y"], 300)})
    X["dose"] = rng.normal(size=300) + 3 * y
    X.loc[0, "ward"], X.loc[299, "hospital"] = "rare", "C"  # so the folds differ in their features
    seen = []

    class Watch(Method):
        def __call__(self, probe, masks):
            seen.append((masks.shape[1], *masks.amax(0).nonzero().flatten().tolist()))
            return probe.loss

    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    steps = ColumnTransformer([("num", StandardScaler(), ["dose"]), ("cat", encoder, ["ward", "hospital"])])
    net = quiet(MLP, xil=["consistency", "ce", (Watch(), 1e-9)], max_epochs=30)
    pipeline, rule = make_pipeline(steps.set_output(transform="pandas"), net), Columns(["hospital*"])
    options = {"params": {"masks": rule}, "scoring": reliance_scorer()}
    options = options if routed else {"params": {"xilclassifier__masks": rule}, "scoring": reliance_scorer(masks=rule)}
    with sklearn.config_context(enable_metadata_routing=routed):
        result = cross_validate(pipeline, X, y, cv=3, **options)
    assert list(dict.fromkeys(seen)) == [(6, 3, 4, 5), (7, 4, 5, 6), (6, 4, 5)]
    assert result["test_score"].min() > -0.05
    assert reliance_score(pipeline.set_params(xilclassifier__xil=[]).fit(X, y), X, rule) > 0.1


@pytest.fixture
def one_hot():
    rng = np.random.default_rng(0)
    first, second = np.eye(3)[rng.choice(3, 90, p=[0.3, 0.4, 0.3])], np.eye(2)[rng.integers(2, size=90)]
    return np.column_stack([rng.integers(2, size=90), first, second, rng.normal(size=90)])


def test_one_hot_groups_are_found_at_any_scale(one_hot):
    for x in (one_hot, StandardScaler().fit_transform(one_hot)):
        assert one_hot_groups(torch.tensor(x)) == [slice(1, 4), slice(4, 6)]


@pytest.mark.parametrize("how", ["swap", "neutral", "noise", "lend"])
def test_a_one_hot_group_is_refilled_as_a_whole(how, one_hot):
    masks = np.zeros_like(one_hot)
    masks[:60, 2] = 1
    refiller = TableRefiller(as_rows(one_hot, masks=masks), lambda batch: batch, np.random.default_rng(0))
    batch = refiller.read(refiller.everyone)
    x = (refiller.lend(batch) if how == "lend" else refiller.refill(batch, how)).x.numpy()
    assert np.array_equal(np.sort(x[:, 1:4]), np.tile([0, 0, 1], (90, 1)))
    assert np.flatnonzero((x != one_hot).any(0)).tolist() == [1, 2, 3]


@pytest.mark.parametrize("scale", [True, 255, 0.5])
def test_a_few_masks_by_row_train_like_the_whole_array(scale, images):
    X, y, masks, _ = images
    dense = masks * scale * np.isin(np.arange(12), [1, 3, 8])[:, None, None]
    few = {8: dense[8], np.int64(3): torch.tensor(dense[3]), 1: dense[1]}
    expected = weights(quiet(cnn).fit(X, y, dense))
    assert torch.equal(weights(quiet(cnn).fit(X, y, few)), expected)
    assert torch.equal(weights(net := quiet(cnn).fit(WithMasks(X, few), y)), expected)
    assert reliance_score(net, X, few, "probability") == reliance_score(net, X, dense, "probability")
    assert np.array_equal(np.asarray(WithMasks(X, few)[[8, 0, 3]].masks) > 0, dense[[8, 0, 3]] > 0)


def test_masks_by_row_follow_their_rows_through_a_search_or_are_refused(table):
    X, y, masks = table
    few, dense = {row: masks[row] for row in range(0, 120, 7)}, masks * (np.arange(120) % 7 == 0)[:, None]

    def scores(X, **params):
        scoring = reliance_scorer("probability")
        return cross_validate(quiet(mlp), X, y, scoring=scoring, cv=2, params=params)["test_score"].tolist()

    assert scores(WithMasks(X, few)) == scores(WithMasks(X, dense))
    with sklearn.config_context(enable_metadata_routing=True):
        assert scores(X, masks=WithMasks(X, few).masks) == scores(WithMasks(X, dense))
        with pytest.raises(ValueError, match="cannot split masks"):
            scores(X, masks=few)


def test_a_texts_mask_by_row_is_a_list_of_spans():
    texts, options = ["a good film", "a bad film"], {"tokenizer": zoo.tokenizer()}
    nets = [quiet(zoo.Encoder, classes=[0, 1, 2], **options) for _ in range(2)]
    nets = [
        net.fit(texts, [0, 1], masks) for net, masks in zip(nets, [{1: [(2, 5)]}, Spans([[], [(2, 5)]])], strict=True)
    ]
    assert torch.equal(*map(weights, nets))


@pytest.mark.parametrize(
    ("few", "message"),
    [
        ({120: [1] * 5}, "from 0 to 119"),
        ({"a": [1] * 5}, "positions in X"),
        ({0: [1] * 5, 1: [1] * 4}, "one shape"),
        ({0: [1] * 4}, r"shape \(120, 4\)"),
        ({0: [2.0] * 5}, r"weights in \[0, 1\]"),
    ],
)
def test_bad_masks_by_row_are_named(few, message, table):
    with pytest.raises(ValueError, match=message):
        WithMasks(table[0], few)


def test_a_wrapper_may_make_masks_by_row_for_the_rows_of_its_fold(table):
    class Marking(ClassifierMixin, BaseEstimator):
        def __init__(self, masks=None):
            self.masks = masks

        def fit(self, X, y):
            self.net_ = quiet(mlp).fit(X, y, masks=self.masks or {0: table[2][0]})
            return self

        def predict(self, X):
            return self.net_.predict(X)

    assert len(cross_validate(Marking(), *table[:2], cv=2, error_score="raise")["test_score"]) == 2
    with pytest.raises(ValueError, match="cannot split masks"):
        cross_validate(Marking({0: table[2][0]}), *table[:2], cv=2, error_score="raise")


def test_masks_over_everything_are_refused(table):
    with pytest.raises(ValueError, match="cover the whole of each marked row"):
        quiet(mlp).fit(*table[:2], masks={3: np.ones(5)})
