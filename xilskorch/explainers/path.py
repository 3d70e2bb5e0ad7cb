"""Explainers that average gradients over several points."""

from dataclasses import dataclass

import numpy as np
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
        step, size = probe.inputs - self.baseline, len(target)
        rule = torch.as_tensor(np.stack(leggauss(self.n_steps), axis=1)).to(step).view(-1, 2, *[1] * step.ndim)
        # A few rows share a pass between several nodes, unless each node must get the same dropout.
        per_pass = 1 if probe.network.eager.training else max(probe.layout.rows_per_pass // size, 1)
        total = torch.zeros_like(step)
        for nodes, weights in (part.unbind(1) for part in rule.split(per_pass)):
            rows = torch.arange(size, device=step.device).repeat(len(nodes))
            point = probe.at((self.baseline + (nodes + 1) / 2 * step).flatten(0, 1), rows)
            gradients = point.gradient(point.logit(target[rows])).unflatten(0, (-1, size))
            total = total + (weights / 2 * gradients).sum(0)
        return step * total
