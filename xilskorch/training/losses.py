"""The losses of one step. They are fetched all at once, since each fetch waits for a GPU."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._utils.modules import unwrapped
from ..data.weights import share_of


class Reading(NamedTuple):
    terms: dict[str, float]
    others: Tensor  # on the CPU


@dataclass
class Losses:
    prediction: Tensor
    terms: dict[str, Tensor] = field(default_factory=dict)  # before λ
    lams: dict[str, Any] = field(default_factory=dict)  # numbers, or tensors where they are calibrated
    weighted: dict[str, Tensor] = field(default_factory=dict)

    def weigh(self, lams: dict[str, Any]) -> None:
        self.lams = lams
        for name, value in self.terms.items():
            self.weighted[name] = (lams[name].to(value) if isinstance(lams[name], Tensor) else lams[name]) * value

    @property
    def total(self) -> Tensor:
        return sum(self.weighted.values(), self.prediction)

    @torch.no_grad()
    def read(self, *others: Tensor) -> Reading:
        """Fetch the losses and any other numbers. A loss that is not finite is an error that names it."""
        losses = [self.prediction, *self.terms.values(), *self.weighted.values()]
        fetched = torch.stack([*losses, *others]).cpu()
        numbers = iter(fetched.tolist())
        require_finite("the prediction loss", next(numbers), "Lower lr, or scale X")
        terms = dict(zip(self.terms, numbers, strict=False))
        for name, number in terms.items():
            require_finite(name, number, "Lower its λ or lr, or scale X")
        for name, number in zip(self.weighted, numbers, strict=False):
            if not math.isfinite(number):
                require_finite(name, number, f"Lower its λ of {self.lams[name]:g}")
        return Reading(terms, fetched[len(losses) :])


def require_finite(name: str, number: float, remedy: str) -> None:
    if not math.isfinite(number):
        raise FloatingPointError(f"Training stopped because {name} became {number}. {remedy}.")


def prediction_loss(criterion: Any, logits: Tensor, target: Tensor, sample_weight: Tensor | None) -> Tensor:
    """A row with a weight of 2 counts as that row would twice. If no row has any weight, the loss is 0."""
    bare = unwrapped(criterion)
    if isinstance(bare, nn.NLLLoss):
        logits = logits.log_softmax(1)
    if sample_weight is None and isinstance(bare, nn.CrossEntropyLoss | nn.NLLLoss) and bare.weight is not None:
        sample_weight = logits.new_ones(len(logits))  # torch gives NaN if all rows are of classes of weight 0
    if sample_weight is None:
        return criterion(logits, target)
    return _weighted_loss(bare, logits, target, sample_weight)


def _weighted_loss(criterion: Any, logits: Tensor, target: Tensor, sample_weight: Tensor) -> Tensor:
    if not hasattr(criterion, "reduction"):
        raise ValueError(
            "sample_weight needs each row's loss. Give the criterion an attribute `reduction` that may be 'none', as "
            "torch's losses have."
        )
    by_row = copy.copy(criterion)
    by_row.reduction = "none"
    total, class_weight = (by_row(logits, target) * sample_weight).sum(), getattr(criterion, "weight", None)
    if criterion.reduction == "sum":
        return total
    return share_of(total, (sample_weight if class_weight is None else sample_weight * class_weight[target]).sum())


def check_criterion(criterion: Any) -> None:
    if isinstance(criterion, nn.BCELoss | nn.BCEWithLogitsLoss):
        raise ValueError("Leave criterion at its default: with one output, cross-entropy is the binary loss.")
