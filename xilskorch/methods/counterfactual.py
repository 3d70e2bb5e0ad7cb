"""Methods that run a row again with its masked part refilled."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from ..probe import Probe
from ..refill import Refill, check_refill
from .base import Method


@dataclass(frozen=True)
class CE(Method):
    """Counterexamples: the label still holds when the masked part is refilled.

    −log p_y on a copy that is drawn afresh in each step (Teso and Kersting 2019).

    Parameters
    ----------
    refill
        "swap" for another row's contents, "noise" for the paper's uniform noise, or a callable
        `(x, masks) -> x`.
    """

    refill: Refill = "swap"

    def __post_init__(self) -> None:
        check_refill(self.refill)

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        return F.cross_entropy(probe.refilled(self.refill), probe.target, probe.class_weight, reduction="none")
