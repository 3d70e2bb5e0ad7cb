"""Batch norm in training mode, with derivatives of every order in a few passes over the batch.

torch's own second derivative takes about sixty.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .derivatives import channel_sums, with_derivatives


def batch_norm(func: Any, input: Tensor, means: Any, variances: Any, **options: Any) -> Tensor:
    """In place of `F.batch_norm`."""
    running = means, variances
    if not options.get("training") or input[:, 0].numel() < 2:
        return func(input, *running, **options)
    dtype, eps = torch.promote_types(input.dtype, torch.float32), options["eps"]
    x = (input if input.ndim == 4 else input.reshape(*input.shape[:2], -1, 1)).to(dtype)
    gain, bias = x.new_ones(x.shape[1]) if options["weight"] is None else options["weight"], options["bias"]
    if gain.dtype != dtype:
        return func(input, *running, **options)
    with torch.no_grad():
        value, mean, inverse = torch.native_batch_norm(x, gain, bias, *running, True, options["momentum"], eps)
    return Normalisation(mean, inverse, eps).known(value, x, gain, bias).reshape(input.shape).to(input.dtype)


def _per_channel(values: Tensor) -> Tensor:
    return values[:, None, None]


@dataclass(frozen=True)
class Normalisation:
    """Functions of one batch x whose statistics are known. x̂ is x normalised, and γ the gain."""

    mean: Tensor
    inverse: Tensor  # of the deviation σ
    eps: float

    def known(self, value: Tensor, x: Tensor, gain: Tensor, bias: Tensor | None = None) -> Tensor:
        return with_derivatives(value, (x, self.in_input, x, gain), (gain, self.in_gain, x), (bias, channel_sums))

    def output(self, x: Tensor, gain: Tensor) -> Tensor:
        """γ x̂."""
        scale = gain.detach() * self.inverse
        return self.known(torch.addcmul(_per_channel(-scale * self.mean), x.detach(), _per_channel(scale)), x, gain)

    def in_gain(self, g: Tensor, x: Tensor) -> Tensor:
        """Σ g x̂."""
        return with_derivatives(
            self._backward(g, x, self.inverse, 1),
            (g, lambda s, x: self.output(x, s), x),
            (x, lambda s, g, x: self.in_input(g, x, s), g, x),
        )

    def in_input(self, g: Tensor, x: Tensor, gain: Tensor) -> Tensor:
        """γ/σ times g without its mean and its part along x̂. That map is symmetric."""
        return with_derivatives(
            self._backward(g, x, gain, 0),
            (g, self.in_input, x, gain),
            (gain, self._form, g, x),
            (x, self._curvature, g, x, gain),
        )

    def _form(self, u: Tensor, g: Tensor, x: Tensor) -> Tensor:
        """⟨u, in_input(g)⟩ per channel, for γ = 1."""
        shared = channel_sums(u) * channel_sums(g) + self.in_gain(u, x) * self.in_gain(g, x)
        return channel_sums(u * g) * self._inverse(x) - shared * self._inverse(x) / x[:, 0].numel()

    def _curvature(self, u: Tensor, g: Tensor, x: Tensor, gain: Tensor) -> Tensor:
        """The gradient of ⟨u, in_input(g)⟩ in x."""
        factor = -gain * self._inverse(x) / x[:, 0].numel()
        crossed = torch.addcmul(g * _per_channel(self.in_gain(u, x)), u, _per_channel(self.in_gain(g, x)))
        return self.in_input(crossed, x, factor) + self.output(x, factor * self._form(u, g, x))

    def _inverse(self, x: Tensor) -> Tensor:
        def pull(s: Tensor, x: Tensor) -> Tensor:
            return self.output(x, -s * self._inverse(x).square() / x[:, 0].numel())

        return with_derivatives(self.inverse, (x, pull, x))

    @torch.no_grad()
    def _backward(self, g: Tensor, x: Tensor, gain: Tensor, wanted: int) -> Tensor:
        g = g if g.stride() == x.stride() else torch.empty_like(x).copy_(g)  # the fast kernel needs one layout
        statistics, asked = (self.mean, self.inverse, True, self.eps), [number == wanted for number in range(3)]
        return torch.ops.aten.native_batch_norm_backward(g, x, gain.contiguous(), None, None, *statistics, asked)[
            wanted
        ]
