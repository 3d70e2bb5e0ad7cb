"""λ = "auto" for terms whose size depends on the input's scale, the mask and the state of training."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._utils.devices import to_device
from ..data.rows import Rows
from .learning_rate import guessing_loss

PULL = 0.5
_MEMORY = 0.7
_VANISHED, _VANISHED_IF_TRAINED = 1e-8, 1e-4  # shares of a term's peak
_MOST_PULL = 4 * PULL
_SKILL_MEMORY, _LEAST_SKILL, _SKILL_POWER = 0.5, 0.01, 4


class Calibration:
    """Keeps one term's gradient at the share `PULL` of the prediction loss's, so that it does not overpower it.

    Both gradients are measured in the first steps and then ever more rarely. In between, λ moves against the
    term's value: a term's gradient follows its value so closely that their ratio hardly changes.

    From scratch, every term grows as the module learns. On a `trained` module, a growing term means that a
    shortcut is being learned, so there λ does not give way until the share is `_MOST_PULL`.
    """

    def __init__(self, trained: bool) -> None:
        self.trained = trained
        self.lam = self.peak = torch.zeros((), dtype=torch.float64)  # as tensors, they need no wait for a GPU
        self.steps = 0
        self.budget: float | None = None  # the value that λ · term is held at

    @property
    def is_due(self) -> bool:
        return self.budget is None or self.steps < 3 or self.steps % (10 if self.steps < 100 else 40) == 0

    def measure(self, value: float, own_gradient: float, reference_gradient: float) -> None:
        if value and own_gradient:
            budget = PULL * reference_gradient * abs(value) / own_gradient
            # A geometric mean, which one wild step cannot drag far.
            self.budget = budget if not self.budget else self.budget**_MEMORY * budget ** (1 - _MEMORY)

    def step(self, value: Tensor) -> None:
        self.steps += 1
        size = value.detach().abs().double()
        self.peak = size.maximum(self.peak.to(size))
        if self.budget is not None:
            # λ stops growing once the term has all but vanished.
            vanished = (_VANISHED_IF_TRAINED if self.trained else _VANISHED) * self.peak
            lam, before = size.new_full((), self.budget) / (size + vanished + 1e-20), self.lam.to(size)
            lam = before.clamp(lam, lam * _MOST_PULL / PULL) if self.trained else lam
            self.lam = lam.where(size > 0, before)


class Restraint:
    """Holds calibrated terms back while the module cannot do its task.

    A module that ignores its input satisfies every penalty on an explanation. So λ is multiplied by a power of the
    module's skill, which is 1 − its recent cross-entropy over that of a constant guess.
    """

    def __init__(self, rows: Rows, class_weight: Tensor | None) -> None:
        self.class_weight, self.guessing = class_weight, max(guessing_loss(rows, class_weight), 1e-6)
        self.recent: Tensor | None = None  # the cross-entropy, as a share of `guessing`

    def observe(self, logits: Tensor, target: Tensor) -> None:
        weight = None if self.class_weight is None else to_device(self.class_weight, logits.device).float()
        loss = F.cross_entropy(logits.detach().float(), target, weight).nan_to_num(self.guessing)
        share = (loss / self.guessing).clamp_max(2)
        self.recent = share if self.recent is None else share.lerp(self.recent, _SKILL_MEMORY)

    @property
    def factor(self) -> Tensor | float:
        return 1.0 if self.recent is None else (1 - self.recent).clamp_min(_LEAST_SKILL) ** _SKILL_POWER


def gradient_norm(value: Tensor, parameters: Sequence[Tensor]) -> float:
    gradients = torch.autograd.grad(value, parameters, retain_graph=True, allow_unused=True)
    return float(nn.utils.get_total_norm([gradient.double() for gradient in gradients if gradient is not None]))
