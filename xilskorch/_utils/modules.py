"""Looking into a torch module, and changing its mode for a while."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel


def unwrapped(module: Any) -> Any:
    """The user's own module inside any wrappers of `torch.compile` and `DistributedDataParallel`."""
    if isinstance(module, DistributedDataParallel):
        return unwrapped(module.module)
    inner = getattr(module, "_orig_mod", None)
    return module if inner is None else unwrapped(inner)


def parallel_wrapper(module: Any) -> DistributedDataParallel | None:
    """The `DistributedDataParallel` among a module's wrappers, if there is one."""
    module = getattr(module, "_orig_mod", module)
    return module if isinstance(module, DistributedDataParallel) else None


def has_lazy_layers(module: nn.Module) -> bool:
    return any(map(nn.parameter.is_lazy, module.parameters()))


def trainable_parameters(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def to_full_precision(module: nn.Module) -> None:
    """An optimizer's steps are lost to rounding in 16 bits, or blow up. So weights that train there get 32."""
    halves = torch.float16, torch.bfloat16
    if any(parameter.dtype in halves for parameter in trainable_parameters(module)):
        for tensor in (*module.parameters(), *module.buffers()):
            if tensor.dtype in halves:
                tensor.data = tensor.data.float()


def use_dense_gradients(module: nn.Module) -> None:
    """For an optimizer that refuses sparse ones. The results are the same."""
    for layer in module.modules():
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            layer.sparse = False


def total_norm(gradients: list[torch.Tensor]) -> torch.Tensor:
    """The gradient of an `Embedding` may be sparse."""
    return nn.utils.get_total_norm([one.coalesce().values() if one.is_sparse else one for one in gradients])


@contextmanager
def evaluating(*modules: nn.Module) -> Iterator[None]:
    """Evaluation mode for a block. Each layer then gets its own mode back."""
    modes = [(layer, layer.training) for module in modules for layer in module.modules()]
    for module in modules:
        module.eval()
    try:
        yield
    finally:
        for layer, training in modes:
            layer.training = training


@contextmanager
def keeping_buffers(module: nn.Module) -> Iterator[None]:
    """For a trial in training mode, which must not count towards running statistics."""
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    try:
        yield
    finally:
        for buffer, saved in buffers:
            buffer.data.copy_(saved)


def has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(layer, _BatchNorm) for layer in module.modules())
