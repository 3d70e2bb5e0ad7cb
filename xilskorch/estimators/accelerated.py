"""What skorch's `AccelerateMixin` needs beyond its own code. Without the mixin, these functions do nothing.

The mixin wraps the module for several processes in `initialize`, and unwraps it after a fit. But a module with lazy
layers cannot be wrapped before it has seen a batch, and an unwrapped one would go on training in each process alone.
"""

from typing import Any

import torch
from torch import nn

from .._utils.devices import resolve_device
from .._utils.modules import has_lazy_layers, parallel_wrapper, trainable_parameters
from ..training.processes import Processes


def wait_for_lazy_layers(net: Any) -> None:
    """For a new module. The mixin wraps none that it takes to be wrapped already."""
    if hasattr(net, "accelerator"):
        net._wrapped_with_accelerator = has_lazy_layers(net.module_)


def spare_criterion(net: Any) -> None:
    """On CPUs, accelerate would also wrap a criterion without weights, which torch refuses."""
    criterion = net.criterion_
    if hasattr(net, "accelerator") and isinstance(criterion, nn.Module) and not trainable_parameters(criterion):
        criterion.to(net.accelerator.device)._is_accelerate_prepared = True  # type: ignore[assignment]


def wrap_for_training(net: Any, had_lazy_layers: bool) -> None:
    if not hasattr(net, "accelerator"):
        return
    if had_lazy_layers:
        net._wrapped_with_accelerator = False
    net._initialize_accelerator()
    if net.seed_ is None:  # all must make the same random split, or one would train on another's validation rows
        net.seed_ = Processes(parallel_wrapper(net.module_)).agree(int(torch.randint(2**31, ())))


def device_of(net: Any) -> Any:
    """The device that an estimator trains on."""
    return net.accelerator.device if hasattr(net, "accelerator") else resolve_device(net.device)
