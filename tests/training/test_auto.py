"""What "auto" means for the terms, λ and the rows that they see."""

import numpy as np
import pytest
import torch
from networks import Then, cnn, noisy_cnn, quiet
from steps import one_step
from torch import nn

from xilskorch import Method, Penalty, Reward, reliance_score
from xilskorch.models import MLP, ConvNet
from xilskorch.training.calibration import PULL, Calibration


def test_the_terms_follow_the_feedback(images):
    X, y, masks, rewards = images
    net = quiet(cnn())
    assert net.fit(X, y).xil_ == []
    assert net.fit(X, y, masks[:1], rewards).xil_ == [("consistency", 0.5), ("ce", 3)]
    assert [method for method, _ in net.fit(X, y, reward_masks=rewards).xil_] == ["consistency", "ce"]


@pytest.mark.parametrize("method", ["rrr", "rbr", "rrr_g", "hint", "cdep", Penalty("saliency", "cosine")])
def test_a_calibrated_term_pulls_with_its_share_of_the_losss_gradient_as_far_as_the_module_has_skill(method, images):
    X, y, *_ = images
    module = quiet(cnn().double(), lr=0.01, max_epochs=25).fit(X, y).module_
    skill = 1 - nn.functional.cross_entropy(module(torch.tensor(X)), torch.tensor(y)).item() / np.log(3)
    plain, total = (one_step(module, xil, *images)[1] for xil in ([], [method]))
    assert 0.2 < skill < 0.99
    assert float((total - plain).norm() / plain.norm()) == pytest.approx(PULL * skill**4, rel=1e-4)


def test_a_calibrated_term_leaves_a_short_training_no_worse_than_plain(digits):
    train, test = digits
    plain, with_term = (
        quiet(ConvNet, xil=xil, max_epochs=3).fit(train.X, train.y, train.masks).score(test.X, test.y)
        for xil in ([], ["rrr"])
    )
    assert with_term >= plain


@pytest.mark.parametrize(("trained", "expected"), [(False, [1, 0.5, 0.01, 1e6 / 2]), (True, [1, 1, 0.04, 100])])
def test_on_a_trained_module_a_growing_term_is_resisted_and_a_vanished_one_left_alone(trained, expected):
    calibration, lams = Calibration(trained), []
    calibration.measure(1, own_gradient=PULL, reference_gradient=1)
    for value in (1, 2, 100, 1e-6):
        calibration.step(torch.tensor(value))
        lams.append(float(calibration.lam))
    assert lams == pytest.approx(expected, rel=1e-3)


def test_a_term_that_pulled_far_too_hard_is_cut_back_at_once_and_measured_again():
    calibration = Calibration()
    for _ in range(5):
        calibration.measure(1, own_gradient=PULL, reference_gradient=1)
        calibration.step(torch.tensor(1.0))
    assert not calibration.is_due
    calibration.measure(1, own_gradient=100 * PULL, reference_gradient=1)
    calibration.step(torch.tensor(1.0))
    assert calibration.is_due
    assert float(calibration.lam) == pytest.approx(0.01)


def test_a_saturating_term_does_not_keep_a_short_training_from_learning(digits):
    train, _ = digits
    net = quiet(ConvNet, xil=["cdep"], max_epochs=3).fit(train.X, train.y, train.masks)
    assert net.score(train.X, train.y) > 0.8


def test_calibration_does_not_care_about_the_inputs_scale(images):
    X, y, masks, _ = images
    module = cnn().double()
    small = quiet(module, xil=["rrr"], batch_size=4).fit(X, y, masks)
    large = quiet(nn.Sequential(Then(nn.Identity(), lambda x: x / 255), module), xil=["rrr"], batch_size=4)
    large.fit(255 * X, y, masks)
    assert large.xil_[0][1] == pytest.approx(255**2 * small.xil_[0][1], rel=1e-4)
    np.testing.assert_allclose(large.predict_proba(255 * X), small.predict_proba(X), rtol=1e-4)


@pytest.mark.parametrize(
    ("batch_size", "others", "expected"), [(8, [], 4), (64, [], 16), (400, [], 25), (64, ["ce"], 32), (400, ["ce"], 50)]
)
def test_any_row_is_drawn_and_borrows_a_mask(batch_size, others, expected):
    sizes, values = set(), set()

    class Watch(Method):
        def __call__(self, probe, masks):
            assert masks.tolist() == [[0, 1]] * len(masks)
            assert (probe.inputs[:, 1] == 7).all()
            sizes.update([len(masks)] * probe.create_graph)
            values.update(probe.inputs[:, 0].tolist())
            return probe.loss

    X, masks = np.arange(400.0)[:, None].repeat(2, 1), np.zeros((400, 2), bool)
    masks[7, 1] = True
    quiet(MLP, xil=[(Watch(), 1), *others], batch_size=batch_size, max_epochs=4).fit(X, np.arange(400) % 2, masks)
    assert sizes == {expected}
    assert len(values) > 50


@pytest.mark.parametrize("subjects_move", [False, True])
def test_a_borrowed_background_gives_a_counterexample_only_if_it_spares_the_subject(subjects_move, images):
    X, y, masks, _ = images
    masks[:] = False
    masks[0, :, :6] = True
    masks[1] = masks[0, :, ::-1] if subjects_move else masks[0]
    module = nn.Sequential(nn.Flatten(), nn.Linear(200, 3))
    for parameter in module.parameters():
        nn.init.zeros_(parameter)
    net = quiet(module, xil=["ce"], lr=0, max_epochs=30).fit(X, y, masks)
    counted = np.mean(net.history[:, "ce"]) / np.log(3)
    assert counted == pytest.approx(2 / 12 if subjects_move else 1, abs=0.05)


def test_reward_masks_are_drawn_however_few(images):
    X, y, masks, rewards = images
    rewards[1:] = False
    net = quiet(noisy_cnn(), xil=["rrr", "hint"], batch_size=2).fit(X, y, masks, rewards)
    assert min(net.history[-1, "batches", :, "hint"]) > 0


@pytest.mark.parametrize("scale", [1, 100])
def test_three_annotations_remove_a_leaked_column_from_a_trained_model(scale, table):
    X, y, masks = table
    X = X * scale
    few = masks & (np.arange(120) < 3)[:, None]
    net = quiet(MLP, max_epochs=20, batch_size=16).fit(X, y)
    assert reliance_score(net, X, masks) > 0.4
    assert reliance_score(net.partial_fit(X, y, masks=few), X, masks) < 0.15


@pytest.mark.parametrize("xil", ["auto", ["rrr"]])
def test_a_trained_cheat_is_revised_not_destroyed(xil, cheater, digits):
    train, test = digits
    net = quiet(cheater.module_, xil=xil, max_epochs=8, batch_size=64).fit(train.X, train.y, train.masks)
    assert net.lr_ == 1e-3
    assert net.score(test.X, test.y) > (0.95 if xil == "auto" else cheater.score(test.X, test.y) + 0.1)


def test_classes_are_drawn_by_their_weight_and_then_weighed_no_more():
    labels = []

    class Watch(Method):
        def __call__(self, probe, masks):
            if probe.create_graph:
                assert torch.equal(probe.weighted_loss(probe.logits), probe.loss)
                labels.extend(probe.target.tolist())
            return probe.loss

    y = np.repeat([0, 1, 2], [360, 20, 20])
    net = quiet(MLP, xil=[(Watch(), 1)], class_weight={0: 1, 1: 18, 2: 0}, batch_size=32, max_epochs=5)
    net.fit(np.ones((400, 2)), y, np.array([[False, True]]))
    assert np.bincount(labels) / len(labels) == pytest.approx([0.5, 0.5], abs=0.05)


@pytest.mark.parametrize(
    ("annotated", "rows", "expected"), [(120, "auto", (0.5, 3)), (24, "auto", (0.9, 0.8)), (24, 8, (0.5, 1))]
)
def test_auto_leans_on_consistency_as_more_rows_borrow(annotated, rows, expected, table):
    X, y, masks = table
    masks[annotated:], masks[0, 3] = False, True
    terms = dict(quiet(MLP, feedback_batch_size=rows).fit(X, y, masks).xil_)
    assert (terms["consistency"], terms["ce"]) == pytest.approx(expected)


def test_setting_one_lambda_of_auto_leaves_the_other(table):
    X, y, masks = table
    masks[24:], masks[0, 3] = False, True
    assert dict(quiet(MLP, xil__ce__lam=2).fit(X, y, masks).xil_) == pytest.approx({"consistency": 0.9, "ce": 2})


def test_rows_drawn_for_their_reward_masks_keep_their_class_weight(table):
    X, y, masks = table
    weights = set()

    class Watch(Method):
        def __call__(self, probe, masks):
            weights.update((probe.weighted_loss(probe.logits) / probe.loss).round(decimals=3).tolist())
            return probe.loss

    xil = [(Watch(), 1), Reward("saliency", "energy")]
    quiet(MLP, xil=xil, class_weight={0: 1, 1: 3}).fit(X, y, masks, ~masks)
    assert weights == {0.5, 1, 1.5}


@pytest.mark.parametrize("n_annotated", [1000, 3])
def test_a_marked_column_goes_out_of_use_beside_weak_features(n_annotated):
    y = np.arange(1000) % 2
    X = np.random.default_rng(0).normal(size=(1000, 8)) + y[:, None] * [0.5, 0.5, *[0] * 6]
    X[:, -1], column = 2 * y - 1, np.arange(8) == 7
    net = quiet(MLP, batch_size=32, max_epochs=12).fit(X, y, dict.fromkeys(range(n_annotated), column))
    assert net.xil_[0] == ("consistency", 5)
    assert reliance_score(net, X, column[None]) < 0.05


@pytest.mark.parametrize("xil", ["auto", ["rrr"]])
def test_masks_that_mark_nothing_are_refused_except_in_a_later_part_of_a_stream(xil, table):
    X, y, masks = table
    net = quiet(MLP, xil=xil)
    with pytest.raises(ValueError, match="zero in all 120 training rows"):
        net.fit(X, y, masks & False)
    net.fit(X, y, masks)
    with pytest.warns(UserWarning, match="zero in all 120 training rows"):
        assert len(net.partial_fit(X, y, masks=masks & False).history) == 4
