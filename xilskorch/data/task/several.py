"""A target for each output, as when a row has several labels."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..labels import check_flags, encode, in_the_order_of
from .base import Task, Uniform, at_class

_KNEE = 0.1  # a smaller change in an output counts by its square


@dataclass(frozen=True, eq=False)
class OwnTargets(Task):
    """Each output has a target of its own. Terms and measures see only the outputs that the masks hold for."""

    held: list[int] | None = None  # those outputs, if they are not all
    criterion: Any = None  # the user's loss, without its reduction
    spread: Any = 1.0  # the usual size of a difference in each output. For numbers, the targets' standard deviation

    def held_share(self, n_outputs: int) -> float:
        return 1.0 if self.held is None else len(self.held) / n_outputs

    def only_for(self, names: Any) -> Self:
        return replace(self, held=None if names is None else sorted({*self.outputs_of(names, "ForLabels").tolist()}))

    def with_criterion(self, criterion: Any) -> Self:
        """Counterexamples take the place of rows, so they must be judged as those are."""
        if not hasattr(criterion, "reduction"):
            return self
        by_output = copy.copy(criterion)
        by_output.reduction = "none"
        return replace(self, criterion=by_output)

    def outputs_of(self, names: Any, given_as: str) -> np.ndarray:
        """Outputs that have names may be given by their numbers too."""
        if self.classes is not None and self.classes.dtype.kind not in "iu" and np.asarray(names).dtype.kind in "iu":
            return encode(names, np.arange(len(self.classes)), given_as)
        return super().outputs_of(names, given_as)

    def of_held[Values: (Tensor, np.ndarray)](self, values: Values) -> Values:
        return values if self.held is None else values[..., self.held]

    def output_for_terms(self, target: Tensor, uniform: Uniform, is_rewarded: bool) -> Tensor:
        """One at random. Explanations of a sum over the outputs could cancel."""
        return self._largest(uniform(target.shape))

    def outputs_for_wr(self, n_rows: int, n_outputs: int) -> np.ndarray:
        return np.resize(self.of_held(np.arange(n_outputs)), n_rows)

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        losses = None if self.criterion is None else self.criterion(logits, target)
        if losses is None or losses.shape != logits.shape:
            return self.usual_loss(logits, target)
        return self.of_held(losses).mean(1)

    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        """It has the units of a squared error, so that one λ suits numbers of any scale."""
        spread = like(first, self.spread)
        knee = _KNEE * spread + 1e-12
        return self.of_held(spread * (torch.hypot(second - first, knee) - knee)).mean(1)

    def tally(self, target: Tensor, weights: Tensor, n_logits: int) -> Tensor:
        """For each output, the weighted sums of 1, of the target and of its square."""
        target = target.to(weights)
        return torch.cat([weights @ powers for powers in (torch.ones_like(target), target, target.square())])

    def _largest(self, values: Tensor) -> Tensor:
        """The held output with each row's largest value."""
        return self.of_held(torch.arange(values.shape[1], device=values.device))[self.of_held(values).argmax(1)]

    def _moments(self, tally: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of each held output's targets, and that of their squares."""
        count, total, squares = self.of_held(tally.view(3, -1))
        return total / count, squares / count

    def _as_columns(self, values: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
        values = values.reshape(len(values), -1)
        return values if self.classes is None else in_the_order_of(self.classes, values, columns)


@dataclass(frozen=True, eq=False)
class MultiLabel(OwnTargets):
    """A row may have any of the labels. Its targets are zeros and ones."""

    name, in_words = "multi_label", "gives each row several labels"

    def encode(self, labels: Any, columns: np.ndarray | None = None) -> np.ndarray:
        return self._as_columns(check_flags(labels), columns).astype(np.float32)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A row's rarest label, and 0 if it has none."""
        has = self.of_held(targets) > 0.5
        return np.where(has.any(1), np.where(has, has.sum(0), np.inf).argmin(1) + 1, 0)

    def written(self, labels: np.ndarray) -> list[str]:
        return [", ".join(map(str, self.label_of(np.flatnonzero(row)))) or "none" for row in labels]

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def labels_for(self, answers: np.ndarray) -> np.ndarray:
        return (answers > 0.5).astype(int)

    def top_output(self, logits: Tensor) -> Tensor:
        return self._largest(logits)

    def output_for_terms(self, target: Tensor, uniform: Uniform, is_rewarded: bool) -> Tensor:
        """What should matter is evidence for a label that the row has."""
        return self._largest(uniform(target.shape) + is_rewarded * target)

    def log_probability(self, logits: Tensor, output: Tensor) -> Tensor:
        return F.logsigmoid(at_class(logits, output))

    def usual_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        return self.of_held(F.binary_cross_entropy_with_logits(logits, target.to(logits), reduction="none")).mean(1)

    def change(self, first: Tensor, second: Tensor) -> Tensor:
        return self.of_held((first > 0) != (second > 0)).any(1).float()

    def guessing_loss(self, tally: Tensor) -> Tensor:
        shares = self._moments(tally)[0].clamp(0, 1)
        return -(shares.xlogy(shares) + (1 - shares).xlogy(1 - shares)).mean()

    def arbitrary_targets(self, logits: Tensor) -> Tensor:
        return checkered(logits)


def checkered(logits: Tensor) -> Tensor:
    """Zeros and ones in the shape of the logits."""
    rows, outputs = (torch.arange(size, device=logits.device) for size in logits.shape)
    return ((rows[:, None] + outputs) % 2).to(logits.dtype)


def like(logits: Tensor, values: Any) -> Tensor:
    return torch.as_tensor(values, dtype=logits.dtype).to(logits.device, non_blocking=True)
