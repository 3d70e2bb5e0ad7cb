"""Faster CPU kernels for the convolutions of a `forward` that we may not change."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..interceptor import Interceptor
from .derivatives import Convolution, Selection, channels_last
from .normalisation import batch_norm

FEWEST_ROWS = 4  # with fewer, laying out the weights costs more than it saves


class Kernels(Interceptor):
    """Keeps images in channels-last memory, and hides that from the operations that would notice.

    For a probe, it also gives convolutions, max pooling and batch norm their faster derivatives.
    """

    def __init__(self, for_probe: bool) -> None:
        handlers: dict[str, Any] = {"conv2d": _laid_out, "view": _view, "view_as": _view, "dropout": _dropout}
        if for_probe:
            handlers |= {"conv2d": _convolve, "max_pool2d": _max_pool, "max_pool2d_with_indices": _max_pool}
            handlers["batch_norm"] = batch_norm
        super().__init__(handlers)

    @staticmethod
    def suit(module: nn.Module, x: Tensor) -> bool:
        """A hook could take a tensor out of the pass, to where its layout is no longer hidden."""
        hooked = (m._forward_hooks or m._forward_pre_hooks or m._backward_hooks for m in module.modules())
        return x.is_cpu and len(x) >= FEWEST_ROWS and not any(hooked)


def _is_images(x: Tensor) -> bool:
    return x.ndim == 4 and x.is_floating_point()


def _pair(value: Any) -> tuple[int, ...]:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])


def _laid_out(func: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return func(channels_last(input) if _is_images(input) else input, *args, **kwargs)


def _convolve(
    func: Any,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    if isinstance(padding, str):
        reach = [step * (size - 1) for step, size in zip(_pair(dilation), weight.shape[2:], strict=True)]
        if padding == "valid" or not any(length % 2 for length in reach):
            padding = 0 if padding == "valid" else [length // 2 for length in reach]
    if isinstance(padding, str) or not _is_images(input):
        return _laid_out(func, input, weight, bias, stride, padding, dilation, groups)
    if torch.is_autocast_enabled("cpu") and input.dtype != torch.float64:  # derivatives run outside of autocast
        low = torch.get_autocast_dtype("cpu")
        input, weight, bias = input.to(low), weight.to(low), None if bias is None else bias.to(low)
    geometry = Convolution(input.shape, weight.shape, _pair(stride), _pair(padding), _pair(dilation), groups)
    return geometry.output(input, weight, bias)


def _max_pool(
    func: Any,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    options: tuple[Any, ...] = (*map(_pair, (kernel_size, stride or kernel_size, padding, dilation)), ceil_mode)
    value, winners = F.max_pool2d_with_indices(input.detach() if _is_images(input) else input, *options)
    if _is_images(input):
        value = Selection(input.shape, options).known(value, input, winners)
    return (value, winners) if return_indices or func.__name__.endswith("indices") else value


def _view(func: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    try:
        return func(input, *args, **kwargs)
    except RuntimeError:
        return func(input.contiguous(), *args, **kwargs)


def _dropout(func: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Random numbers are drawn in the order of memory."""
    if not _is_images(input) or input.is_contiguous() or not kwargs.get("training", True):
        return func(input, *args, **kwargs)
    output = func(input.contiguous(), *args, **kwargs)
    return input.copy_(output) if kwargs.get("inplace") else output
