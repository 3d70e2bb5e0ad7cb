"""A model's answers when the marked part of its rows is refilled."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from ...data.batch import Batch
from ...refills.refiller import Refill, Refiller, blend, check_refill, masks_of
from ...refills.tokens import TokenRefiller
from ..context import EvaluationContext

_ROWS_PER_DONOR, _FEWEST_DONORS = 20, 4  # the second is for each class


class Trials(NamedTuple):
    """The tested rows are the marked ones, and with borrowed marks, those of each class that has no marked row."""

    rows: np.ndarray  # (M,), their positions
    before: np.ndarray  # (M, K), the answers for the rows as they are
    after: np.ndarray  # (n_refills, M, K)
    donors: np.ndarray  # (n_refills, M), the row whose contents were used, or -1
    classes: np.ndarray  # (M,), each row's label as an output, or without labels, its prediction. Or else its stratum

    def of_label(self, output: int, targets: np.ndarray | None) -> Trials:
        """One of several labels as two classes. `targets` are those of all rows, if they are known."""
        before, after = (as_two_classes(answers[..., output]) for answers in (self.before, self.after))
        classes = before.argmax(1) if targets is None else targets[self.rows, output].astype(int)
        return self._replace(before=before, after=after, classes=classes)

    @property
    def changed(self) -> np.ndarray:
        """For each row, the share of its refills that change the prediction."""
        return (self.after.argmax(2) != self.before.argmax(1)).mean(0)

    @property
    def moved(self) -> np.ndarray:
        """For numbers, each one's mean change `(M, K)`."""
        return np.abs(self.after - self.before).mean(0)

    @property
    def pushed(self) -> np.ndarray:
        """`directed` for numbers: how far `(M, K)` a refill moves each in the direction that its donor favours."""
        n_refills = len(self.after)
        if n_refills < 2 or (self.donors < 0).all():
            return self.moved
        shifts = (self.after - self.after.mean(0)) * n_refills / (n_refills - 1)
        return (shifts * np.sign([*self._shifts_in_other_rows()])).mean(0)

    @property
    def directed(self) -> np.ndarray:
        """For each row, how much more often a refill gives the class that its donor favours than the other refills do.

        A donor favours the class whose probability it raises most in its *other* rows. So a refill that merely
        disturbs the model, as by a seam, adds nothing on average. Without donors this is `changed`.
        """
        n_refills = len(self.after)
        if n_refills < 2 or (self.donors < 0).all():
            return self.changed
        answers, gains = self.after.argmax(2), []
        for elsewhere, own_answers in zip(self._shifts_in_other_rows(), answers, strict=True):
            favoured = elsewhere.argmax(1)
            follows = own_answers == favoured
            gains.append(follows - ((answers == favoured).sum(0) - follows) / (n_refills - 1))
        return np.mean(gains, axis=0)

    def _shifts_in_other_rows(self) -> Iterator[np.ndarray]:
        """For each round of refills, how far `(M, K)` each row's donor has moved the answers of its other rows."""
        shifts = self.after - self.after.mean(0)
        donors = np.unique(self.donors, return_inverse=True)[1].reshape(self.donors.shape)
        totals = np.zeros((donors.max() + 1, shifts.shape[2]))
        np.add.at(totals, donors, shifts)
        for row_donors in donors:
            yield totals[row_donors] - (shifts * (donors == row_donors)[..., None]).sum(0)


def as_two_classes(probabilities: np.ndarray) -> np.ndarray:
    return np.stack([1 - probabilities, probabilities], axis=-1)


def run_trials(
    context: EvaluationContext,
    targets: np.ndarray | None,
    refill: Refill,
    n_refills: int,
    random_state: int | None,
    most_rows: int | None = None,
) -> Trials:
    """`targets` are the context's `true_targets`, if the labels are known.

    `most_rows` limits the marked rows that are refilled, and those that borrow.
    """
    check_refill(refill)
    if n_refills < 1:
        raise ValueError(f"n_refills must be at least 1, but got {n_refills}.")
    marked, as_they_are = context.annotated(), context.answers
    task = context.network.task
    classes = task.strata(targets if targets is not None else task.targets_for(as_they_are))
    # Otherwise a model could score well by always naming a class in which the shortcut was marked.
    borrowing = np.flatnonzero(~np.isin(classes, classes[marked]))
    rng = np.random.default_rng(random_state)
    if most_rows is not None:
        marked, borrowing = (_some_of_each_class(own, classes, most_rows, rng) for own in (marked, borrowing))
    rows = np.concatenate([marked, borrowing])

    refiller = context.network.refiller(context.rows, rng)
    refiller.with_feedback = context.with_feedback
    refiller.pick_donors = _BalancedDonors(classes, n_refills * len(marked) // _ROWS_PER_DONOR, rng)
    if len(np.unique(classes)) == 1 and refill == "swap" and not isinstance(refiller, TokenRefiller):
        _refuse_one_class(context, refiller, marked, has_labels=targets is not None)
    used, differs = [], []

    def refilled(batch: Batch) -> Batch:
        new = refiller.refill(batch, refill)
        used.append(refiller.last_donors)
        differs.append(not torch.equal(new.x, batch.x))
        return new

    def lent(batch: Batch) -> Batch:
        new = refiller.lend(batch)
        used.append(refiller.last_donors)
        return new

    parts = [(marked, refilled), (borrowing, lent)] if len(borrowing) else [(marked, refilled)]
    after = np.stack([np.concatenate([context.probabilities(*part) for part in parts]) for _ in range(n_refills)])
    if refill == "swap" and not context.network.traits.modality.is_grid and not any(differs):
        warnings.warn(
            "The masked features are the same in all these rows, so swapping them tests nothing. "
            "Score rows in which they differ, or pass refill=.",
            stacklevel=3,
        )
    return Trials(rows, as_they_are[rows], after, np.concatenate(used).reshape(n_refills, -1), classes[rows])


def _some_of_each_class(rows: np.ndarray, classes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The classes take turns, so that a rare one keeps all its rows."""
    shuffled = rng.permutation(rows)
    turns = pd.Series(shuffled).groupby(classes[shuffled]).cumcount().to_numpy()
    first = turns.argsort(kind="stable")[:count]
    return np.sort(shuffled[first])


class _BalancedDonors:
    """Picks donors from all classes equally often, and from few enough rows that each donor is used many times."""

    def __init__(self, classes: np.ndarray, size: int, rng: np.random.Generator) -> None:
        self.classes, self.size, self.rng = classes, size, rng
        self.members: dict[int, np.ndarray] = {}  # by the number of candidates, which are all rows or the marked ones

    def __call__(self, candidates: np.ndarray, count: int) -> np.ndarray:
        if len(candidates) not in self.members:
            classes = self.classes[candidates]
            by_class = [candidates[classes == label] for label in np.unique(classes)]
            seats = max(self.size // len(by_class), _FEWEST_DONORS)
            self.members[len(candidates)] = np.concatenate(
                [np.resize(self.rng.permutation(c), seats) for c in by_class]
            )
        return self.rng.choice(self.members[len(candidates)], count)


def _refuse_one_class(context: EvaluationContext, refiller: Refiller, marked: np.ndarray, has_labels: bool) -> None:
    """Rows of one class share their shortcut. Without labels, one answer may also come from a constant model."""
    reach = refiller.sample.x.abs().max().clamp_min(1)

    def scrambled(batch: Batch) -> Batch:
        noise = (reach * (4 * refiller.uniform(batch.x.shape, batch.x.device) - 2)).to(batch.x)
        return replace(batch, x=blend(batch.x, noise, masks_of(batch)))

    if has_labels:
        raise ValueError(
            "These rows are all of one class, so swapping their marked parts would test nothing. "
            "Score rows of several classes, or pass refill=."
        )
    if context.network.traits.takes_ids:
        return
    before, after = (context.network.task.labels_for(context.probabilities(marked, way)) for way in (None, scrambled))
    if not np.array_equal(before, after):
        raise ValueError(
            "The model gives all these rows one class. If they are of one class, swapping their marked parts tests "
            "nothing. Score rows of several classes and pass their labels as y=, or pass refill=."
        )
