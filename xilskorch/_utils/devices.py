"""Choosing a device, and copying to it."""

from typing import Any

import torch


def to_device(values: torch.Tensor, device: torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """A copy that does not wait for the work that a GPU has queued."""
    if values.device == device and dtype in (None, values.dtype):  # the usual case, which a small step would feel
        return values
    if values.dtype == torch.float64:
        values = values.to(widest_float(device))
    return values.to(device, non_blocking=device.type == "cuda").to(dtype)


def widest_float(device: torch.device) -> torch.dtype:
    """Apple's MPS and some other devices have no float64."""
    return torch.float64 if device.type in ("cpu", "cuda") else torch.float32


def widened(values: torch.Tensor) -> torch.Tensor:
    return values.to(widest_float(values.device))


def resolve_device(device: Any) -> Any:
    """The accelerator that is available for "auto", else the CPU. Any other device stands for itself."""
    if device != "auto":
        return device
    return (torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")).type
