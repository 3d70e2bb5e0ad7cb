"""A probe's attention blocks in one layout, and the way from their tokens back to the input."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .probe import Probe


class Transformer:
    """A probe's attention. Its lists have one entry per block, from the input upwards.

    Parameters
    ----------
    probe : Probe
    target : Tensor of shape (N,)
        The output to explain in each row.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import Explainer, Needs, explain, models
    >>> class FirstBlock(Explainer):
    ...     needs = Needs(attention=True)
    ...     def __call__(self, probe, target):
    ...         blocks = Transformer(probe, target)
    ...         return blocks.to_input(blocks.read(blocks.maps[0].mean(1)))
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), FirstBlock()).shape
    (2, 20, 20)
    """

    def __init__(self, probe: Probe, target: Tensor) -> None:
        self.probe, self.target, self.blocks = probe, target, probe.blocks.found
        sizes = probe.network.traits.transformer
        if sizes is None or not self.blocks:
            raise ValueError("No attention was recorded. That takes a transformer, and Needs(attention=True).")
        self.sizes, self.n_tokens = sizes, self.blocks[0].weights.shape[-1]

    def by_head(self, values: Tensor) -> Tensor:
        """Attention weights, their gradient or values, as `(N, heads, T, ...)`."""
        return values.reshape(len(self.target), -1, *values.shape[-2:]).to(self.probe.logits.dtype)

    def by_row(self, stream: Tensor) -> Tensor:
        """The residual stream or its gradient, as `(N, T, D)`. Applied again, it turns that back."""
        return stream.transpose(0, 1) if self.sizes.sequence_first else stream

    @property
    def maps(self) -> list[Tensor]:
        """A, `(N, heads, T, T)`."""
        return [self.by_head(block.weights) for block in self.blocks]

    @property
    def inputs(self) -> list[Tensor]:
        return [self.by_row(block.input) for block in self.blocks if block.input is not None]

    def gradient(self, of: Tensor, *, create_graph: bool | None = None) -> Tensor:
        """The logit's gradient in a recorded tensor. The others that may be asked for share its pass."""
        probe = self.probe
        blocks = self.blocks if probe.needs.attention_gradients else self.blocks[-1:]
        ends = probe.blocks.stream, probe.blocks.final_norm and probe.blocks.final_norm.output
        others = [*(tensor for block in blocks for tensor in (block.weights, block.input)), *ends]
        also = [tensor for tensor in others if tensor is not None]
        return probe.gradients(probe.logit(self.target), [of], create_graph=create_graph, also=also)[0]

    def map_gradients(self, *, create_graph: bool | None = None) -> list[Tensor]:
        """G, the logit's gradient in A."""
        return [self.by_head(self.gradient(block.weights, create_graph=create_graph)) for block in self.blocks]

    @property
    def present(self) -> Tensor:
        """`(N, T)`, False on padding."""
        given = self.probe.batch.present
        if given is not None and given.shape[1] == self.n_tokens:
            return given.flatten(1)
        return self.maps[0].sum((1, 2)) > 0

    @property
    def pairs(self) -> Tensor:
        """`(N, 1, T, T)`, False where the query or the key is padding."""
        return self.present[:, None, :, None] & self.present[:, None, None]

    @property
    def readout(self) -> Tensor:
        """`(N, T)`: equal weights on the tokens that the head reads, be that the first, the last or all."""

        def find() -> Tensor:
            slopes = self.by_head(self.gradient(self.blocks[-1].weights, create_graph=False))
            read = (slopes != 0).any(3).any(1) & self.present
            read = torch.where(read.any(1, keepdim=True), read, self.present).to(slopes.dtype)
            return read / read.sum(1, keepdim=True).clamp_min(1)

        return self.probe.once(("readout", id(self.target)), find, self.target)

    def read(self, matrix: Tensor, row: Tensor | None = None) -> Tensor:
        """Row times matrix for `(N, T, T)`. By default the row is the readout."""
        return ((self.readout if row is None else row)[:, None].to(matrix.dtype) @ matrix)[:, 0]

    def chain(self, matrices: Sequence[Tensor], residual: float = 0.0, row: Tensor | None = None) -> Tensor:
        """A row, by default the readout, times (residual · I + M^L) ⋯ (residual · I + M^1)."""
        row = self.readout if row is None else row
        for matrix in reversed(matrices):
            row = residual * row + self.read(matrix, row)
        return row

    @property
    def grid(self) -> tuple[int, ...]:
        layout = self.probe.layout
        along_time = self.sizes.grid == () or (self.probe.batch.present is not None and len(layout.shape) == 2)
        return layout.shape[:1] if along_time else self.sizes.grid or ()

    @property
    def placed(self) -> slice:
        """The tokens that stand for positions of X. The others come first, unless the head reads the last one only."""
        extra = self.n_tokens - math.prod(self.grid)
        appended = extra and bool((self.readout[:, -1] == 1).all())
        return slice(0, -extra) if appended else slice(extra, None)

    def on_grid(self, values: Tensor) -> Tensor:
        """`(N, T, D)` as `(N, D, *grid)`."""
        return values[:, self.placed].mT.unflatten(2, self.grid)

    def to_input(self, scores: Tensor) -> Tensor:
        """One score per token, made to broadcast against the input."""
        return self.probe.layout.from_grid(self.on_grid(scores[..., None]))

    def projected_values(self, number: int, rows: slice = slice(None)) -> Tensor:
        """W_O^h v_j^h, `(N, heads, T, D)`."""
        block = self.blocks[number]
        values = self.by_head(block.values)[rows]  # type: ignore[arg-type]
        if block.projection is not None:
            return values @ block.projection.T.unflatten(0, (values.shape[1], -1))
        slots = F.one_hot(torch.arange(values.shape[1], device=values.device)).to(values)
        return (values[..., None, :] * slots[:, None, :, None]).flatten(3)  # the heads are only put side by side
