"""torch's operations by what they do, for the modes that follow an input through a `forward`."""

from collections.abc import Iterator
from typing import Any

import torch.nn.functional as F
from torch import Tensor

MOVES = """
    view view_as reshape reshape_as flatten unflatten squeeze unsqueeze permute transpose swapaxes movedim t T mT
    contiguous clone detach data to type type_as float double half bfloat16 cpu cuda expand expand_as repeat tile
    repeat_interleave getitem narrow select index_select gather chunk split unbind flip roll unfold pixel_shuffle
    pixel_unshuffle
"""
JOINS = "cat concat concatenate stack hstack"
AVERAGES = """
    sum mean cumsum avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    interpolate
"""
MAX_POOLS = "max_pool1d max_pool2d max_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d"
MATRIX_PRODUCTS = "matmul rmatmul mm bmm einsum"
LAYERS = "linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"
DROPOUTS = "dropout dropout1d dropout2d dropout3d"
ACTIVATIONS = """
    relu relu6 leaky_relu prelu elu selu celu gelu silu mish softplus softsign tanh sigmoid logsigmoid hardtanh
    hardswish hardsigmoid threshold clamp clamp_min clamp_max clip pow
"""
_AUGMENTED = {"__iadd__": "add", "__isub__": "sub", "__imul__": "mul", "__itruediv__": "div", "__idiv__": "div"}


def name_of(func: Any) -> str:
    """One name for an operation's function, method, operator and in-place form."""
    name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
    return _AUGMENTED.get(name, name.strip("_"))


def out_of_place(func: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
    """For a call that works in place, the function and keywords of one that does not."""
    if kwargs.get("inplace"):
        return func, kwargs | {"inplace": False}
    if func.__name__ in _AUGMENTED or (func.__name__.endswith("_") and not func.__name__.endswith("__")):
        return getattr(Tensor, name_of(func), None) or getattr(F, name_of(func), func), kwargs
    return None


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)
