"""What a proof needs to know about one model, row by row. It holds no model and no X, so a job can store it."""

from typing import NamedTuple

import numpy as np

from ...data.task import MultiLabel, OwnTargets
from ...refills.refiller import Refill
from ..context import EvaluationContext
from .trials import Trials, as_two_classes, run_trials

_OF_REFILLS = "right_when_refilled", "changed", "directed"
_OF_ROWS = "targets", "probabilities", *_OF_REFILLS


class Evidence(NamedTuple):
    """One entry for each row, and with several labels or numbers, a column for each of those.

    The three on refills are NaN in the rows that were not refilled, and for outputs that the masks do not hold for.
    """

    classes: np.ndarray  # the label of each output, as text
    targets: np.ndarray  # as in `EvaluationContext.true_targets`
    probabilities: np.ndarray  # or the predicted numbers
    right_when_refilled: np.ndarray  # the share of the refills that are classified rightly, or their squared error
    changed: np.ndarray  # as in `Trials`. For numbers, these two are its `moved` and `pushed`
    directed: np.ndarray
    task: str = "classification"

    @property
    def labels(self) -> np.ndarray:
        return self.classes[self.targets]

    @property
    def is_tested(self) -> np.ndarray:
        return ~np.isnan(self.changed).reshape(len(self.changed), -1).all(1)

    def paired_with(self, other: Evidence) -> Evidence:
        """The same without the refills of the rows that were not refilled for the other model."""
        is_missing = np.isnan(other.changed)
        return self._replace(**{name: np.where(is_missing, np.nan, getattr(self, name)) for name in _OF_REFILLS})

    def by_output(self) -> dict[str, Evidence]:
        """Each of several labels as two classes, or each number by itself."""
        parts = {}
        for output, name in enumerate(self.classes.tolist()):
            own = self._replace(**{field: getattr(self, field)[:, output] for field in _OF_ROWS})
            if self.task == "regression":
                parts[name] = own._replace(classes=self.classes[[output]])
            else:
                sides, both = np.array([f"rows without {name}", name]), as_two_classes(own.probabilities)
                parts[name] = own._replace(
                    classes=sides, targets=own.targets.astype(int), probabilities=both, task="classification"
                )
        return parts


def gather(
    context: EvaluationContext,
    refill: Refill = "swap",
    n_refills: int = 5,
    random_state: int | None = 0,
    most_rows: int | None = None,
) -> Evidence:
    """If no row has a mark, it holds the answers alone. The other arguments are those of `run_trials`."""
    task, targets = context.task, context.true_targets
    per_row = np.full((len(_OF_REFILLS), *targets.shape), np.nan)
    if len(context.with_feedback.get("masks", ())):
        trials = run_trials(context, targets, refill, n_refills, random_state, most_rows)
        if isinstance(task, OwnTargets):
            for output in task.of_held(np.arange(targets.shape[1])):
                per_row[:, trials.rows, output] = _of_output(trials, output, targets, task)
        else:
            per_row[:, trials.rows] = _of_classes(trials)
    classes = np.array([*map(str, task.label_of(np.arange(context.network.n_logits)))])
    return Evidence(classes, targets, context.answers, *per_row)._replace(task=task.name)


def _of_classes(trials: Trials) -> tuple[np.ndarray, ...]:
    return (trials.after.argmax(2) == trials.classes).mean(0), trials.changed, trials.directed


def _of_output(trials: Trials, output: int, targets: np.ndarray, task: OwnTargets) -> tuple[np.ndarray, ...]:
    if isinstance(task, MultiLabel):
        return _of_classes(trials.of_label(output, targets))
    own = trials._replace(before=trials.before[:, [output]], after=trials.after[..., [output]])
    errors = np.square(own.after[..., 0] - targets[trials.rows, output]).mean(0)
    return errors, own.moved[:, 0], own.pushed[:, 0]
