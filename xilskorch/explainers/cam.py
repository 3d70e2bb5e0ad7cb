"""Class activation maps: a layer's channels V_k, weighted and laid over the input."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice, repeat
from typing import ClassVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ..probe import Features, Needs, Operation, Probe, at_class, divide, in_passes, logits_over, normalise
from ..probe.replay import batch_norm_affine, batch_statistics
from .base import Explainer
from .requirements import LAYER, POOLED, PROBABILITIES, Requirement, final_pooling


@dataclass(frozen=True, eq=False)
class _OnLayer(Explainer):
    """`layer` names the layer whose output is V. By default V is the last that still has positions."""

    layer: str | None = None

    requires: ClassVar[tuple[Requirement, ...]] = (LAYER,)
    family = "activation"

    @property
    def needs(self) -> Needs:
        return Needs(layers=(self.layer,))

    def unmet(self, probe: Probe) -> Sequence[Requirement]:
        return [unmet for unmet in super().unmet(probe) if unmet is not LAYER or self.layer is None]

    def features(self, probe: Probe, target: Tensor) -> Features:
        features = Features(probe, target, self.layer)
        if not features.has_positions:
            raise ValueError(
                f"The layer {self.layer!r} has no positions to draw a map on, or holds them in windows. Choose a "
                "convolution or a whole block."
            )
        return features


class _WeightedChannels(_OnLayer):
    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        features = self.features(probe, target)
        return features.to_input(features.weighted(self.weights(features)).relu())

    @abstractmethod
    def weights(self, features: Features) -> Tensor:
        """a_k, for each row and channel."""


@dataclass(frozen=True)
class CAM(Explainer):
    """The channels before the final pooling, weighted as the linear head weights them.

    Σ_k W_ck V_k, whose mean plus the bias is z_c.

    Examples
    --------
    >>> import torch
    >>> from torch import nn
    >>> from xilskorch import explain
    >>> model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))
    >>> explain(model, torch.rand(2, 1, 20, 20), CAM()).shape
    (2, 20, 20)
    """

    requires = (POOLED,)
    needs = Needs(attention=True, operations=True)
    family, paper = "activation", "Zhou et al. 2016"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        pooling = cast(Operation, final_pooling(probe))
        features = Features(probe, target, raw=pooling.input, channel_axis=_kept_axis(pooling))
        return features.to_input(features.weighted(features.total(features.gradient())))


class GradCAM(_WeightedChannels):
    """A layer's channels, weighted by their mean gradient.

    (Σ_k a_k V_k)⁺, with the constant a_k the mean of ∂z_c/∂V_k over positions.

    Parameters
    ----------
    layer : str or None, default=None
        A name from `named_modules()`. By default the last that has positions.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), GradCAM(layer="conv1")).shape
    (2, 20, 20)
    """

    paper = "Selvaraju et al. 2017"

    def weights(self, features: Features) -> Tensor:
        return features.mean(features.gradient(create_graph=False))


class GradCAMPlusPlus(_WeightedChannels):
    """Grad-CAM with each position's positive gradient weighted by a second-order term.

    a_k = Σ β g⁺, with g = ∂z_c/∂V_k and β = g² / (2g² + g³ Σ V_k).

    Parameters
    ----------
    layer : str or None, default=None
        A name from `named_modules()`. By default the last that has positions.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), GradCAMPlusPlus()).shape
    (2, 20, 20)
    """

    name = "grad_cam_plus_plus"
    paper = "Chattopadhay et al. 2018"

    def weights(self, features: Features) -> Tensor:
        slopes = features.gradient().relu()
        return features.total(divide(slopes, 2 + slopes * features.total(features.values)))


class EigenCAM(_OnLayer):
    """The first principal component of a layer's positions. It does not depend on a class.

    The centred V, projected on its first right singular vector. Its largest value in size is made positive.

    Parameters
    ----------
    layer : str or None, default=None
        A name from `named_modules()`. By default the last that has positions.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), EigenCAM()).shape
    (2, 20, 20)
    """

    trainable = False
    cost, paper = "1 forward, 1 SVD", "Muhammad and Yeasin 2020"

    def matrix(self, features: Features) -> Tensor:
        return features.values

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        features = self.features(probe, target)
        values = self.matrix(features).detach()
        centred = (values - features.mean(values)) * (1 if features.present is None else features.present)
        _, sizes, directions = torch.linalg.svd(centred.flatten(2), full_matrices=False)
        cells = sizes[:, :1] * directions[:, 0]
        signs = cells.gather(1, cells.abs().argmax(1, keepdim=True)).sign()
        return features.to_input((signs * cells).view_as(values[:, :1]))


class EigenGradCAM(EigenCAM):
    """The first principal component of a layer's output times its gradient.

    `eigen_cam` of V ⊙ ∂z_c/∂V.

    Parameters
    ----------
    layer : str or None, default=None
        A name from `named_modules()`. By default the last that has positions.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), EigenGradCAM()).shape
    (2, 20, 20)
    """

    cost, paper = "1 forward, 1 backward, 1 SVD", "Gildenblat 2021"

    def matrix(self, features: Features) -> Tensor:
        return features.values * features.gradient()


class ScoreCAM(_WeightedChannels):
    """A layer's channels, weighted by what the model makes of the part that each one marks.

    (Σ_k a_k V_k)⁺, with the constant a_k = p_c(x ⊙ norm(V_k)).

    Parameters
    ----------
    layer : str or None, default=None
        A name from `named_modules()`. By default the last that has positions.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), ScoreCAM()).shape
    (2, 20, 20)
    """

    requires = (LAYER, PROBABILITIES)
    many_passes = True
    cost, paper = "1 forward per channel", "Wang et al. 2020"

    def weights(self, features: Features) -> Tensor:
        probe, channels = features.probe, features.values.detach().split(1, dim=1)
        copies = (probe.inputs.detach() * features.to_input(features.normalise(channel)) for channel in channels)
        scores = [probe.probability(logits.detach(), features.target) for logits in logits_over(probe, copies)]
        return probe.held(torch.stack(scores, 1))


class AblationCAM(_WeightedChannels):
    """A layer's channels, weighted by how much the logit drops without each.

    (Σ_k a_k V_k)⁺, with a_k = (z_c − z_c with V_k = 0) / z_c.

    Parameters
    ----------
    layer : str or None, default=None
        A name from `named_modules()`. By default the last that has positions.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), AblationCAM()).shape
    (2, 20, 20)
    """

    many_passes = True
    cost, paper = "1 forward per channel", "Desai and Ramaswamy 2020"

    def weights(self, features: Features) -> Tensor:
        probe, size = features.probe, len(features.target)
        n_channels, numbers, ablated = features.values.shape[1], count(), []
        shape = [-1, *[1] * (features.raw.ndim - 1)]
        shape[features.channel_axis] = n_channels
        for inputs, rows in in_passes(probe, repeat(probe.inputs, n_channels)):
            dropped = torch.tensor([*islice(numbers, len(rows) // size)]).repeat_interleave(size)
            kept = (dropped[:, None] != torch.arange(n_channels)).view(shape).to(features.raw)
            with torch.set_grad_enabled(probe.create_graph):
                logits = probe.logits_at(inputs, rows, [features.changed(kept.mul)])
            ablated.append(at_class(logits, features.target[rows]))
        whole = probe.logit(features.target)[:, None]
        return divide(whole - torch.cat(ablated).view(n_channels, size).T, whole)


@dataclass(frozen=True)
class FullGrad(Explainer):
    """The input's part of the logit, and that of every bias with a place.

    Σ ψ(x ⊙ ∂z_c/∂x) + Σ ψ(b ⊙ ∂z_c/∂V) over channels and layers, where ψ is abs, norm and enlarging.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), FullGrad()).shape
    (2, 20, 20)
    """

    needs = Needs(attention=True, operations=True)
    family, paper = "activation", "Srinivas and Fleuret 2019"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        own, *others = self.terms(probe, target)
        total = probe.layout.from_map(probe.layout.to_map(normalise(own.abs(), probe.present)))
        for term, (bias, _) in zip(others, self._biases(probe), strict=True):
            if term.ndim <= 2:
                continue
            features = Features(probe, target, raw=term, channel_axis=_channel_axis(bias))
            if features.is_over_input:
                total = total + features.to_input(features.normalise(features.values.abs()).sum(1, keepdim=True))
        return total

    def terms(self, probe: Probe, target: Tensor) -> list[Tensor]:
        """The input's term, then each bias's. In a ReLU network they sum to z_c."""
        pairs = [(probe.inputs, probe.inputs), *self._biases(probe)]
        slopes = probe.gradients(probe.logit(target), [output for _, output in pairs])
        return [factor * slope for (factor, _), slope in zip(pairs, slopes, strict=True)]

    def _biases(self, probe: Probe) -> list[tuple[Tensor, Tensor]]:
        """Each bias, with the output that it is part of."""
        biases = [(_bias(step), step.output) for step in probe.tape.leading_to(probe.logits)]
        return [(bias, output) for bias, output in biases if bias is not None]


def _kept_axis(pooling: Operation) -> int:
    """The axis of the channels in what a final pooling takes."""
    before, after = pooling.input.detach(), pooling.output.detach().flatten(1)
    if after.shape[1] != before.shape[1]:
        return -1
    if after.shape[1] != before.shape[-1]:
        return 1
    likeness = [F.cosine_similarity(before.movedim(axis, 1).flatten(2).sum(2), after).sum() for axis in (1, -1)]
    return 1 if likeness[0] >= likeness[1] else -1


def _channel_axis(bias: Tensor) -> int:
    """A bias for channels that come first ends in axes of length one, which stand for the positions."""
    return 1 if bias.ndim > 1 and bias.shape[-1] == 1 else -1


def _bias(step: Operation) -> Tensor | None:
    """What an operation adds, in a shape that broadcasts against its output."""
    if step.name == "batch_norm":
        mean, variance = batch_statistics(step.input) if step.kwargs["training"] else step.args[1:3]
        gain, bias, eps = (step.kwargs[key] for key in ("weight", "bias", "eps"))
        return batch_norm_affine(mean, variance, gain, bias, eps, step.input.ndim)[1]
    if step.kind == "layer" and len(step.constants) == 2:
        weight, bias = step.constants
        return bias.view(-1, *[1] * (weight.ndim - 2))
    if step.kind == "affine" and step.name == "add" and step.constants:
        return step.constants[0]
    return step.kwargs.get("bias") if step.name == "layer_norm" else None
