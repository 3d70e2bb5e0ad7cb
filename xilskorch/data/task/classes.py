"""One class for each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..labels import check_classes
from .base import Task, Uniform, at_class


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """Each row has one class, and its target is the number of that class's output."""

    name, in_words = "classification", "gives each row one class"

    def encode(self, labels: Any, columns: np.ndarray | None = None) -> np.ndarray:
        return self.outputs_of(check_classes(labels), "y").astype(np.int64)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def written(self, labels: np.ndarray) -> list[str]:
        return [*map(str, labels)]

    def n_logits(self, n_outputs: int) -> int:
        return max(n_outputs, 2)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def labels_for(self, answers: np.ndarray) -> np.ndarray:
        return self.label_of(answers.argmax(1))

    def sayings(self, answers: np.ndarray) -> list[tuple[str, float | None]]:
        return [*zip(self.written(self.labels_for(answers)), answers.max(1).tolist(), strict=True)]

    def targets_for(self, answers: np.ndarray) -> np.ndarray:
        return answers.argmax(1)

    def top_output(self, logits: Tensor) -> Tensor:
        return logits.argmax(1)

    def output_for_terms(self, target: Tensor, uniform: Uniform, is_rewarded: bool) -> Tensor:
        return target

    def log_probability(self, logits: Tensor, output: Tensor) -> Tensor:
        others = logits.scatter(1, output[:, None], -torch.inf).logsumexp(1)
        return F.logsigmoid(at_class(logits, output) - others)

    def usual_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(logits, target, reduction="none")

    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        """A shift of all logits changes no answer, and does not count."""
        change = second - first
        return ((change - change.mean(1, keepdim=True)).square().sum(1) + 1).sqrt() - 1

    def change(self, first: Tensor, second: Tensor) -> Tensor:
        return (first.argmax(1) != second.argmax(1)).float()

    def tally(self, target: Tensor, weights: Tensor, n_logits: int) -> Tensor:
        return weights.new_zeros(n_logits).scatter_add(0, target, weights)

    def guessing_loss(self, tally: Tensor) -> Tensor:
        shares = tally / tally.sum()
        return -shares.xlogy(shares).sum()

    def arbitrary_targets(self, logits: Tensor) -> Tensor:
        return torch.arange(len(logits), device=logits.device) % logits.shape[1]
