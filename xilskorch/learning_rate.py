"""What lr="auto" means: Adam's usual rate, unless one step at it would scramble what a module has learned."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from .probe import Network
from .probe.interceptor import Interceptor
from .rows import Batch

RATES = (1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6)
TRIAL_ROWS = 32
_STRUCTURE = 1.15
_KEPT = 0.7


def safe_rate(network: Network, batch: Batch) -> float:
    """The largest of `RATES` whose first step keeps the features that the last layer reads."""
    if len(batch) < 4 or not is_trained(network.eager):
        return RATES[0]
    return next((rate for rate, kept in features_kept(network, batch) if kept >= _KEPT), RATES[-1])


def is_trained(module: nn.Module) -> bool:
    return structure(module) >= _STRUCTURE


@torch.no_grad()
def structure(module: nn.Module) -> float:
    """The median over weight matrices of the largest singular value, against that with shuffled entries.

    It is about 1 for any random initialisation, and grows with training.
    """
    matrices = [weight.flatten(1) for weight in module.parameters() if weight.ndim > 1]
    matrices = [matrix for matrix in matrices if min(matrix.shape) >= 32]  # smaller ones vary too much by chance
    generator, ratios = torch.Generator().manual_seed(0), []
    for matrix in matrices[:: len(matrices) // 12 + 1]:
        corner = matrix[:256, :1024].float().cpu()
        shuffled = corner.flatten()[torch.randperm(corner.numel(), generator=generator)].view(corner.shape)
        ratios.append(_largest_singular_value(corner) / _largest_singular_value(shuffled).clamp_min(1e-30))
    return float(torch.stack(ratios).median()) if ratios else 1.0


def _largest_singular_value(matrix: Tensor) -> Tensor:
    return torch.linalg.eigvalsh(matrix @ matrix.T)[-1].sqrt()


def features_kept(network: Network, batch: Batch) -> Iterator[tuple[float, float]]:
    """For each rate, the correlation of those features before and after Adam's first step, on a copy."""
    trial = Network(copy.deepcopy(network.eager).eval(), network.traits, network.arguments)
    for layer in trial.eager.modules():
        layer.training = isinstance(layer, _BatchNorm | nn.RNNBase)
    batch, parameters = trial.prepare(batch), [p for p in trial.eager.parameters() if p.requires_grad]
    with torch.enable_grad():
        logits, before = _run(trial, batch)
        loss = F.cross_entropy(logits, batch.target)  # type: ignore[arg-type]
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    moved = 0.0
    for rate in RATES:
        with torch.no_grad():
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter -= (rate - moved) * gradient / (gradient.abs() + 1e-8)
            after, moved = _run(trial, batch)[1], rate
        yield rate, float(F.cosine_similarity(before, after, dim=0))


def _run(network: Network, batch: Batch) -> tuple[Tensor, Tensor]:
    """The logits, and the input of the last linear layer, centred over the rows and flattened."""
    read: list[Tensor] = []

    def keep(func: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        read[:] = [input]
        return func(input, *args, **kwargs)

    with Interceptor({"linear": keep}):
        logits = network(batch)
    features = (read or [logits])[0].detach().float()
    return logits, (features - features.mean(0)).flatten()
