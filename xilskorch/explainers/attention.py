"""Explainers on attention weights A and their gradients G.

Ā is the mean over heads. Each reads its matrix at the tokens that the classifier reads, written [cls].
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow
from torch import Tensor

from .._utils.devices import to_device
from ..probe import Needs, Probe, Transformer, in_passes
from .base import Explainer
from .requirements import ATTENTION, PROBABILITIES, STREAM, Requirement

_FLOW_UNIT = 2**29  # scipy's flows are 32-bit integers


class _OnAttention(Explainer):
    requires: ClassVar[tuple[Requirement, ...]] = (ATTENTION,)
    needs = Needs(attention=True, attention_gradients=True)
    family = "attention"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        transformer = Transformer(probe, target)
        return transformer.to_input(self.scores(transformer))

    @abstractmethod
    def scores(self, transformer: Transformer) -> Tensor:
        """One score per token, `(N, T)`, with class tokens."""


def check_block(number: int, transformer: Transformer, option: str) -> None:
    if not 0 < abs(number) <= len(transformer.blocks):
        raise ValueError(f"{option}={number}, but the model's blocks count from 1 to {len(transformer.blocks)}.")


@dataclass(frozen=True)
class RawAttention(_OnAttention):
    """Where one block attends. It does not depend on a class.

    Ā[cls] of the last block. `block` counts from 1, or back from −1, and `heads` is "mean", "max" or "min".

    Parameters
    ----------
    block : int, default=-1
        The block, counted from 1, or back from −1.
    heads : {"mean", "max", "min"}, default="mean"
        How the heads are combined.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), RawAttention(block=1)).shape
    (2, 20, 20)
    """

    block: int = -1
    heads: Literal["mean", "max", "min"] = "mean"

    needs = Needs(attention=True)
    cost, paper = "1 forward", "Bahdanau et al. 2015"

    def scores(self, transformer: Transformer) -> Tensor:
        check_block(self.block, transformer, "block")
        reduce = {"mean": Tensor.mean, "max": Tensor.amax, "min": Tensor.amin}[self.heads]
        return transformer.read(reduce(transformer.maps[self.block - (self.block > 0)], 1))  # type: ignore[operator]


@dataclass(frozen=True)
class AttentionRollout(_OnAttention):
    """Attention, followed down through all blocks. It does not depend on a class.

    (Ã^L ⋯ Ã^1)[cls] with Ã = (Ā + I)/2.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), AttentionRollout()).shape
    (2, 20, 20)
    """

    needs = Needs(attention=True)
    cost, paper = "1 forward", "Abnar and Zuidema 2020"

    def scores(self, transformer: Transformer) -> Tensor:
        return transformer.chain([weights.mean(1) / 2 for weights in transformer.maps], residual=0.5)


@dataclass(frozen=True)
class AttentionFlow(_OnAttention):
    """The maximum flow to each token, with attention as the capacities. It does not depend on a class.

    From [cls] down through the layers of Ã = (Ā + I)/2, scaled to sum to 1.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), AttentionFlow()).shape
    (2, 20, 20)
    """

    trainable = False
    needs = Needs(attention=True)
    cost, paper = "1 forward, 1 flow problem per token", "Abnar and Zuidema 2020"

    def scores(self, transformer: Transformer) -> Tensor:
        return F.normalize(self.flows(transformer), p=1)

    def flows(self, transformer: Transformer) -> Tensor:
        means = torch.stack([weights.detach().mean(1) for weights in reversed(transformer.maps)], 1)
        capacities = (means + torch.eye(transformer.n_tokens).to(means)) / 2
        flows = torch.zeros_like(transformer.readout)
        for flow, layers, readout, kept in zip(
            flows, capacities, transformer.readout, transformer.present, strict=True
        ):
            edges = [(readout @ layers[0])[None, kept], *layers[1:, kept][:, :, kept]]
            size = int(kept.sum())
            # The source is node 0, and each layer's edges lead to the nodes right after its own.
            whole_numbers = [sparse.coo_array((e.cpu().double().numpy() * _FLOW_UNIT).round()) for e in edges]
            blocks = sparse.block_diag(whole_numbers, "coo", np.int32)
            graph = sparse.csr_array((blocks.data, (blocks.row, blocks.col + 1)), shape=(blocks.shape[1] + 1,) * 2)
            values = [maximum_flow(graph, 0, sink).flow_value for sink in range(graph.shape[0])[-size:]]
            flow[kept] = to_device(torch.tensor(values, dtype=torch.float64) / _FLOW_UNIT, flow.device, flow.dtype)
        return flows


@dataclass(frozen=True)
class TMME(_OnAttention):
    """Rollout of the attention that raises the logit, also known as generic attention.

    ((I + Â^L) ⋯ (I + Â^1) − I)[cls] with Â = E_h[(G ⊙ A)⁺]. The last I would drown a text's words. With
    `hold_gradients` a loss treats G as a constant, which is cheaper but leaves G free to grow.

    Parameters
    ----------
    hold_gradients : bool, default=False
        Whether a loss treats G as a constant, which is cheaper but leaves G free to grow.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), TMME()).shape
    (2, 20, 20)
    """

    hold_gradients: bool = False

    paper = "Chefer et al. 2021b"

    def scores(self, transformer: Transformer) -> Tensor:
        return transformer.chain(self.gated(transformer), residual=1) - transformer.readout

    def gated(self, transformer: Transformer) -> list[Tensor]:
        slopes = transformer.map_gradients(create_graph=False if self.hold_gradients else None)
        return [(slope * weights).relu().mean(1) for slope, weights in zip(slopes, transformer.maps, strict=True)]


class GradSAS(TMME):
    """The attention that raises the logit, summed over blocks.

    Σ_l Â^l[cls], with Â as in `tmme`.

    Parameters
    ----------
    hold_gradients : bool, default=False
        Whether a loss treats G as a constant, which is cheaper but leaves G free to grow.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), GradSAS()).shape
    (2, 20, 20)
    """

    paper, from_survey = "The survey", True

    def scores(self, transformer: Transformer) -> Tensor:
        return transformer.read(torch.stack(self.gated(transformer)).sum(0))


@dataclass(frozen=True)
class AttentionGradCAM(_OnAttention):
    """Grad-CAM with the last block's heads as channels.

    (E_h[mean(G_h) A_h])⁺[cls].

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), AttentionGradCAM()).shape
    (2, 20, 20)
    """

    needs = Needs(attention=True)
    paper = "Chefer et al. 2021a"

    def scores(self, transformer: Transformer) -> Tensor:
        slopes = transformer.by_head(transformer.gradient(transformer.blocks[-1].weights))
        pairs = transformer.pairs
        weights = (slopes * pairs).sum((2, 3), keepdim=True) / pairs.sum((2, 3), keepdim=True)
        return transformer.read((weights * transformer.maps[-1]).mean(1).relu())


@dataclass(frozen=True)
class CAT(_OnAttention):
    """Each block's input times its gradient, summed over blocks.

    Σ_l h_j · ∂z_c/∂h_j for token j, where h is block l's input.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), CAT()).shape
    (2, 20, 20)
    """

    requires = (ATTENTION, STREAM)
    paper = "Qiang et al. 2022"

    def scores(self, transformer: Transformer) -> Tensor:
        return self.terms(transformer).sum(0)

    def terms(self, transformer: Transformer) -> Tensor:
        streams = [block.input for block in transformer.blocks if block.input is not None]
        return torch.stack([transformer.by_row(stream * transformer.gradient(stream)).sum(2) for stream in streams])


class AttCAT(CAT):
    """`cat`, with each token weighted by the attention that it receives.

    Σ_l a_j (h_j · ∂z_c/∂h_j), with a_j the mean of A over heads and queries.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), AttCAT()).shape
    (2, 20, 20)
    """

    name = "attcat"

    def scores(self, transformer: Transformer) -> Tensor:
        queries = F.normalize(transformer.present.to(transformer.maps[0]), p=1)
        received = torch.stack([transformer.read(weights.mean(1), queries) for weights in transformer.maps])
        return (received * self.terms(transformer)).sum(0)


@dataclass(frozen=True)
class AGrad(_OnAttention):
    """How much the last block's attention to each token lowers the loss.

    E_h[A ⊙ ∂ log p_c/∂A][cls].

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), AGrad()).shape
    (2, 20, 20)
    """

    name = "agrad"
    requires = (ATTENTION, PROBABILITIES)
    needs = Needs(attention=True)
    paper, from_survey = "Liu et al. 2021", True

    def scores(self, transformer: Transformer) -> Tensor:
        probe, weights = transformer.probe, transformer.blocks[-1].weights
        slopes = probe.gradient(probe.log_probability(transformer.target), weights)
        return transformer.read(transformer.by_head(weights * slopes).mean(1))


@dataclass(frozen=True)
class TAM(_OnAttention):
    """Attention followed down from the last block, times its gradient along a path.

    (Ā^L (I + Ā^{L−1}) ⋯ (I + Ā^start))[cls] ⊙ W[cls], with the constant W = E_h[(mean_α G^L(αx))⁺].

    Parameters
    ----------
    start : int, default=1
        The lowest block that counts, from 1.
    n_steps : int, default=20
        The number of points on the path.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), TAM(n_steps=5)).shape
    (2, 20, 20)
    """

    start: PositiveInt = 1
    n_steps: PositiveInt = 20

    needs = Needs(attention=True)
    many_passes = True
    cost, paper = "`n_steps` forward, and backward through the last block", "Yuan et al. 2021"

    def scores(self, transformer: Transformer) -> Tensor:
        check_block(self.start, transformer, "start")
        return self.states(transformer) * transformer.read(self.feedback(transformer))

    def states(self, transformer: Transformer) -> Tensor:
        *lower, last = (weights.mean(1) for weights in transformer.maps[self.start - 1 :])
        return transformer.chain(lower, residual=1, row=transformer.read(last))

    def feedback(self, transformer: Transformer) -> Tensor:
        """W, which the three explainers that use it compute once."""
        probe, target = transformer.probe, transformer.target

        def integrate() -> Tensor:
            total, x = torch.zeros_like(transformer.maps[-1]), probe.inputs.detach()
            for inputs, rows in in_passes(probe, (share * x for share in np.linspace(1, 0, self.n_steps).tolist())):
                point = probe.at(inputs, rows, Needs(attention=True))
                slopes = point.gradient(point.logit(target[rows]), point.blocks.found[-1].weights, create_graph=False)
                total += slopes.reshape(-1, *total.shape).sum(0)
            return (total / self.n_steps).relu().mean(1)

        return probe.once(("feedback", id(target), self.n_steps), integrate, target)


class BTHead(TAM):
    """Rollout with the heads weighted by their gradient, times the gradient along a path.

    ((I + Σ_h u_h A_h^L) ⋯)[cls] ⊙ W[cls], with u_h ∝ mean abs(A_hᵀ G_h), G a constant and W as in `tam`.

    Parameters
    ----------
    start : int, default=1
        The lowest block that counts, from 1.
    n_steps : int, default=20
        The number of points on the path.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), BTHead(n_steps=5)).shape
    (2, 20, 20)
    """

    name = "bt_head"
    needs = Needs(attention=True, attention_gradients=True)
    paper = "Chen et al. 2023"

    def states(self, transformer: Transformer) -> Tensor:
        mixed = []
        for weights, slopes in zip(transformer.maps, transformer.map_gradients(create_graph=False), strict=True):
            sizes = (weights.mT @ (slopes * transformer.pairs)).abs().sum((2, 3), keepdim=True) + 1e-30
            mixed.append((sizes / sizes.sum(1, keepdim=True) * weights).sum(1))
        return transformer.chain(mixed[self.start - 1 :], residual=1)


class BTToken(TAM):
    """Rollout with the tokens weighted by the size of what they pass on, times the gradient along a path.

    ((I + Ā^L diag(m^L)) ⋯)[cls] ⊙ W[cls], with m_j = ‖W_O v_j‖ / ‖h_j‖ and W as in `tam`.

    Parameters
    ----------
    start : int, default=1
        The lowest block that counts, from 1.
    n_steps : int, default=20
        The number of points on the path.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), BTToken(n_steps=5)).shape
    (2, 20, 20)
    """

    name = "bt_token"
    requires = (ATTENTION, STREAM)
    paper = "Chen et al. 2023"

    def states(self, transformer: Transformer) -> Tensor:
        mixed = []
        for number, (weights, stream) in enumerate(zip(transformer.maps, transformer.inputs, strict=True)):
            gain = transformer.projected_values(number).sum(1).norm(dim=2) / stream.norm(dim=2).clamp_min(1e-12)
            mixed.append(weights.mean(1) * gain[:, None])
        return transformer.chain(mixed[self.start - 1 :], residual=1)
