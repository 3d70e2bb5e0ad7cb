"""How maps, masks and a layer's grid line up with the input."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .traits import Traits

_AVERAGE: dict[int, Callable[..., Tensor]] = {
    1: F.adaptive_avg_pool1d,
    2: F.adaptive_avg_pool2d,
    3: F.adaptive_avg_pool3d,
}


@dataclass(frozen=True)
class Layout:
    """The geometry of one row of the differentiable input: X itself, or the embeddings of its tokens."""

    shape: tuple[int, ...]
    traits: Traits

    @property
    def is_tokens(self) -> bool:
        return self.traits.embedding is not None

    @property
    def is_image(self) -> bool:
        """Whether rows have a height, a width and channels."""
        return self.traits.modality.kind == "image" and self.traits.modality.channel_axis is not None

    @property
    def channel_axis(self) -> int:
        return -1 if self.is_tokens else self.traits.modality.channel_axis or 1

    @property
    def positions(self) -> tuple[int, ...]:
        """The shape of a row's map."""
        if not (self.is_image or self.is_tokens):
            return self.shape
        return self.shape[1:] if self.channel_axis == 1 else self.shape[:-1]

    def from_map(self, maps: Tensor) -> Tensor:
        """Values `(N, *positions)`, made to broadcast against the input."""
        return maps.unsqueeze(self.channel_axis) if self.is_image or self.is_tokens else maps

    @property
    def rows_per_pass(self) -> int:
        """How many rows to explain at once: fewer as they grow, so that memory does not."""
        rows = min(max(2**19 // math.prod(self.shape), 4), 256)
        sizes = self.traits.transformer
        if sizes is None:
            return rows
        tokens = self.shape[0] if self.is_tokens else sizes.n_tokens
        values = sizes.n_blocks * tokens * (16 * sizes.width + 3 * sizes.n_heads * tokens)
        return min(rows, max(2**25 // values, 1))

    def weights(self, masks: Tensor) -> Tensor:
        """Masks of X, made to broadcast against the input."""
        return masks.unsqueeze(-1) if self.is_tokens else masks

    def to_map(self, attribution: Tensor) -> Tensor:
        """What users see: images and embeddings are summed over their channels."""
        if attribution.ndim == len(self.shape) + 1 and (self.is_image or self.is_tokens):
            return attribution.sum(self.channel_axis)
        return attribution if self.is_image or self.is_tokens else attribution.expand(-1, *self.shape)

    def marks(self, masks: Tensor) -> Tensor:
        """Masks of X in the shape of a map. A pixel is marked if any of its channels is."""
        if self.is_image:
            return masks.amax(self.channel_axis)
        return masks if self.is_tokens else masks.expand(-1, *self.shape)

    def to_grid(self, weights: Tensor, cells: Tensor) -> Tensor:
        """Weights on the input, averaged down to the size of a layer's map `(N, 1, ...)`."""
        grid = self._grid(cells)
        weights = weights.expand(-1, *self.shape)
        if self._has_channels(cells):
            weights = weights.movedim(self.channel_axis, 1)
        planes = weights.reshape(len(weights), -1, *grid).amax(1, keepdim=True)
        return _AVERAGE[len(grid)](planes, cells.shape[2:])

    def from_grid(self, cells: Tensor) -> Tensor:
        """A layer's map `(N, 1, ...)`, enlarged by nearest neighbour to broadcast against the input."""
        grid = self._grid(cells)
        plane = cells
        for axis, size in reversed(list(enumerate(grid, start=2))):  # several times faster than all axes at once
            sources = torch.arange(cells.shape[axis], device=cells.device, dtype=torch.float32)
            plane = plane.index_select(axis, F.interpolate(sources[None, None], size)[0, 0].long())
        if self._has_channels(cells):
            return plane.movedim(1, self.channel_axis)
        return plane.expand(-1, math.prod(self.shape) // math.prod(grid), *grid).reshape(-1, *self.shape)

    def _has_channels(self, cells: Tensor) -> bool:
        return len(self.shape) == cells.ndim - 1

    def _grid(self, cells: Tensor) -> tuple[int, ...]:
        """The input's positions, along as many axes as the map has."""
        axes, convolved = cells.ndim - 2, self.traits.convolved_shape
        if axes and self._has_channels(cells):
            return self.shape[1:] if self.channel_axis == 1 else self.shape[:-1]
        if axes and len(convolved) == axes + 1 and math.prod(convolved) == math.prod(self.shape):
            return convolved[1:]  # the module reshapes its rows before it convolves them
        if len(self.shape) == axes:
            return self.shape
        raise ValueError(
            f"A layer with positions {tuple(cells.shape[2:])} cannot be laid over rows of shape {self.shape}. "
            "Choose a layer that keeps the input's axes, or use a method that needs no layer, such as rrr."
        )
