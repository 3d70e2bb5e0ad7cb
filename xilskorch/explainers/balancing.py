"""Rules that add negative relevance, by taking a surplus evenly from a layer's active units."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..probe import Operation, divide, normalise, row_axes
from .rules import ZPlus, same_signs, spread


def _total(values: Tensor) -> Tensor:
    return values.sum(row_axes(values), keepdim=True)


def _balanced(relevance: Tensor, step: Operation, signal: Tensor) -> Tensor:
    """`relevance`, shifted on the active units until it has the total of `signal`."""
    active = step.input != 0
    surplus = _total(relevance) - signal.flatten(1).sum(1).view_as(_total(relevance))
    return relevance - active * divide(surplus, _total(active).to(relevance))


@dataclass
class Relative(ZPlus):
    """RAP. `top` is the depth of the last layer, whose signal must pick one class."""

    top: int = 0

    def layer(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        x, weight = step.input, step.constants[0]
        if step.depth == self.top:
            return spread(step, signal * step([x], [weight, None]), (x.abs(), weight.abs()))
        both = spread(step, signal, *same_signs(x, weight)) + spread(step, signal, *same_signs(x, -weight))
        return _balanced(both, step, signal)


@dataclass
class Factorised(ZPlus):
    """AGF. `slopes` holds the true gradient at each layer's input."""

    top: int = 0
    slopes: dict[Operation, Tensor] = field(default_factory=dict)

    def layer(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        x, size, slopes = step.input, step.constants[0].abs(), self.slopes[step]
        if step.depth == self.top:
            return x * pulled
        main, residual = (spread(step, signal, (inputs, size)) for inputs in (x.abs(), torch.ones_like(x)))
        if x.ndim > 2:
            foreground = main.sum(1, keepdim=True) > 0
            strength = normalise((x * slopes).mean(1, keepdim=True).relu())
            residual = residual + _factor(slopes, foreground) + (_factor(x, foreground) + strength) * main.sigmoid()
        return _balanced(main + residual * (x != 0), step, signal)


def _factor(values: Tensor, foreground: Tensor) -> Tensor:
    """At each position, how much more of the foreground's mean than of the background's a ridge fit uses."""
    flat = values.flatten(2)
    squashed = divide(flat, flat.abs().amax((1, 2), keepdim=True)).sigmoid()
    members = torch.cat([foreground, ~foreground], 1).flatten(2).to(values)
    means = divide(members @ squashed.mT, members.sum(2, keepdim=True))
    weights = torch.linalg.solve(means @ means.mT + torch.eye(2).to(values), means @ squashed).relu()
    return (weights[:, 0] - weights[:, 1]).relu().view_as(foreground)
