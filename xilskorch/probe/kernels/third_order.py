"""For a term that differentiates a gradient in the weights, and so takes three derivatives in all.

torch's third derivative of batch, layer and instance norm is wrong: it holds their statistics constant.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..interceptor import Handler, Interceptor
from .derivatives import linear
from .normalisation import batch_norm


class ThirdOrder(Interceptor):
    def __init__(self) -> None:
        norms: dict[str, Handler] = {
            "batch_norm": batch_norm,
            "layer_norm": _layer_norm,
            "instance_norm": _instance_norm,
        }
        super().__init__({"linear": linear, **norms})


def _layer_norm(func: Any, input: Tensor, extent: Any, *, weight: Any, bias: Any, eps: float) -> Tensor:
    axes = tuple(range(-len(extent), 0))
    centred = input - input.mean(axes, keepdim=True)
    scaled = centred * (centred.square().mean(axes, keepdim=True) + eps).rsqrt()
    return scaled * (1 if weight is None else weight) + (0 if bias is None else bias)


def _instance_norm(func: Any, input: Tensor, **options: Any) -> Tensor:
    if not options["use_input_stats"]:
        return func(input, **options)
    with torch.no_grad():  # for any running statistics
        func(input, **options)
    return F.group_norm(input, input.shape[1], options["weight"], options["bias"], options["eps"])
