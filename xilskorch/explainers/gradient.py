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


@dataclass(frozen=True)
class Saliency(Explainer):
    """The size of a class's gradient in the input.

    abs(∂z_c/∂x), or with `signed` the gradient itself (Simonyan et al. 2014).
    """

    signed: bool = False

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        gradient = probe.gradient(probe.logit(target))
        return gradient if self.signed else gradient.abs()


@dataclass(frozen=True)
class InputXGradient(Explainer):
    """The input times a class's gradient.

    x ⊙ ∂z_c/∂x (Shrikumar et al. 2016).
    """

    name = "input_x_gradient"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        return probe.inputs * probe.gradient(probe.logit(target))
