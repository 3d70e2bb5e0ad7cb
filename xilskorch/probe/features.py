"""A layer's output as channels on a grid, be it a convolution's or a sequence of tokens."""

import math
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from torch import Tensor

from .arithmetic import normalise
from .axes import grid_of, layer_axes, layer_named
from .probe import Probe
from .taps import Change, after_last_convolution, after_layer, entrances
from .traits import LayerAxes
from .transformer import Transformer


class Features:
    """A layer's output as channels on a grid.

    Parameters
    ----------
    probe : Probe
    target : Tensor of shape (N,)
        The output to explain in each row.
    layer : str or None, default=None
        A layer that the probe's needs list.
    raw : Tensor, default=None
        Any recorded tensor, in place of a layer's output.
    channel_axis : int, default=1
        Where `raw` has its channels. Those of a layer are found from what the module computes.

    Attributes
    ----------
    values : Tensor of shape (N, channels, ...)

    Examples
    --------
    >>> import torch
    >>> from xilskorch import Explainer, Needs, explain, models
    >>> class MeanChannel(Explainer):
    ...     needs = Needs(layers=("conv1",))
    ...     def __call__(self, probe, target):
    ...         features = Features(probe, target, "conv1")
    ...         return features.to_input(features.values.mean(1, keepdim=True))
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), MeanChannel()).shape
    (2, 20, 20)
    """

    def __init__(
        self,
        probe: Probe,
        target: Tensor,
        layer: str | None = None,
        raw: Tensor | None = None,
        channel_axis: int = 1,
    ) -> None:
        self.probe, self.target = probe, target
        self.layer = layer_named(probe.network, probe.batch, layer) if raw is None else layer
        self.raw = probe.layer(layer) if raw is None else raw
        self.transformer: Transformer | None = None
        self.row_axis, self.channel_axis = 0, channel_axis % self.raw.ndim  # the latter once the rows are first
        self.has_rows = len(self.raw) == len(target)
        if self.layer is not None and self.raw.ndim > 2:
            axes = layer_axes(probe.network, probe.batch).get(self.layer, LayerAxes(0, 1))
            self.has_rows, self.row_axis = axes.rows is not None, axes.rows or 0
            self.channel_axis = axes.channels + (axes.channels < self.row_axis)
        sizes = probe.network.traits.transformer
        may_be_stream = self.raw.ndim == 3 and (self.layer is None or self.channel_axis == 2)
        if may_be_stream and sizes and sizes.grid is not None:
            transformer = Transformer(probe, target)
            if transformer.by_row(self.raw).shape[:2] == (len(target), transformer.n_tokens):
                self.transformer, self.has_rows = transformer, True
                self.row_axis, self.channel_axis = int(sizes.sequence_first), 2
        self.values = self.arrange(self.raw)

    @cached_property
    def present(self) -> Tensor | None:
        """`(N, 1, ...)`, False on padding."""
        present = self.probe.present
        if present is None or not self.has_positions:
            return None
        return self.probe.layout.to_grid(present.to(self.values.dtype), self.values) > 0

    @property
    def has_positions(self) -> bool:
        return self.raw.ndim > 2 and self.has_rows

    @property
    def is_over_input(self) -> bool:
        """Whether its positions are known to be the input's, on a grid of any size."""
        if self.transformer or not self.has_positions:
            return self.has_positions
        layout, traits = self.probe.layout, self.probe.network.traits
        if layout.is_tokens and self.channel_axis == 2:
            return self.raw.shape[:2] == self.probe.batch.x.shape
        return traits.transformer is None and self.values.ndim == len(traits.convolved_shape) + 1

    def arrange(self, raw: Tensor) -> Tensor:
        """A tensor that is laid out like the layer's output, in the layout of `values`."""
        if self.transformer:
            return self.transformer.on_grid(self.transformer.by_row(raw))
        values = raw.movedim(self.row_axis, 0).movedim(self.channel_axis, 1)
        traits, x = self.probe.network.traits, self.probe.batch.x
        if values.ndim != 3:
            return values
        if traits.modality.kind in ("image", "volume") and len(traits.convolved_shape) != 2:  # patches in one row
            grid = grid_of(values.shape[2], traits, x)
            return values if grid is None else values[:, :, -math.prod(grid) :].unflatten(2, grid)
        is_padded_inside = self.probe.layout.is_tokens and traits.last_convolution is None
        return values[:, :, : x.shape[1]] if is_padded_inside else values

    def gradient(self, *, create_graph: bool | None = None) -> Tensor:
        """The logit's gradient in `values`."""
        if not self.transformer:
            return self.arrange(self.probe.gradient(self.probe.logit(self.target), self.raw, create_graph=create_graph))
        raw_slopes = self.transformer.gradient(self.raw, create_graph=create_graph)
        slopes = self.arrange(raw_slopes)
        if self.layer is not None and raw_slopes.any() and not slopes.any():
            raise ValueError(
                f"No gradient reaches the patches of the layer {self.layer!r}, because the head reads a class token "
                "only. Choose a layer before the last attention, or leave layer unset."
            )
        return slopes

    def total(self, values: Tensor) -> Tensor:
        """The sum over positions, `(N, channels, 1, ...)`."""
        values = values if self.present is None else values * self.present
        return values.sum(tuple(range(2, values.ndim)), keepdim=True) if values.ndim > 2 else values

    @property
    def n_positions(self) -> Tensor | int:
        return self.values.shape[2:].numel() if self.present is None else self.total(self.present).clamp_min(1)

    def mean(self, values: Tensor) -> Tensor:
        return self.total(values) / self.n_positions

    def weighted(self, weights: Tensor) -> Tensor:
        """Σ_k a_k V_k, `(N, 1, ...)`, for one weight per row and channel."""
        return (weights.reshape(*weights.shape[:2], *[1] * (self.values.ndim - 2)) * self.values).sum(1, keepdim=True)

    def normalise(self, cells: Tensor) -> Tensor:
        return normalise(cells, self.present)

    def to_input(self, cells: Tensor) -> Tensor:
        return self.probe.layout.from_grid(cells)

    def changed(self, change: Change) -> AbstractContextManager[Any]:
        """A watcher for a further pass, in which the layer's output goes through `change` with its rows first."""

        def in_place(raw: Tensor) -> Tensor:
            return change(raw.movedim(self.row_axis, 0)).movedim(0, self.row_axis).clone()

        network = self.probe.network
        if self.layer is not None:
            return after_layer(network, self.layer, in_place)
        if network.traits.default_layer == "block":
            return before_block(self.probe, -1, in_place)
        return after_last_convolution(network, in_place)


def before_block(probe: Probe, number: int, change: Change) -> AbstractContextManager[Any]:
    found = probe.once(("entrances",), lambda: entrances(probe.network, probe.batch.take(probe.predicted[:1] * 0)))
    entrance = found[number]
    if entrance is None:
        raise ValueError(
            "A block's input can only be changed where it is the first argument of a module that holds the block. "
            "Name a layer with layer=, or use grad_cam, which only reads it."
        )
    return entrance.tapped(change)
