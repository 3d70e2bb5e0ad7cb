"""What a model is asked to do. Everything that depends on the kind of its targets goes through this object."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from .labels import encode


def at_class(values: Tensor, target: Tensor) -> Tensor:
    """From values `(N, K)`, each row's for its class."""
    return values.gather(1, target[:, None])[:, 0]


@dataclass(frozen=True, eq=False)
class Classification:
    """Each row has one class. A *target* is the number of its output, and `classes` has each output's label."""

    classes: np.ndarray | None = None  # None if the labels are the outputs' numbers, or are not known

    def encode(self, labels: Any, name: str = "y") -> np.ndarray:
        """The target of each label."""
        return np.asarray(labels) if self.classes is None else encode(labels, self.classes, name)

    def label_of(self, target: Any) -> Any:
        return target if self.classes is None else self.classes[target]

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """−log p of each row's target."""
        return F.cross_entropy(logits, target, reduction="none")

    def guessing_loss(self, counts: Tensor) -> Tensor:
        """The mean loss of the best constant answer, if the targets occur so often."""
        shares = counts / counts.sum()
        return -shares.xlogy(shares).sum()

    def predict(self, logits: Tensor) -> Tensor:
        return logits.argmax(1)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def score(self, logits: Tensor, target: Tensor) -> Tensor:
        """What an explanation of each row's target explains: its logit."""
        return at_class(logits, target)

    def squared_distance(self, first: Tensor, second: Tensor) -> Tensor:
        """For each row, how far apart two outputs are. A shift of all logits changes no answer, and does not count."""
        change = second - first
        return (change - change.mean(1, keepdim=True)).square().sum(1)
