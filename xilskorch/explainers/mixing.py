"""Explainers that split each attention step's output into the parts that come from each token."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..probe import Needs, Probe, Transformer
from ..probe.blocks import Norm
from .attention import _OnAttention
from .gradient import foil_of
from .requirements import ATTENTION, ONE_CLASS, PRE_NORM, STREAM

_VALUES_AT_ONCE = 2**22


def _deviation(norm: Norm) -> Tensor:
    return (norm.input.var(-1, correction=0, keepdim=True) + norm.eps).sqrt()


def _centred(values: Tensor) -> Tensor:
    return values - values.mean(-1, keepdim=True)


def parts(transformer: Transformer, number: int, rows: slice = slice(None)) -> tuple[Tensor, Tensor]:
    """T_ij as `(N, T, T, D)`, and the output o_i that they add up to but for biases, as `(N, T, 1, D)`."""
    block, values = transformer.blocks[number], transformer.projected_values(number, rows)
    shares = torch.einsum("nhij,nhjd->nijd", transformer.maps[number][rows], values)
    shares = shares.diagonal_scatter(shares.diagonal(0, 1, 2) + transformer.inputs[number][rows].mT, 0, 1, 2)
    norm = block.norm
    if norm is None:
        return shares, transformer.by_row(block.sum)[rows, :, None]  # type: ignore[arg-type]
    scale = transformer.by_row((1 if norm.gain is None else norm.gain) / _deviation(norm))[rows, :, None]
    return _centred(shares) * scale, transformer.by_row(norm.output)[rows, :, None]


def contributions(transformer: Transformer, number: int) -> Tensor:
    """C_ij ∝ (‖o_i‖₁ − ‖o_i − T_ij‖₁)⁺, with rows that sum to 1."""

    def compute() -> Tensor:
        size, found = max(_VALUES_AT_ONCE // (transformer.n_tokens**2 * transformer.sizes.width), 1), []
        for start in range(0, len(transformer.target), size):
            shares, whole = parts(transformer, number, slice(start, start + size))
            found.append((whole.abs().sum(3) - (whole - shares).abs().sum(3)).relu())
        near = torch.cat(found) * transformer.pairs[:, 0]
        alone = torch.diag_embed(near.sum(2) == 0)  # if no part is near the output, a token stands for itself
        return F.normalize(near + alone, p=1, dim=2)

    with torch.set_grad_enabled(transformer.probe.create_graph):
        return transformer.probe.once(("contributions", number), compute)


@dataclass(frozen=True)
class ALTI(_OnAttention):
    """Rollout of how much each token's part makes up of an attention step's output. It does not depend on a class.

    (C^L ⋯ C^1)[cls] with C_ij ∝ (‖o_i‖₁ − ‖o_i − T_ij‖₁)⁺, where T_ij is token j's part of the output o_i.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), ALTI()).shape
    (2, 20, 20)
    """

    requires = (ATTENTION, STREAM)
    needs = Needs(attention=True)
    family, cost, paper = "mixing", "1 forward, and T²·D values per block", "Ferrando et al. 2022"

    def scores(self, transformer: Transformer) -> Tensor:
        return transformer.chain([contributions(transformer, number) for number in range(len(transformer.blocks))])


class ALTILogit(ALTI):
    """What each token adds to the logit in each block, followed down to the input by `alti`.

    Σ_l Δ^l C^{l−1} ⋯ C^1, with Δ_j = W_c · LN′(Σ_h A_{h,cls,j} W_O^h v_j^h) and LN′ the final norm made linear.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), ALTILogit()).shape
    (2, 20, 20)
    """

    name = "alti_logit"
    requires = (ATTENTION, STREAM, PRE_NORM)  # type: ignore[assignment]
    paper = "Ferrando et al. 2023"

    def scores(self, transformer: Transformer) -> Tensor:
        direction, total = self.direction(transformer), None
        for number in reversed(range(len(transformer.blocks))):
            effects = direction[:, None] @ transformer.projected_values(number).mT
            own = (transformer.maps[number] * effects).sum((1, 2))
            total = own if total is None else own + transformer.read(contributions(transformer, number), total)
        return total  # type: ignore[return-value]

    def direction(self, transformer: Transformer) -> Tensor:
        """The logit as a linear function of the final residual stream, `(N, T, D)`."""
        probe = transformer.probe
        stream: Tensor = probe.blocks.stream  # type: ignore[assignment]
        norm = probe.blocks.final_norm
        if norm is None:
            return transformer.by_row(transformer.gradient(stream))
        slopes = _centred(transformer.gradient(norm.output) * (1 if norm.gain is None else norm.gain)) / _deviation(
            norm
        )
        return transformer.by_row(torch.autograd.grad(norm.input, stream, slopes, True, probe.create_graph)[0])


@dataclass(frozen=True)
class ContrastiveALTILogit(ALTILogit):
    """What each token adds to a class's logit rather than to a foil's.

    `alti_logit` for c minus that for c′. The foil c′ is a label, by default the runner-up.

    Parameters
    ----------
    foil : label or None, default=None
        The class c′ to contrast with. By default it is each row's runner-up.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), ContrastiveALTILogit()).shape
    (2, 20, 20)
    """

    foil: Any = None

    name = "contrastive_alti_logit"
    requires = (ATTENTION, STREAM, PRE_NORM, ONE_CLASS)  # type: ignore[assignment]

    def direction(self, transformer: Transformer) -> Tensor:
        probe: Probe = transformer.probe
        other = Transformer(probe, foil_of(probe, transformer.target, self.foil))
        return super().direction(transformer) - super().direction(other)
