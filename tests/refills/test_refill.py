import numpy as np
import torch
from networks import mlp

from xilskorch.data.modality import modality_of
from xilskorch.data.reading import as_rows
from xilskorch.probe import Network, Traits


def refiller_of(X, masks):
    network = Network(mlp(), Traits(modality_of(X.shape[1:])))
    return network.refiller(as_rows(X, masks=masks), np.random.default_rng(0))


def refilled(X, masks, how="swap"):
    refiller = refiller_of(X, masks)
    return refiller.refill(refiller.read(refiller.everyone), how).x.numpy()


def test_a_patch_moves_and_the_subject_stays(digits):
    train, _ = digits
    X = refilled(train.X, train.masks)
    assert np.array_equal(X[..., 4:24, 4:24], train.X[..., 4:24, 4:24])
    X[..., 4:24, 4:24] = 0
    assert np.all((X == 255).sum((1, 2, 3)) == 16)
    assert 0.85 < np.mean(((X == 255) != train.masks).any((1, 2, 3))) < 0.95


def test_rows_without_feedback_are_donors_too(table):
    X, y, masks = table
    masks[y == 1] = False
    new = refilled(X, masks)
    assert np.array_equal(new[:, :4], X[:, :4])
    assert 0.3 < np.mean(new[y == 0, 4] == 3) < 0.7


def test_a_background_changes_but_neither_subject_leaks():
    rng = np.random.default_rng(0)
    X = np.broadcast_to(rng.random((40, 3, 1, 1)), (40, 3, 12, 12)).astype(np.float32)
    masks = np.ones((40, 12, 12), bool)
    for mask, (top, left) in zip(masks, rng.integers(7, size=(40, 2)), strict=True):
        mask[top : top + 6, left : left + 6] = False
    background = np.broadcast_to(masks[:, None], X.shape)
    X[~background] = 9
    new = refilled(X, masks)
    assert np.all(new[~background] == 9)
    assert new[background].max() <= 1
    assert np.mean(np.abs(new - X)[background] > 1e-4) > 0.8


def test_rows_without_feedback_give_their_backgrounds_too():
    X = np.tile(np.arange(40, dtype=np.float32)[:, None, None, None], (1, 1, 8, 8))
    X[..., 2:6, 2:6] = -1
    masks = (X >= 0) & (np.arange(40) < 2)[:, None, None, None]
    refiller = refiller_of(X, masks)
    new = refiller.refill(refiller.read(np.zeros(200, int)), "swap").x.numpy()
    assert np.array_equal(new < 0, X[[0] * 200] < 0)
    assert len(np.unique(new[:, 0, 0, 0])) > 30


def test_a_mark_that_every_row_has_is_removed():
    X = np.random.default_rng(0).random((9, 2, 20), dtype=np.float32)
    X[..., 5:7] = 8
    new = refilled(X, X == 8)
    assert new.max() < 1
    assert np.array_equal(new[X != 8], X[X != 8])


def test_a_row_without_feedback_borrows_a_mask_with_its_contents(digits):
    train = digits[0][:50]
    masks = train.masks & (np.arange(50) == 7)[:, None, None, None]
    refiller = refiller_of(train.X, masks)
    batch = refiller.lend(refiller.read(refiller.everyone))
    assert np.array_equal(batch.masks, masks[[7] * 50])
    assert np.array_equal(batch.x, np.where(masks[7], 255, train.X))


def test_noise_spans_each_columns_range(table):
    X, _, masks = table
    new = refilled(X, masks, "noise")
    assert np.array_equal(new[:, :4], X[:, :4])
    assert -3 <= new[:, 4].min() < -2.5
    assert 2.5 < new[:, 4].max() <= 3


def test_a_callable_may_work_in_place(table):
    X, _, masks = table
    assert np.all(refilled(X, masks, lambda x, m: x.masked_fill_(m.to(torch.bool), 7))[:, 4] == 7)
    assert set(X[:, 4]) == {-3, 3}
