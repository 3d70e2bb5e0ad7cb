"""Explainers whose backward pass follows other rules than the chain rule."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ..probe import Needs, Probe, Transformer, at_class, divide, row_axes
from .attention import AGrad, _OnAttention
from .balancing import Factorised, Relative
from .base import Explainer
from .gradient import _Slope
from .requirements import ATTENTION, CONVOLUTION, LOGITS, ONE_CLASS, PROBABILITIES, RELU, RULES, STREAM, Requirement
from .rules import Chefer, Epsilon, Guided, Rescale, ZPlus
from .sampling import baselines


def one_hot(probe: Probe, target: Tensor) -> Tensor:
    return F.one_hot(target, probe.logits.shape[1]).to(probe.logits)


class _ByRules(Explainer):
    requires: ClassVar[tuple[Requirement, ...]] = (RULES,)
    needs = Needs(operations=True)
    family = "relevance"


@dataclass(frozen=True)
class GuidedBackprop(_ByRules, _Slope):
    """The gradient, with negative values dropped at every ReLU.

    Without a ReLU, as in most transformers, it is the gradient.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), GuidedBackprop()).shape
    (2, 20, 20)
    """

    requires = ()
    paper = "Springenberg et al. 2015"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        return probe.propagate(Guided(), one_hot(probe, target))[0]


@dataclass(frozen=True)
class DeepLift(_ByRules):
    """The input's difference from a baseline, times slopes that are measured between the two.

    It sums to z_c(x) − z_c(x′), also through attention and layer norm. Every feature of x′ is `baseline`.

    Parameters
    ----------
    baseline : float, default=0.0
        The value of every feature of x′.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), DeepLift()).shape
    (2, 20, 20)
    """

    baseline: float = 0.0

    name = "deeplift"
    cost, paper = "2 forward, 1 backward", "Shrikumar et al. 2017"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        return _deeplift(probe, target, torch.full_like(probe.inputs, self.baseline))


@dataclass(frozen=True, eq=False)
class DeepShap(_ByRules):
    """`deeplift`, averaged over baselines.

    `background` is as in `gradient_shap`.

    Parameters
    ----------
    background : rows like X, or None, default=None
        The baselines. By default zero, and in training random training rows.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), DeepShap()).shape
    (2, 20, 20)
    """

    background: Any = None

    many_passes = True
    cost, paper = "1 forward and 1 backward per baseline", "Lundberg and Lee 2017"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        starts = baselines(probe, self.background)
        return sum(_deeplift(probe, target, start) for start in starts) / len(starts)  # type: ignore[return-value]


def _deeplift(probe: Probe, target: Tensor, baseline: Tensor) -> Tensor:
    ours, theirs = probe.tape.operations, probe.at(baseline, needs=Needs(operations=True)).tape.operations
    ours, theirs = ([step for step in steps if hasattr(Rescale, step.kind)] for steps in (ours, theirs))
    if [step.name for step in ours] != [step.name for step in theirs]:
        raise ValueError("deeplift needs a module that runs the same operations on the baseline as on the input.")
    (multipliers,) = probe.propagate(Rescale(dict(zip(ours, theirs, strict=True))), one_hot(probe, target))
    return (probe.inputs - baseline) * multipliers


@dataclass(frozen=True)
class LRP(_ByRules):
    """The logit, handed down layer by layer in proportion to each unit's contribution.

    R_i = Σ_j z_ij R_j / (Σ_k z_kj + ε). `rule` is "epsilon", which holds attention constant, "z_plus" for positive
    contributions only, or "chefer", which is z⁺ with rescaled residual sums.

    Parameters
    ----------
    rule : {"epsilon", "z_plus", "chefer"}, default="epsilon"
        The rule for each layer.
    epsilon : float, default=1e-09
        What keeps the denominators from zero.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), LRP(rule="z_plus")).shape
    (2, 20, 20)
    """

    rule: Literal["epsilon", "z_plus", "chefer"] = "epsilon"
    epsilon: float = 1e-9

    paper = "Bach et al. 2015"

    def unmet(self, probe: Probe) -> list[Requirement]:
        return [*super().unmet(probe), *[LOGITS] * (self.rule != "epsilon" and not LOGITS.holds(probe))]

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        if self.rule == "epsilon":
            return probe.inputs * probe.propagate(Epsilon(self.epsilon), one_hot(probe, target))[0]
        rules = ZPlus() if self.rule == "z_plus" else Chefer(probe)
        return probe.propagate(rules, one_hot(probe, target) * probe.logits)[0]


@dataclass(frozen=True)
class CLRP(_ByRules):
    """What is relevant to a class and not to the others.

    (R/ΣR − R′/ΣR′)⁺ by the z⁺ rule, where R starts from class c and R′ from abs(z_k) on the others.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), CLRP()).shape
    (2, 20, 20)
    """

    requires = (RULES, LOGITS, ONE_CLASS)
    cost, paper = "1 forward, 2 backward", "Gu et al. 2018"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        return self.contrast(probe, target).relu()

    def contrast(self, probe: Probe, target: Tensor) -> Tensor:
        is_target = one_hot(probe, target)
        first, second = (
            probe.propagate(ZPlus(), seed)[0] for seed in (is_target, (1 - is_target) * probe.logits.abs())
        )
        axes = row_axes(first)
        return divide(first, first.sum(axes, keepdim=True)) - divide(second, second.sum(axes, keepdim=True))


@dataclass(frozen=True)
class SGLRP(_ByRules):
    """Relevance that starts from the gradient of the softmax, and so sums to 0.

    The z⁺ rule from p_c(δ_ck − p_k) on logit k. For images, the first layer takes the rule for bounded values.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), SGLRP()).shape
    (2, 20, 20)
    """

    requires = (RULES, LOGITS, ONE_CLASS)
    paper = "Iwana et al. 2019"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        probabilities = probe.logits.softmax(1)
        others = probabilities * (1 - one_hot(probe, target))  # 1 − p_c would round to 0 for a confident model
        seed = at_class(probabilities, target)[:, None] * (
            one_hot(probe, target) * others.sum(1, keepdim=True) - others
        )
        return probe.propagate(ZPlus(bounded=probe.layout.is_image), seed)[0]


def _last_layer(probe: Probe) -> int:
    return max(step.depth for step in probe.tape.operations if step.kind == "layer")


@dataclass(frozen=True)
class RAP(_ByRules):
    """Relevance by the size of contributions, with the less important units made negative.

    Each layer spreads relevance over its positive and over its negative contributions, and takes the surplus
    evenly from its active units.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), RAP()).shape
    (2, 20, 20)
    """

    trainable = False
    requires = (RULES, LOGITS, RELU)
    paper = "Nam et al. 2020"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        return probe.propagate(Relative(top=_last_layer(probe)), one_hot(probe, target))[0]


@dataclass(frozen=True)
class AGF(_ByRules):
    """Relevance by absolute contributions, corrected in each layer by a split into foreground and background.

    C + r − mean(r), where the residual r comes from ridge fits to the layer's activations and gradients.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), AGF()).shape
    (2, 20, 20)
    """

    trainable = False
    requires = (RULES, LOGITS, RELU, CONVOLUTION, ONE_CLASS)
    cost, paper = "1 forward, 2 backward", "Gur et al. 2021"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        logit = probe.logit(target)[:, None]
        gaps = probe.logits - logit
        softened = logit * (-divide(gaps, gaps.abs().amax(1, keepdim=True)).square() / 2).exp()
        layers = [step for step in probe.tape.leading_to(probe.logits) if step.kind == "layer"]
        score = at_class(softened.softmax(1), target)
        seed, *slopes = probe.gradients(score, [probe.logits, *(step.input for step in layers)])
        return probe.propagate(Factorised(False, _last_layer(probe), dict(zip(layers, slopes, strict=True))), seed)[0]


class _OnRelevantAttention(_OnAttention):
    requires: ClassVar[tuple[Requirement, ...]] = (ATTENTION, RULES, LOGITS)
    needs = Needs(attention=True, attention_gradients=True, operations=True)
    family, cost = "relevance", "1 forward, 2 backward"

    def relevances(self, transformer: Transformer) -> list[Tensor]:
        """R_A of each block by Chefer's rules, from a seed of 1."""
        probe, target, maps = transformer.probe, transformer.target, [block.weights for block in transformer.blocks]

        def propagate() -> list[Tensor]:
            return [*map(transformer.by_head, probe.propagate(Chefer(probe), one_hot(probe, target), maps))]

        return probe.once(("relevances", id(target)), propagate, target)


@dataclass(frozen=True)
class PartialLRP(_OnRelevantAttention):
    """Relevance, stopped at the last block's attention.

    E_h[R_A⁺][cls], by Chefer's rules.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), PartialLRP()).shape
    (2, 20, 20)
    """

    paper = "Voita et al. 2019"

    def scores(self, transformer: Transformer) -> Tensor:
        return transformer.read(self.relevances(transformer)[-1].relu().mean(1))


@dataclass(frozen=True)
class LRPRollout(_OnRelevantAttention):
    """Rollout of attention's relevance times its gradient, also known as transformer attribution.

    ((I + Â^L) ⋯ (I + Â^1) − I)[cls] with Â = E_h[(G ⊙ R_A)⁺].

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), LRPRollout()).shape
    (2, 20, 20)
    """

    name = "lrp_rollout"
    paper = "Chefer et al. 2021a"

    def scores(self, transformer: Transformer) -> Tensor:
        pairs = zip(transformer.map_gradients(), self.relevances(transformer), strict=True)
        gated = [(slopes * relevance).relu().mean(1) for slopes, relevance in pairs]
        return transformer.chain(gated, residual=1) - transformer.readout


@dataclass(frozen=True)
class RePAGrad(_OnRelevantAttention):
    """`agrad`, handed down from the last block's tokens to the input's.

    Σ_i agrad_i R′_ij, where R′_ij is the ε rule's share of ‖h_i‖² that is owed to token j.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), RePAGrad()).shape
    (2, 20, 20)
    """

    name = "repagrad"
    requires = (ATTENTION, STREAM, RULES, PROBABILITIES)
    needs = Needs(attention=True, operations=True)
    paper, from_survey = "Liu et al. 2021", True

    def scores(self, transformer: Transformer) -> Tensor:
        first, last = (transformer.blocks[number].input for number in (0, -1))
        assert first is not None
        assert last is not None
        scores = transformer.by_row(AGrad().scores(transformer)[..., None])
        seed = scores * divide(last, last.square().sum(2, keepdim=True))
        return transformer.by_row(first * transformer.probe.propagate(Epsilon(), seed, [first], last)[0]).sum(2)
