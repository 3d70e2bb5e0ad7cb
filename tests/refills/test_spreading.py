"""A few marks reach all rows."""

import numpy as np
import pytest
import torch
import transformers
from networks import quiet
from sklearn.model_selection import KFold, cross_validate
from stickers import first, humming_series, overlap, pooling_cnn, striped_images
from torch.utils.data import TensorDataset

from xilskorch import FeedbackLoop, Method, WithMasks, XILClassifier, compare, spread_masks
from xilskorch.data.rows import Rows

X, y, MASKS = striped_images()
TEN = first(10, MASKS)
TRAINING = {"max_epochs": 15, "batch_size": 32, "lr": 0.02}


class Watch(Method):
    """Keeps the rows and the masks that the terms see."""

    seen = []  # noqa: RUF012

    def __call__(self, probe, masks):
        self.seen.append((probe.batch.x.detach(), masks))
        return probe.loss


@pytest.fixture
def stickers_covered():
    """Terms, and a function that gives the share of the stickers in their rows that was masked."""
    Watch.seen.clear()

    def share():
        x, masks = (torch.cat(part) for part in zip(*Watch.seen, strict=True))
        stickers = x.std(1, keepdim=True) > 0.1
        return float((stickers * masks).sum() / stickers.sum())

    return [(Watch(), 1)], share


def test_a_roaming_sticker_is_found_in_all_rows_and_own_marks_stay():
    rough = TEN | {0: np.roll(MASKS[0], 1, 2) | MASKS[0]}
    found = np.asarray(spread_masks(X, rough))
    assert overlap(found, MASKS) > 0.85
    assert all(np.array_equal(found[row], mask) for row, mask in rough.items())
    new, _, new_masks = striped_images(40, seed=1)
    assert overlap(spread_masks(X, rough, to=new), new_masks) > 0.85


def test_channels_may_come_last():
    x, masks = X.transpose(0, 2, 3, 1), MASKS.transpose(0, 2, 3, 1).repeat(3, axis=3)
    found = spread_masks(x, first(10, masks))
    assert (found.shape, overlap(found, masks) > 0.85) == (x.shape, True)


def test_a_span_of_a_series_is_found():
    series, _, masks = humming_series()
    assert overlap(spread_masks(series, first(10, masks)), masks) > 0.85


def test_rows_without_the_thing_get_no_mark_and_a_row_that_was_left_unmarked_stays_so():
    some, _, masks = striped_images(share=0.4)
    has_one = masks.any((1, 2, 3))
    skipped = int(np.flatnonzero(has_one)[-1])
    seen = {row: masks[row] if has_one[row] else None for row in range(25)} | {skipped: None}
    is_found = np.asarray(spread_masks(some, seen)).any((1, 2, 3))
    assert np.flatnonzero(is_found != has_one).tolist() == [skipped]


def test_marks_in_one_corner_reach_the_other():
    stamped, _, masks = striped_images(corners=[(16, 0), (16, 16)])
    left = np.flatnonzero(masks[:, 0, -1, 0])[:10]
    assert overlap(spread_masks(stamped, {row: masks[row] for row in left}), masks) > 0.85


def test_a_mark_on_nothing_in_particular_keeps_its_place():
    rng, corner = np.random.default_rng(0), np.zeros((1, 20, 20), bool)
    corner[:, 5:9, 5:9] = True
    noise, marks = np.float32(rng.random(X.shape)), dict.fromkeys(range(10), corner)
    report = quiet(pooling_cnn(), max_epochs=0).fit(noise, y, marks).spread_["masks"]
    assert (report.by, report.n_marked, report.place) == ("place", 10, 1)
    assert (np.asarray(spread_masks(noise, marks)) == corner).all()


def test_ten_marks_on_a_roaming_sticker_fix_a_model_and_prove_it():
    test = striped_images(400, seed=1, fair=True)
    cheat = quiet(pooling_cnn(), **TRAINING).fit(X, y)
    fixed = quiet(cheat.module_, **TRAINING).fit(X, y, TEN)
    assert cheat.score(*test[:2]) < 0.6 < 0.97 < fixed.score(*test[:2])
    assert (fixed.spread_["masks"].by, fixed.spread_["masks"].appearance > 0.8) == ("appearance", True)
    assert compare(cheat, fixed, *test[:2], spread_masks(X, TEN, to=test[0])).attrs["verdict"] == "gone"


@pytest.mark.parametrize(
    ("params", "is_spread"), [({}, True), ({"spread": False}, False), ({"feedback_batch_size": "all"}, False)]
)
def test_a_fit_spreads_only_by_default(params, is_spread, stickers_covered):
    xil, share = stickers_covered
    net = quiet(pooling_cnn(), xil=xil, **params).fit(X, y, TEN)
    assert (bool(net.spread_), share() > 0.9) == (is_spread, is_spread)


def test_reward_masks_spread_too(stickers_covered):
    xil, share = stickers_covered
    xil[0][0].feedback = "reward_masks"
    assert [*quiet(pooling_cnn(), xil=xil).fit(X, y, reward_masks=TEN).spread_] == ["reward_masks"]
    assert share() > 0.9
    assert len({float(row.sum()) for x, _ in Watch.seen for row in x}) > 30


def test_marks_follow_the_thing_in_a_dataset_that_flips_its_rows(stickers_covered):
    class Flipping(TensorDataset):
        def __getitem__(self, row):
            x, label = super().__getitem__(row)
            if row < 10:
                return x, label, torch.from_numpy(MASKS[row])
            return x.flip(2) if torch.rand(()) < 0.5 else x, label, None

    xil, share = stickers_covered
    quiet(pooling_cnn(), xil=xil).fit(Flipping(torch.from_numpy(X), torch.from_numpy(y)))
    assert share() > 0.9


def test_each_fold_learns_from_its_own_marks():
    marks = {row: MASKS[row] for row in [*range(4), *range(233, 240)]}
    folds = cross_validate(quiet(pooling_cnn()), WithMasks(X, marks), y, cv=KFold(2), return_estimator=True)
    assert [net.spread_["masks"].n_marked for net in folds["estimator"]] == [7, 4]


def test_the_loop_spreads_and_its_file_holds_only_what_a_person_did(tmp_path):
    path = tmp_path / "marks.jsonl"
    loop = FeedbackLoop(quiet(pooling_cnn()), X, y, feedback=path).obtain(range(11), TEN.get)
    written = path.read_bytes()
    assert loop.revise().net.spread_["masks"].by == "appearance"
    assert (path.read_bytes(), len(written.splitlines())) == (written, 12)
    assert FeedbackLoop(loop.net, X, y, feedback=path).seen == [*range(11)]


def test_a_pretrained_model_supplies_the_features_and_its_name_is_not_saved(tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    transformers.ViTModel(transformers.ViTConfig(image_size=40, patch_size=2, **sizes)).save_pretrained(tmp_path)
    assert overlap(spread_masks(X, TEN, spread=str(tmp_path)), MASKS) > 0.6
    quiet(pooling_cnn(), spread=str(tmp_path)).fit(X, y, TEN).save(tmp_path / "net.safetensors")
    loaded = XILClassifier.load(tmp_path / "net.safetensors", pooling_cnn())
    assert (loaded.spread, loaded.left_out_) == ("auto", ("spread",))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X[:, 0, 0], MASKS[:, 0, 0]), {}, "Columns and Words"),
        ((X, np.zeros_like(MASKS)), {}, "no marks to spread"),
        ((X, {0: None}), {}, "marks nothing"),
        ((X, TEN, X[:, :, :8]), {}, r"shape \(3, 8, 20\)"),
        ((X, TEN), {"spread": True}, "'auto', False or the name"),
    ],
)
def test_what_cannot_be_spread_is_refused(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        spread_masks(*arguments, **options)


def test_large_photos_are_read_a_few_at_a_time(monkeypatch):
    sizes, read = [], Rows.batch
    monkeypatch.setattr(Rows, "batch", lambda rows, positions: sizes.append(len(positions)) or read(rows, positions))
    large, masks = (own[:60].repeat(8, axis=2).repeat(8, axis=3) for own in (X, MASKS))
    assert overlap(spread_masks(large, first(10, masks)), masks) > 0.8
    assert max(sizes) == 16
