"""The default step, in which rows and their refills share one pass."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import mlp, quiet
from steps import gradient_of, one_step
from torch import nn

from xilskorch import XILLoss
from xilskorch.methods import CE, Consistency

N_ROWS = 32


class Watched(nn.Module):
    """Notes the rows of each pass that trains it."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.passes = inner, []

    def forward(self, x):
        if self.training and torch.is_grad_enabled():
            self.passes.append(x.detach().clone())
        return self.inner(x)


def to_nine(x, masks):
    return torch.where(masks > 0, 9, x)


@pytest.fixture
def rows(table):
    """The first column is the row's number."""
    X, y, masks = (part[:N_ROWS] for part in table)
    return np.column_stack([np.arange(N_ROWS), X[:, 1:]]), y, masks


def literal_loss(module, seen, X, y, lam_ce, lam_consistency):
    """L_pred on the rows that ran as they are, ce on all refills, and consistency on the rows that ran both ways."""
    X, y, numbers, is_refill = torch.tensor(X), torch.tensor(y), seen[:, 0].long(), seen[:, -1] == 9
    own, refilled = module(X), module(torch.cat([X[:, :-1], torch.full((len(X), 1), 9)], 1))
    unchanged, changed = numbers[~is_refill], numbers[is_refill]
    moved = (refilled - own)[changed[torch.isin(changed, unchanged)]]
    consistency = (((moved - moved.mean(1, keepdim=True)).square().sum(1) + 1).sqrt() - 1).mean()
    terms = lam_ce * F.cross_entropy(refilled[changed], y[changed]) + lam_consistency * consistency
    return F.cross_entropy(own[unchanged], y[unchanged]) + terms


@pytest.mark.parametrize(("lam", "n_unchanged"), [(0.01, 32), (1, 16), (3, 8), (100, 8)])
def test_the_estimator_shares_a_batch_by_the_weight_of_ce_and_follows_the_formula(lam, n_unchanged, rows, monkeypatch):
    module, passes = Watched(mlp().double()), []
    monkeypatch.setattr(Watched, "passes", property(lambda _: passes), raising=False)
    xil = [(CE(to_nine), lam), (Consistency(to_nine), 0.7)]
    _, step = one_step(module, xil, *rows, feedback_batch_size="auto")
    (seen,) = passes
    assert (len(seen), int((seen[:, -1] != 9).sum())) == (N_ROWS + 8, n_unchanged)
    assert {*seen[:, 0].tolist()} == {*range(N_ROWS)}
    torch.testing.assert_close(step, gradient_of(literal_loss(module.inner, seen, *rows[:2], lam, 0.7), module))


def test_the_loss_gives_each_rows_own_logits_and_follows_the_formula(rows):
    module, (X, y, masks) = Watched(mlp().double()), map(torch.tensor, rows)
    out = XILLoss(module, [(CE(to_nine), 2), (Consistency(to_nine), 0.7)])(X, y, masks)
    (seen,) = module.passes
    assert len(seen) == N_ROWS + 8
    torch.testing.assert_close(out.logits, module.inner(X))
    torch.testing.assert_close(out.loss, literal_loss(module.inner, seen, *rows[:2], 2, 0.7))


def test_a_rows_place_in_an_unshuffled_batch_does_not_decide_whether_it_is_replaced(rows):
    net = quiet(Watched(mlp()), xil=[CE(to_nine)], iterator_train__shuffle=False, max_epochs=40).fit(*rows)
    seen = torch.cat(net.module_.passes)
    assert {*seen[seen[:, -1] != 9, 0].tolist()} == {*range(N_ROWS)}


def test_pairs_are_chosen_by_their_classs_weight(rows):
    X, y, masks = map(torch.tensor, rows)
    module, weighted = Watched(mlp()), nn.CrossEntropyLoss(torch.tensor([1.0, 9.0]))
    criterion = XILLoss(module, [Consistency(to_nine)], criterion=weighted)
    for _ in range(100):
        criterion(X, y, masks)
    paired = torch.cat([seen[N_ROWS:, 0] for seen in module.passes]).long()
    assert float(y[paired].float().mean()) == pytest.approx(0.9, abs=0.03)


class WithGradient(CE):
    def __call__(self, probe, masks):
        return super().__call__(probe, masks) + (masks * probe.gradient(probe.loss)).square().sum(1)


@pytest.mark.parametrize("xil", [[WithGradient()], [CE("noise"), Consistency()], ["ce", ("rrr", 1)]])
def test_terms_that_need_more_than_one_refills_logits_get_a_probe(xil, rows):
    module = Watched(mlp())
    XILLoss(module, xil)(*map(torch.tensor, rows))
    assert {len(seen) for seen in module.passes} == {N_ROWS}


def test_a_common_class_of_weight_zero_does_not_stop_the_training(table):
    X, _, masks = table
    y = np.maximum(np.arange(len(X)) % 8 - 5, 0)
    net = quiet(mlp(n_out=3), class_weight={0: 0, 1: 1, 2: 1}, batch_size=16, max_epochs=5).fit(X, y, masks)
    assert np.mean(net.predict(X) == 0) < 0.1


def test_a_batch_in_which_no_class_has_any_weight_gives_a_loss_of_zero(table):
    criterion = XILLoss(mlp(), [], criterion=nn.CrossEntropyLoss(torch.tensor([0.0, 1.0])))
    loss = criterion(torch.tensor(table[0][::2]), torch.tensor(table[1][::2])).loss
    assert loss == 0
    assert not gradient_of(loss, criterion.model).any()
