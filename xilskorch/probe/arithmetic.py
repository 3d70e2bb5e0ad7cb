"""Arithmetic on each row of a batch by itself."""

import torch
from torch import Tensor


def row_axes(values: Tensor) -> tuple[int, ...]:
    return tuple(range(1, values.ndim))


def normalise(maps: Tensor, present: Tensor | None = None) -> Tensor:
    """Min-max scaling of each row, over the positions that are present. The others get 0."""
    axes = row_axes(maps)
    if present is not None:
        maps = torch.where(present, maps, maps.masked_fill(~present, torch.inf).amin(axes, keepdim=True).nan_to_num())
    low = maps.amin(axes, keepdim=True)
    return (maps - low) / (maps.amax(axes, keepdim=True) - low + 1e-6)


def row_mean(values: Tensor, present: Tensor | None = None) -> Tensor:
    """The mean of each row, over the positions that are present."""
    if present is None:
        return values.flatten(1).mean(1)
    values, present = torch.broadcast_tensors(values, present)
    return (values * present).flatten(1).sum(1) / present.flatten(1).sum(1).clamp_min(1)


def divide(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The quotient, or 0 where the denominator is 0."""
    zero = denominator == 0
    return (numerator / denominator.masked_fill(zero, 1)).masked_fill(zero, 0)
