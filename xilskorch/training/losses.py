"""The losses of one step. They are fetched all at once, since each fetch waits for a GPU."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._utils.modules import unwrapped
from ..data.task import Classification, MultiLabel, Task, TaskName
from ..data.weights import share_of

DISTANCES = nn.MSELoss, nn.L1Loss, nn.HuberLoss, nn.SmoothL1Loss  # criteria that suit numbers in any units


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
    losses, is_sum = by_row(logits, target), criterion.reduction == "sum"
    if losses.ndim > 1:
        losses = losses.sum(1) if is_sum else losses.mean(1)
    total, class_weight = (losses * sample_weight).sum(), class_weight_of(criterion, target)
    if is_sum:
        return total
    return share_of(total, (sample_weight if class_weight is None else sample_weight * class_weight[target]).sum())


def class_weight_of(criterion: Any, target: Tensor) -> Tensor | None:
    """Where each output has a target, a criterion's `weight` is none of classes."""
    return getattr(criterion, "weight", None) if target.ndim == 1 else None


def task_of_criterion(criterion: Any) -> TaskName | None:
    return "regression" if isinstance(criterion, DISTANCES) else None


def criterion_for(task: Task, given: Any, label_weight: Tensor | None = None) -> Any:
    """The user's criterion if it suits the task. For several labels, plain cross-entropy stands for the binary one."""
    bare = unwrapped(given)
    if isinstance(task, Classification):
        if isinstance(bare, nn.BCELoss | nn.BCEWithLogitsLoss):
            raise ValueError("Leave criterion at its default: with one output, cross-entropy is the binary loss.")
        return nn.CrossEntropyLoss() if given is None else given
    is_default = type(bare) is nn.CrossEntropyLoss and bare.weight is None and not bare.label_smoothing
    if isinstance(task, MultiLabel) and (given is None or is_default):
        return nn.BCEWithLogitsLoss(pos_weight=label_weight, reduction=getattr(bare, "reduction", "mean"))
    if isinstance(bare, nn.CrossEntropyLoss | nn.NLLLoss | nn.BCELoss):
        remedy = "nn.BCEWithLogitsLoss" if isinstance(task, MultiLabel) else "nn.MSELoss"
        raise ValueError(f"This {type(bare).__name__} does not suit a model that {task.in_words}. Use {remedy}.")
    return nn.MSELoss() if given is None else given
