"""Random numbers and baselines that do not depend on a row's batch or padding."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._utils.devices import to_device
from ..probe import Probe, row_axes


def generators(probe: Probe, seed: int, count: int) -> Iterator[np.random.Generator]:
    """One for each sample. Outside training each has its own seed, so more positions only add to its numbers."""
    return (probe.refiller.rng if probe.in_training else np.random.default_rng([seed, n]) for n in range(count))


def draw(probe: Probe, sample: Any, shape: tuple[int, ...]) -> Tensor:
    """Numbers from a generator's method for each row in training, and one set that all rows share otherwise."""
    numbers = torch.from_numpy(sample((len(probe.batch) if probe.in_training else 1, *shape)))
    return to_device(numbers, probe.inputs.device, probe.inputs.dtype)


def baselines(probe: Probe, background: Any) -> list[Tensor]:
    """Each row of `background` as inputs for the whole batch. For None: random training rows, or else zero."""
    if background is not None:
        return [row.expand_as(probe.inputs) for row in probe.inputs_of(probe.read(background))]
    if probe.in_training:
        return [probe.inputs_of(probe.refiller.draw(probe.refiller.everyone, len(probe.batch)))]
    return [torch.zeros_like(probe.inputs)]


def extremes(probe: Probe) -> tuple[Tensor, Tensor]:
    """The smallest and the largest value of each row, as constants."""
    x, axes = probe.held(probe.inputs), row_axes(probe.inputs)
    low, high = (x if probe.present is None else x.masked_fill(~probe.present, end) for end in (torch.inf, -torch.inf))
    return low.amin(axes, keepdim=True), high.amax(axes, keepdim=True)
