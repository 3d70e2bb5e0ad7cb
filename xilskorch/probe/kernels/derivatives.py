"""Layers whose derivatives of every order run on the kernels of a plain training step.

torch's own second derivative of a convolution swaps the batch and channel axes, which is several times slower.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Pair = Sequence[int]
_LANES = 16  # a CPU kernel computes this many output channels at once, however few there are


def channels_last(x: Tensor) -> Tensor:
    return x.to(memory_format=torch.channels_last)


def at_winners(x: Tensor, winners: Tensor, n_axes: int = 2) -> Tensor:
    """x at the positions that a max pooling over its last axes chose. Gathering by position suits channels-last."""
    return x.flatten(-n_axes).mT.gather(-2, winners.flatten(-n_axes).mT).mT.reshape(winners.shape)


def channel_sums(images: Tensor) -> Tensor:
    """In this order the sums run along memory."""
    return images.movedim(1, -1).sum(0).sum((0, 1))


def _blank(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """For a kernel that reads an operand's shape and layout, but not its values."""
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=torch.channels_last)


class _Edge(torch.autograd.Function):
    """One operand's derivative, as a node of its own, so that autograd skips it unless it is asked for."""

    @staticmethod
    def forward(ctx: Any, operand: Tensor, shape: torch.Size, pull: Callable[..., Tensor], others: list[Tensor]) -> Any:
        ctx.pull = pull
        ctx.save_for_backward(*others)
        return operand.new_zeros(()).expand(shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return ctx.pull(gradient, *ctx.saved_tensors), None, None, None


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: list[Tensor], *edges: Tensor) -> Tensor:
        return value[0].detach()  # a view could not be changed in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return None, *[gradient] * len(ctx.next_functions)


def with_derivatives(value: Tensor, *rules: tuple[Any, ...]) -> Tensor:
    """Each rule is `(operand, pull, *others)`, where `pull(gradient, *others)` is the gradient in the operand."""
    edges = [
        _Edge.apply(operand, value.shape, pull, others)
        for operand, pull, *others in rules
        if torch.is_grad_enabled() and operand is not None and operand.requires_grad
    ]
    return _Join.apply([value], *edges) if edges else value


@dataclass(frozen=True)
class Convolution:
    """The three derivatives of ⟨conv(x, w), g⟩. Each is bilinear, and has the other two as its derivatives."""

    x_shape: tuple[int, ...]
    w_shape: tuple[int, ...]
    stride: Pair
    padding: Pair
    dilation: Pair
    groups: int

    def output(self, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
        with torch.no_grad():
            if bias is None and self._is_constant(w):
                value = self._one_channel.output(x.sum(1, keepdim=True), w[:1, :1]).expand(-1, len(w), -1, -1)
            else:
                value = F.conv2d(channels_last(x), w, bias, self.stride, self.padding, self.dilation, self.groups)
        return with_derivatives(
            value,
            (x, self.in_input, w),
            (w, lambda g, x: self.in_weight(x, g), x),
            (bias, channel_sums),
        )

    def in_input(self, g: Tensor, w: Tensor) -> Tensor:
        with torch.no_grad():
            if self._is_constant(w):
                value = self._one_channel.in_input(g.sum(1, keepdim=True), w[:1, :1]).expand(self.x_shape)
            elif self._block > 1:
                value = self._by_blocks(g, w, self._block)
            else:
                value = self._backward(g, _blank(self.x_shape, g), w, 0)
        return with_derivatives(value, (g, self.output, w), (w, self.in_weight, g))

    def in_weight(self, x: Tensor, g: Tensor) -> Tensor:
        with torch.no_grad():
            value = self._backward(g, x, _blank(self.w_shape, g), 1)
        return with_derivatives(value, (x, lambda w, g: self.in_input(g, w), g), (g, lambda w, x: self.output(x, w), x))

    def _backward(self, g: Tensor, x: Tensor, w: Tensor, wanted: int) -> Tensor:
        options = self.stride, self.padding, self.dilation, False, (0, 0), self.groups
        asked = [number == wanted for number in range(3)]
        return torch.ops.aten.convolution_backward(g, x, w, None, *options, asked)[wanted]

    def _is_constant(self, w: Tensor) -> bool:
        """Whether w is one number, as the gradient of a sum over weights is. Then one channel stands for all."""
        return self.groups == 1 and w.shape[:2].numel() > 1 and not any(w.stride())

    @property
    def _one_channel(self) -> Convolution:
        return replace(self, x_shape=(self.x_shape[0], 1, *self.x_shape[2:]), w_shape=(1, 1, *self.w_shape[2:]))

    @property
    def _block(self) -> int:
        """The side of the blocks in which to compute the gradient of an input that has few channels."""
        block = math.isqrt(_LANES // self.x_shape[1]) or 1
        is_plain = {*self.stride, *self.dilation, self.groups} == {1}
        sizes = zip(self.x_shape[2:], self.w_shape[2:], self.padding, strict=True)
        return block if is_plain and all(side % block == 0 and pad < size for side, size, pad in sizes) else 1

    def _by_blocks(self, g: Tensor, w: Tensor, block: int) -> Tensor:
        """A strided convolution with one output channel for each position in a block, which fills the lanes."""
        height, width = (size + block - 1 for size in w.shape[2:])
        shifted = F.pad(w, [block - 1] * 4).unfold(2, height, 1).unfold(3, width, 1).flip(4, 5)
        kernels = shifted.movedim(0, 3).flatten(0, 2)
        padding = [size - 1 - pad for size, pad in zip(w.shape[2:], self.padding, strict=True)]
        return F.pixel_shuffle(F.conv2d(channels_last(g), kernels, None, block, padding), block)


@dataclass(frozen=True)
class Selection:
    """Max pooling once its winners are known, and its transpose. torch's own passes zeros back to the input."""

    x_shape: torch.Size
    options: tuple[Any, ...]

    def known(self, value: Tensor, x: Tensor, winners: Tensor) -> Tensor:
        return with_derivatives(value, (x, self.spread, winners))

    def select(self, x: Tensor, winners: Tensor) -> Tensor:
        return self.known(at_winners(x.detach(), winners).detach(), x, winners)

    def spread(self, g: Tensor, winners: Tensor) -> Tensor:
        like = _blank(self.x_shape, g)
        value = torch.ops.aten.max_pool2d_with_indices_backward(g.detach(), like, *self.options, winners)
        return with_derivatives(value, (g, self.select, winners))


def linear(func: Any, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer for which the sum of the weight's gradient has cheap derivatives: they are of rank one."""
    if weight.ndim != 2 or torch.is_autocast_enabled(input.device.type):
        return func(input, weight, bias)
    with torch.no_grad():
        value = func(input, weight, bias)
    return with_derivatives(
        value, (input, torch.matmul, weight), (weight, _outer, input), (bias, lambda g: _as_rows(g).sum(0))
    )


def _outer(g: Tensor, x: Tensor) -> Tensor:
    g, x = _as_rows(g), _as_rows(x)
    return with_derivatives(g.detach().T @ x.detach(), (x, _times, g), (g, lambda w, x: _times(w.T, x), x))


def _times(w: Tensor, rows: Tensor) -> Tensor:
    return rows @ w if any(w.stride()) else (rows.sum(1, keepdim=True) * w[:1, :1]).expand(-1, w.shape[1])


def _as_rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])
