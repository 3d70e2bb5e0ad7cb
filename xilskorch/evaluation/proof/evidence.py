"""What a proof needs to know about one model, row by row. It holds no model and no X, so a job can store it."""

from typing import NamedTuple

import numpy as np

from ...refills.refiller import Refill
from ..context import EvaluationContext
from .trials import run_trials


class Evidence(NamedTuple):
    """One entry for each row. The last three are NaN in the rows that were not refilled."""

    classes: np.ndarray  # the label of each output, as text
    targets: np.ndarray  # the output that belongs to each row's label
    probabilities: np.ndarray
    right_when_refilled: np.ndarray  # the share of the refills that are classified rightly
    changed: np.ndarray  # as in `Trials`
    directed: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return self.classes[self.targets]

    @property
    def is_tested(self) -> np.ndarray:
        return ~np.isnan(self.changed)

    def paired_with(self, other: Evidence) -> Evidence:
        """The same without the refills of the rows that were not refilled for the other model."""
        return Evidence(*self[:3], *(np.where(other.is_tested, values, np.nan) for values in self[3:]))


def gather(
    context: EvaluationContext,
    refill: Refill = "swap",
    n_refills: int = 5,
    random_state: int | None = 0,
    most_rows: int | None = None,
) -> Evidence:
    """If no row has a mark, it holds the answers alone. The other arguments are those of `run_trials`."""
    labels = context.labels
    task = context.task_for(labels)
    classes = task.label_of(np.arange(context.network.traits.n_classes))
    targets, per_row = task.encode(labels), np.full((3, len(labels)), np.nan)
    if len(context.with_feedback.get("masks", ())):
        trials = run_trials(context, targets, refill, n_refills, random_state, most_rows)
        per_row[:, trials.rows] = (trials.after.argmax(2) == trials.classes).mean(0), trials.changed, trials.directed
    return Evidence(np.array([*map(str, classes)]), targets, context.answers, *per_row)
