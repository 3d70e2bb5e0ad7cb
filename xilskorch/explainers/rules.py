"""Rules for backward passes. Each method is named after the kind of operation that it acts in."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.func import vjp

from ..probe import Operation, Probe, Rules, divide, row_axes

_STABILISER = 1e-9


class Guided(Rules):
    def activation(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        return pulled.relu() if step.name == "relu" else pulled


def _groups(step: Operation) -> tuple[Callable[[Tensor], Tensor], Tensor | float]:
    """For a norm: a function that gives each unit the mean of its group, and the gain."""
    x, extent, gain = step.input, step.args[1], step.kwargs["weight"]
    shape = (*x.shape[: -len(extent)], -1) if step.name == "layer_norm" else (len(x), extent, -1)
    if gain is not None and step.name == "group_norm":
        gain = gain.view(-1, *[1] * (x.ndim - 2))

    def mean(values: Tensor) -> Tensor:
        grouped = values.reshape(shape)
        return grouped.mean(-1, keepdim=True).expand_as(grouped).reshape(x.shape)

    return mean, 1.0 if gain is None else gain


@dataclass
class Epsilon(Rules):
    """LRP-ε. The signal is relevance divided by the activation, so linear operations need no rule.

    Attention weights, a norm's deviation and an activation's ratio f(x)/x are constants (CP-LRP).
    """

    epsilon: float = _STABILISER

    def entering(self, step: Operation, signal: Tensor) -> Tensor:
        return signal - signal * (self.epsilon / (step.output.abs() + self.epsilon)) if step.kind == "layer" else signal

    def activation(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        return pulled if step.name == "relu" else signal * divide(step.output, step.input)

    def norm(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        mean, gain = _groups(step)
        variance = mean((step.input - mean(step.input)).square())
        return (signal * gain - mean(signal * gain)) * (variance + step.kwargs["eps"]).rsqrt()

    def softmax(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        return pulled * (step.name == "log_softmax")

    def product(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        return pulled if step.mixes else pulled / 2


@dataclass
class Rescale(Rules):
    """DeepLIFT: slopes are replaced by quotients of the differences from the same operation at a baseline."""

    references: dict[Operation, Operation]

    def activation(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        other = self.references[step]
        return _quotient(signal * (step.output - other.output), step.input - other.input, pulled)

    def maximum(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        """A rise is owed to the input's winner, and a fall to the baseline's."""
        other = self.references[step]
        change = step.output - other.output
        owed = step.pull(signal * change.relu()) - other.pull(signal * (-change).relu())
        return _quotient(owed, step.input - other.input, pulled)

    def product(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        """Each factor is multiplied by the mean of the other's two values."""
        return (pulled + self.references[step].pull(signal, index)) / 2

    def softmax(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        """The Jacobian of a softmax, with each probability replaced by the logarithmic mean of its two values."""
        axis = step.kwargs.get("dim", step.args[-1])
        ours, theirs = (
            operation.input.log_softmax(axis).clamp_min(-1e4) for operation in (step, self.references[step])
        )
        gap = (ours - theirs).abs().clamp_min(1e-6)
        means = torch.maximum(ours, theirs).exp() * -(-gap).expm1() / gap
        signal = signal * means if step.name == "softmax" else signal
        return signal - divide(means * signal.sum(axis, keepdim=True), means.sum(axis, keepdim=True))

    def norm(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        """The rules for products and activations, applied to (x − mean) · (variance + eps)^(−1/2)."""
        mean, gain = _groups(step)
        centred = [operation.input - mean(operation.input) for operation in (step, self.references[step])]
        first, second = ((mean(part.square()) + step.kwargs["eps"]).sqrt() for part in centred)
        signal, both = signal * gain, centred[0] + centred[1]
        direct = signal * (1 / first + 1 / second) / 2
        total = direct - both * mean(signal * both) / (2 * first * second * (first + second))
        return total - mean(total)


def _quotient(numerator: Tensor, change: Tensor, slope: Tensor) -> Tensor:
    """`slope` stands in where the change is lost in rounding."""
    still = change.abs() < torch.finfo(change.dtype).eps ** 0.75
    return torch.where(still, slope, numerator / change.masked_fill(still, 1))


def stable(values: Tensor) -> Tensor:
    return values + torch.where(values < 0, -_STABILISER, _STABILISER)


def spread(step: Operation, relevance: Tensor, *pairs: tuple[Tensor, Tensor]) -> Tensor:
    """A layer's relevance, shared among its inputs as the contributions x·w, which are summed over the pairs."""
    outputs, pulls = zip(*(vjp(lambda x, w=w: step([x], [w, None]), x) for x, w in pairs), strict=True)
    ratio = divide(relevance, sum(outputs[1:], outputs[0]))
    return sum(x * pull(ratio)[0] for (x, _), pull in zip(pairs, pulls, strict=True))  # type: ignore[return-value]


def same_signs(x: Tensor, weight: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The pairs whose contributions are positive."""
    pairs = [(x.relu(), weight.relu())]
    if (x < 0).any():
        pairs.append((x.clamp_max(0), weight.clamp_max(0)))
    return pairs


@dataclass
class ZPlus(Rules):
    """LRP-z⁺. The signal is relevance, which a layer shares among its positive contributions.

    It passes unchanged through activations, norms and softmax. Each factor of a product gets half, and the terms
    of a sum get shares by their size. If `bounded`, the first layer follows the rule for values in each row's range.
    """

    bounded: bool = False

    def entering(self, step: Operation, signal: Tensor) -> Tensor:
        return signal / stable(step.output) if step.kind in ("average", "product") else signal

    def affine(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        return signal

    activation = norm = softmax = affine

    def average(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        return step.input * pulled

    def product(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        return step.inputs[index] * pulled / 2

    def sum(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        sizes = [term.abs() for term in step.inputs]
        return signal * divide(sizes[index], sizes[0] + sizes[1])

    def layer(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        x, weight = step.input, step.constants[0]
        if not self.bounded or step.depth:
            return spread(step, signal, *same_signs(x, weight))
        low, high = (end(x, row_axes(x), keepdim=True) for end in (torch.amin, torch.amax))
        return spread(step, signal, (x - low, weight.relu()), (x - high, weight.clamp_max(0)))


class Chefer(ZPlus):
    """z⁺ whose residual sums split by the terms' values. Each row's two totals are then scaled to keep their sum."""

    def __init__(self, probe: Probe) -> None:
        transformer = probe.network.traits.transformer
        self.sequence_first = transformer is not None and transformer.sequence_first

    def sum(self, step: Operation, index: int, signal: Tensor, pulled: Tensor) -> Tensor:
        axes = (0, 2) if self.sequence_first and signal.ndim == 3 else row_axes(signal)
        shares = [term * signal / stable(step.inputs[0] + step.inputs[1]) for term in step.inputs]
        totals = [share.sum(axes, keepdim=True) for share in shares]
        wanted = signal.sum(axes, keepdim=True) * totals[index].sign()
        return shares[index] * divide(wanted, totals[0].abs() + totals[1].abs())
