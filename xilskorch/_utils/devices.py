"""Choosing a device, and copying to it."""

from typing import Any

import torch


def to_device(values: torch.Tensor, device: torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """A copy that does not wait for the work that a GPU has queued."""
    return values.to(device, non_blocking=device.type == "cuda").to(dtype)


def resolve_device(device: Any) -> Any:
    """The accelerator that is available for "auto", else the CPU. Any other device stands for itself."""
    if device != "auto":
        return device
    return (torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")).type
