"""scikit-learn's own searches, by both routes for masks."""

import numpy as np
import pytest
import sklearn
import torch
from networks import TwoInputs, cnn, quiet
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.dataset import ValidSplit
from torch.utils.data import TensorDataset

from xilskorch import CE, Explainer, Method, WithMasks, counterfactual_scorer, reliance_scorer, wr_score, wr_scorer
from xilskorch.models import MLP

SCORING = {"wr": wr_scorer(), "reliance": reliance_scorer(), "accuracy": counterfactual_scorer(), "plain": "accuracy"}


def fit_by(route, search, X, y, masks, **params):
    if route == "carrier":
        return search.fit(WithMasks(X, masks), y, **params)
    with sklearn.config_context(enable_metadata_routing=True):
        return search.fit(X, y, masks=masks, **params)


def numbered(n_rows=60):
    """Each row's number is in its values, and in the weights of its mask."""
    X = np.tile(np.arange(1, n_rows + 1, dtype=np.float32)[:, None], 3)
    return X, np.arange(n_rows) % 2, X / 64


def checked_numbers(x, masks):
    assert torch.equal(x / 64, masks)
    return set(x[:, 0].int().tolist())


TRAINED, VALIDATED, DONATED, SCORED = set(), set(), set(), []


class Witness(Method):
    def __call__(self, probe, masks):
        (TRAINED if probe.create_graph else VALIDATED).update(checked_numbers(probe.inputs, masks))
        assert torch.equal(probe.target, (probe.inputs[:, 0].long() - 1) % 2)
        donors = probe.refiller.draw(probe.refiller.everyone, 50)
        DONATED.update(checked_numbers(donors.x, donors.masks))
        return probe.loss


class ScoringWitness(Explainer):
    def __call__(self, probe, target):
        scored = checked_numbers(probe.inputs, probe.batch.masks)
        assert TRAINED == DONATED or TRAINED < DONATED
        assert not scored & (TRAINED | VALIDATED | DONATED)
        SCORED.extend(scored)
        for seen in (TRAINED, VALIDATED, DONATED):
            seen.clear()
        return probe.inputs * torch.arange(3)


@pytest.mark.parametrize("size", ["all", 16, "auto"])
@pytest.mark.parametrize("route", ["carrier", "routing"])
def test_every_mask_stays_with_its_row(route, size):
    SCORED.clear()
    net = quiet(MLP, xil=[(Witness(), 1)], batch_size=7, train_split=ValidSplit(0.2), feedback_batch_size=size)
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(net, {"xil__witness__lam": [1, 2]}, scoring=wr_scorer(ScoringWitness()), cv=folds)
    fit_by(route, search.set_params(refit=False, error_score="raise"), *numbered())
    assert sorted(SCORED) == sorted(2 * list(range(1, 61)))


def test_held_out_rows_serve_neither_as_counterexamples_nor_as_donors():
    X, y, masks = numbered()
    quiet(MLP, xil=[(Witness(), 1)], train_split=ValidSplit(3), feedback_batch_size=200).fit(X, y, masks)
    assert set(range(21, 61)) == TRAINED == DONATED
    for seen in (TRAINED, VALIDATED, DONATED):
        seen.clear()


@pytest.mark.parametrize("route", ["carrier", "routing"])
def test_a_search_over_lambda_picks_the_honest_model(route, table):
    net = quiet(MLP, xil=["rrr"], module__hidden=16, lr=0.02, max_epochs=20)
    search = GridSearchCV(net, {"xil__rrr__lam": [0, 100]}, scoring=SCORING, refit="accuracy", cv=2)
    results = fit_by(route, search, *table).cv_results_
    assert search.best_params_ == {"xil__rrr__lam": 100}
    assert results["mean_test_plain"][0] > results["mean_test_plain"][1]
    for name in ("wr", "reliance"):
        assert results[f"mean_test_{name}"][0] < results[f"mean_test_{name}"][1] <= 0
    assert wr_score(search, table[0], table[2]) == wr_score(search.best_estimator_, table[0], table[2])
    assert not sklearn.get_config()["enable_metadata_routing"]


def test_combinations_score_alike_by_either_route_and_in_parallel(images):
    X, y, masks, _ = images
    net, grid = quiet(cnn()), {"xil": [[], ["rrr"], ["rrr", "rrr_g"], [("rrr_g", 1), CE(refill="noise")]]}

    def scores(route, n_jobs):
        search = GridSearchCV(net, grid, scoring=wr_scorer("grad_cam"), cv=2, n_jobs=n_jobs)
        return fit_by(route, search, X, y, masks).cv_results_["mean_test_score"]

    serial = scores("carrier", 1)
    assert np.isfinite(serial).all()
    for route in ("carrier", "routing"):
        np.testing.assert_allclose(scores(route, 2), serial, atol=0.02)


@pytest.mark.parametrize(
    ("scoring", "n_jobs"), [(wr_scorer(), 1), (wr_scorer(), 2), (counterfactual_scorer(), 1), (SCORING, 1)]
)
def test_without_routing_the_search_stops_with_both_fixes(scoring, n_jobs, table):
    X, y, masks = table
    search = GridSearchCV(quiet(MLP), {"lr": [0.1, 1]}, scoring=scoring, refit=False, n_jobs=n_jobs)
    with pytest.raises(ValueError, match=r"(?s)WithMasks\(X, masks\).*enable_metadata_routing=True"):
        search.fit(X, y, masks=masks)


def test_no_scorer_error_becomes_nan(table):
    X, y, masks = table
    with pytest.raises(ValueError, match="needs a convolution"):
        cross_validate(quiet(MLP), WithMasks(X, masks), y, scoring=wr_scorer("grad_cam"))
    with pytest.raises(ValueError, match="got no masks"):
        wr_scorer()(quiet(MLP).fit(X, y), X, y)


@pytest.mark.parametrize("route", ["carrier", "routing"])
def test_a_shared_mask_passes_whole(route, table):
    X, y, masks = table
    search = GridSearchCV(quiet(MLP), {"lr": [0.1]}, scoring=reliance_scorer("probability"), cv=2)
    assert fit_by(route, search, X, y, masks[:1]).best_score_ == fit_by(route, search, X, y, masks).best_score_


def test_a_carrier_takes_dicts_and_datasets_through_any_split(table):
    X, y, masks = table
    entries, own = {"site": np.arange(120) % 3, "values": X}, np.random.default_rng(0).random(X.shape) < 0.4
    scores = cross_validate(quiet(TwoInputs), WithMasks(entries, own), y, scoring=wr_scorer(), cv=KFold(2))
    first, second = ({key: values[half] for key, values in entries.items()} for half in (slice(60), slice(60, None)))
    assert 0 > scores["test_score"][0] == -wr_score(quiet(TwoInputs).fit(second, y[60:], own[60:]), first, own[:60])
    stored = WithMasks(TensorDataset(torch.tensor(X), torch.tensor(y)), masks)
    in_memory = WithMasks(X, masks)
    assert np.array_equal(*(cross_val_predict(quiet(MLP), data, y, cv=2) for data in (stored, in_memory)))
    assert [len(part) for part in train_test_split(in_memory, test_size=20)] == [100, 20]


def test_a_pipeline_routes_masks_and_checks_their_shape(table):
    X, y, masks = table
    pipeline = make_pipeline(StandardScaler(), quiet(MLP, xil=["rrr"]))
    search = GridSearchCV(pipeline, {"xilclassifier__xil__rrr__lam": [1, 10]}, scoring=SCORING, refit="wr", cv=2)
    scaler, net = fit_by("routing", search, X * 100, y, masks).best_estimator_
    assert wr_score(search.best_estimator_, X * 100, masks) == wr_score(net, scaler.transform(X * 100), masks)
    assert pipeline.fit(X, y, xilclassifier__masks=masks)[-1].history[-1, "rrr"] > 0
    with pytest.raises(ValueError, match=r"\(120, 5\).*\(120, 3\)"):
        fit_by("routing", make_pipeline(PCA(3), quiet(MLP)), X, y, masks)
    with pytest.raises(TypeError, match="enable_metadata_routing"):
        pipeline.fit(WithMasks(X, masks), y)
