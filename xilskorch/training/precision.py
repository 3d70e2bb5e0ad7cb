"""What mixed_precision="auto" means: bfloat16 where the processor has it, and where it pays and does no harm."""

from dataclasses import replace
from typing import Any

import torch
from torch.cpu import get_capabilities

from .._utils.modules import evaluating
from .prior import PriorTraining
from .terms import is_auto

_TOLERATED = 0.05  # the rounding of the logits, as a share of how much they differ between rows


def check_mixed_precision(value: Any) -> None:
    if not (is_auto(value) or value in (True, False)):
        raise ValueError(f"mixed_precision must be 'auto', True or False, but got {value!r}.")


def gains_from_bfloat16(prior: PriorTraining) -> bool:
    """Convolutions of images gain, and so do large modules. For the others, casting costs as much as it saves."""
    network = prior.network
    if network.device.type != "cpu" or network.dtype != torch.float32 or not _processor_has_bfloat16():
        return False
    convolves_images = len(network.traits.convolved_shape) == 3 and network.traits.transformer is None
    is_wide_transformer = network.traits.transformer is not None and network.traits.transformer.width >= 256
    return (convolves_images or is_wide_transformer) and _tells_rows_apart(prior)


def _processor_has_bfloat16() -> bool:
    """Without these instructions it is emulated, which is slower than float32."""
    capabilities = get_capabilities()
    return any(capabilities.get(name, False) for name in ("avx512_bf16", "amx_bf16"))


@torch.no_grad()
def _tells_rows_apart(prior: PriorTraining) -> bool:
    """Eight bits lose small differences on a large offset, as in raw sensor values."""
    network = prior.network
    batch = network.prepare(prior.trial_batch)
    with evaluating(network.eager):
        exact = network(batch)
        try:
            rounded = replace(network, autocast=torch.bfloat16)(batch)
        except RuntimeError, TypeError:  # an operation that bfloat16 lacks
            return False
    error = rounded - exact
    return bool((error - error.mean(0)).norm() < _TOLERATED * (exact - exact.mean(0)).norm())
