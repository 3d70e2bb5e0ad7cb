"""Explainers that average gradients over several points."""

from dataclasses import dataclass

import torch
from numpy.polynomial.legendre import leggauss
from torch import Tensor

from ..probe import Probe
from .base import Explainer


@dataclass(frozen=True)
class IntegratedGradients(Explainer):
    """The gradient of a class's logit, integrated on the line from a baseline to the input.

    (x − x′) ⊙ ∫₀¹ ∇z_c(x′ + α(x − x′)) dα, which sums to z_c(x) − z_c(x′) (Sundararajan et al. 2017).

    Parameters
    ----------
    n_steps
        The number of Gauss-Legendre nodes.
    baseline
        The value of every feature of x′.
    """

    n_steps: int = 50
    baseline: float = 0.0

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        step = probe.inputs - self.baseline
        total = torch.zeros_like(step)
        for node, weight in zip(*leggauss(self.n_steps), strict=True):
            point = probe.at(self.baseline + float(node + 1) / 2 * step)
            total = total + float(weight) / 2 * point.gradient(point.logit(target))
        return step * total
