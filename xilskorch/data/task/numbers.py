"""Numbers to predict."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..labels import check_numbers
from .several import OwnTargets, checkered, like

_RANGES = 4  # of a number, where rows must be told apart as by classes


@dataclass(frozen=True, eq=False)
class Regression(OwnTargets):
    """Each output is a number. A prediction is `shift + scale · output`, and the targets are in the module's units."""

    shift: Any = 0.0  # one number, or one for each output
    scale: Any = 1.0

    name, in_words, main_score = "regression", "predicts numbers", "r2"

    def encode(self, labels: Any, columns: np.ndarray | None = None) -> np.ndarray:
        return (self._as_columns(check_numbers(labels), columns) - self.shift) / self.scale

    def in_module_units(self, labels: Tensor) -> Tensor:
        return (labels - like(labels, self.shift)) / like(labels, self.scale)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """The range that the first held output's target lies in."""
        return ranges_of(self.of_held(targets)[:, 0])

    def written(self, labels: np.ndarray) -> list[str]:
        return [", ".join(map(_short, row)) for row in labels.reshape(len(labels), -1)]

    def probabilities(self, logits: Tensor) -> Tensor:
        """The outputs themselves, for explainers that fit or follow whatever a model gives."""
        return logits

    def answers(self, logits: Tensor) -> Tensor:
        return logits * like(logits, self.scale) + like(logits, self.shift)

    def labels_for(self, answers: np.ndarray) -> np.ndarray:
        return answers[:, 0] if answers.shape[1] == 1 else answers

    def top_output(self, logits: Tensor) -> Tensor:
        return torch.full((len(logits),), self.held[0] if self.held else 0, device=logits.device)

    def log_probability(self, logits: Tensor, output: Tensor) -> Tensor:
        raise ValueError("A model that predicts numbers has no probabilities. Use its output, probe.logit(target).")

    def usual_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        return self.of_held(logits - target).square().mean(1)

    def change(self, first: Tensor, second: Tensor) -> Tensor:
        return self.of_held((second - first).abs() / like(first, self.spread)).amax(1)

    def guessing_loss(self, tally: Tensor) -> Tensor:
        mean, mean_square = self._moments(tally)
        return (mean_square - mean.square()).mean()

    def arbitrary_targets(self, logits: Tensor) -> Tensor:
        return logits.detach().mean(0) + like(logits, self.spread) * (2 * checkered(logits) - 1)


def ranges_of(numbers: np.ndarray) -> np.ndarray:
    """Which of a few ranges each number lies in. They have about equally many rows, and equal numbers share one."""
    ranks = pd.Series(numbers).rank(method="average").to_numpy() - 0.5
    return np.unique((_RANGES * ranks / len(numbers)).astype(int), return_inverse=True)[1]


def _short(number: float) -> str:
    return f"{number:.0f}" if 1e3 <= abs(number) < 1e12 else f"{number:.4g}"
