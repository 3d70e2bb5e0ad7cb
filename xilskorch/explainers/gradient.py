"""Explainers that read one gradient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.labels import encode
from ..probe import Layout, Probe, at_class
from .base import Explainer
from .requirements import ONE_CLASS


class _Slope(Explainer):
    """A signed gradient. Before a LayerNorm it sums to zero over the embedding, so tokens get its norm."""

    def to_map(self, attribution: Tensor, layout: Layout) -> Tensor:
        return attribution.norm(dim=-1) if layout.is_tokens else layout.to_map(attribution)


@dataclass(frozen=True)
class InputGradient(_Slope):
    """The gradient of the summed log-probabilities in the input. It does not depend on a class.

    ∂(Σ_k log p_k)/∂x, the paper's "IG". For several labels or for numbers it is ∂z_c/∂x, of one output c.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), InputGradient()).shape
    (2, 20, 20)
    """

    paper = "Ross et al. 2017"

    def __call__(self, probe: Probe, target: Tensor | None = None) -> Tensor:
        if probe.has_one_class:
            return probe.gradient(probe.log_probability_sum)
        return probe.gradient(probe.logit(probe.target if target is None else target))


@dataclass(frozen=True)
class Saliency(_Slope):
    """The size of a class's gradient in the input.

    abs(∂z_c/∂x), or with `signed` the gradient itself.

    Parameters
    ----------
    signed : bool, default=False
        Whether the gradient keeps its sign.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), Saliency(signed=True)).shape
    (2, 20, 20)
    """

    signed: bool = False

    paper = "Simonyan et al. 2014"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        gradient = probe.gradient(probe.logit(target))
        return gradient if self.signed else gradient.abs()

    def to_map(self, attribution: Tensor, layout: Layout) -> Tensor:
        return super().to_map(attribution, layout) if self.signed else layout.to_map(attribution)


@dataclass(frozen=True)
class InputXGradient(Explainer):
    """The input times a class's gradient.

    x ⊙ ∂z_c/∂x.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), InputXGradient()).shape
    (2, 20, 20)
    """

    name = "input_x_gradient"
    paper = "Shrikumar et al. 2016"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        return probe.inputs * probe.gradient(probe.logit(target))


def foil_of(probe: Probe, target: Tensor, foil: Any) -> Tensor:
    """The output of the label `foil`, or for None each row's most probable class besides its target."""

    def find() -> Tensor:
        if foil is None:
            return probe.logits.detach().scatter(1, target[:, None], -torch.inf).argmax(1)
        classes = np.arange(probe.logits.shape[1]) if probe.network.task.classes is None else probe.network.task.classes
        return torch.full_like(target, int(encode([foil], classes, "foil")[0]))

    return probe.once(("foil", id(target), foil), find, target)


@dataclass(frozen=True)
class _Contrastive(Explainer):
    foil: Any = None

    requires = (ONE_CLASS,)
    paper = "Yin and Neubig 2022"

    def gradient(self, probe: Probe, target: Tensor) -> Tensor:
        return probe.gradient(probe.logit(target) - at_class(probe.logits, foil_of(probe, target, self.foil)))


class ContrastiveGradientNorm(_Contrastive):
    """What tells a class from a foil, by the size of the gradient.

    The L1 norm of ∂(z_c − z_c′)/∂x per position. The foil c′ is a label, by default the runner-up.

    Parameters
    ----------
    foil : label or None, default=None
        The class c′ to contrast with. By default it is each row's runner-up.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), ContrastiveGradientNorm(foil=0)).shape
    (2, 20, 20)
    """

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        return self.gradient(probe, target).abs()


class ContrastiveInputXGradient(_Contrastive):
    """What speaks for a class rather than for a foil.

    x ⊙ ∂(z_c − z_c′)/∂x.

    Parameters
    ----------
    foil : label or None, default=None
        The class c′ to contrast with. By default it is each row's runner-up.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), ContrastiveInputXGradient(foil=0)).shape
    (2, 20, 20)
    """

    name = "contrastive_input_x_gradient"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        return probe.inputs * self.gradient(probe, target)
