"""λ = "auto" for terms whose size depends on the input's scale, the mask and the state of training."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._utils.devices import to_device, widened
from .._utils.modules import total_norm
from .processes import Processes
from .step import Step

PULL = 0.5
_MEMORY = 0.7
_VANISHED, _VANISHED_IF_TRAINED = 1e-8, 1e-4  # shares of a term's peak
_MOST_PULL = 4 * PULL
_SURPRISE = 4  # a measurement that is this many times off is repeated in the next step
_SKILL_MEMORY, _LEAST_SKILL, _SKILL_POWER = 0.5, 0.01, 4


class Calibration:
    """Keeps one term's gradient at the share `PULL` of the prediction loss's, so that it does not overpower it.

    Both gradients are measured in the first steps and then ever more rarely. In between, λ moves against the
    term's value: a term's gradient follows its value so closely that their ratio hardly changes. Where it
    does change, as for a term that saturates, they are measured again at once.

    From scratch, every term grows as the module learns. On a `trained` module, a growing term means that a
    shortcut is being learned, so there λ does not give way until the share is `_MOST_PULL`.
    """

    def __init__(self, trained: bool = False) -> None:
        self.trained = trained
        self.lam = self.peak = torch.zeros((), dtype=torch.float64)  # as tensors, they need no wait for a GPU
        self.steps = 0
        self.budget: float | None = None  # the value that λ · term is held at
        self.was_surprised = False

    @property
    def is_due(self) -> bool:
        interval = 10 if self.steps < 100 else 40
        return self.budget is None or self.was_surprised or self.steps < 3 or self.steps % interval == 0

    def measure(self, value: float, own_gradient: float, reference_gradient: float) -> None:
        if not (value and own_gradient):
            return
        measured, expected = PULL * reference_gradient * abs(value) / own_gradient, self.budget
        if not expected:
            self.budget = measured
            return
        pulled_too_hard = 0 < measured < expected / _SURPRISE
        self.was_surprised = pulled_too_hard or measured > expected * _SURPRISE
        # Otherwise a geometric mean, which one wild step cannot drag far.
        self.budget = measured if pulled_too_hard else expected**_MEMORY * measured ** (1 - _MEMORY)

    def step(self, value: Tensor) -> None:
        self.steps += 1
        size = widened(value.detach().abs()).nan_to_num(0, posinf=0)  # loss scaling skips a step that overflows
        self.peak = size.maximum(to_device(self.peak, size.device))
        if self.budget is not None:
            # λ stops growing once the term has all but vanished.
            vanished = (_VANISHED_IF_TRAINED if self.trained else _VANISHED) * self.peak
            lam, before = size.new_full((), self.budget) / (size + vanished + 1e-20), to_device(self.lam, size.device)
            lam = before.clamp(lam, lam * _MOST_PULL / PULL) if self.trained else lam
            self.lam = lam.where(size > 0, before)

    def state(self) -> Tensor:
        budget = math.nan if self.budget is None else self.budget
        return torch.tensor(
            [float(self.lam), float(self.peak), self.steps, budget, self.was_surprised], dtype=torch.float64
        )

    def restore(self, state: Tensor) -> None:
        self.lam, self.peak, steps, budget, was_surprised = state.clone()
        self.was_surprised = bool(was_surprised)
        self.steps, self.budget = int(steps), None if budget.isnan() else float(budget)


class Restraint:
    """Holds calibrated terms back while the module cannot do its task.

    A module that ignores its input satisfies every penalty on an explanation. So λ is multiplied by a power of the
    module's skill, which is 1 − its recent loss over that of a constant guess.
    """

    def __init__(self, tally: Tensor | None = None) -> None:
        """`tally` is the task's, of all training rows. Without it, the targets are counted as they come."""
        self.is_counting = tally is None
        self.tally = torch.zeros(0, dtype=torch.float64) if tally is None else tally
        self.recent: Tensor | None = None  # the loss, as a share of a constant guess's

    def observe(self, step: Step, processes: Processes) -> None:
        task, logits, target = step.network.task, step.logits.detach().float(), step.batch.known_target
        weights = step.sampler.weighed(step.batch).weights
        weights = widened(logits.new_ones(len(logits)) if weights is None else weights)
        totals = torch.stack([(task.usual_loss(logits, target) * weights).sum(), weights.sum()])
        summed = processes.sum(torch.cat([totals, task.tally(target, weights, logits.shape[1])]))
        (total_loss, total_weight), tally = summed[:2], summed[2:]

        self.tally = to_device(self.tally, logits.device)
        if self.is_counting:
            self.tally = self.tally + tally if len(self.tally) else tally
        guessing = task.guessing_loss(self.tally).clamp_min(1e-30)
        share = (total_loss / total_weight / guessing).float().nan_to_num(1).clamp_max(2)
        self.recent = share if self.recent is None else share.lerp(self.recent.to(share), _SKILL_MEMORY)

    def state(self) -> Tensor:
        recent = math.nan if self.recent is None else float(self.recent)
        return torch.cat([torch.tensor([recent], dtype=torch.float64), self.tally.cpu().double()])

    def restore(self, state: Tensor) -> None:
        self.recent, self.tally = None if state[0].isnan() else state[0].float(), state[1:].clone()

    @property
    def factor(self) -> Tensor | float:
        return 1.0 if self.recent is None else (1 - self.recent).clamp_min(_LEAST_SKILL) ** _SKILL_POWER


def gradient_norm(value: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    gradients = torch.autograd.grad(value, parameters, retain_graph=True, allow_unused=True)
    return widened(total_norm([widened(gradient) for gradient in gradients if gradient is not None]).to(value.device))
