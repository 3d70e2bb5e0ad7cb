"""Explainers that read one gradient."""

from dataclasses import dataclass

from torch import Tensor

from ..probe import Layout, Probe
from .base import Explainer


@dataclass(frozen=True)
class InputGradient(Explainer):
    """The gradient of the summed log-probabilities in the input. It does not depend on a class.

    ∂(Σ_k log p_k)/∂x, the paper's "IG" (Ross et al. 2017).
    """

    def __call__(self, probe: Probe, target: Tensor | None = None) -> Tensor:
        return probe.gradient(probe.log_probability_sum)

    def to_map(self, attribution: Tensor, layout: Layout) -> Tensor:
        # Before a LayerNorm, a gradient sums to zero over the embedding, so tokens get its norm.
        return attribution.norm(dim=-1) if layout.is_tokens else layout.to_map(attribution)
