"""What lr="auto" means: Adam's usual rate, unless one step at it would scramble what a module has learned."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import entropy
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from .._utils.modules import evaluating, has_batch_norm
from ..data.batch import Batch
from ..data.rows import Rows
from ..probe import Network
from ..probe.interceptor import Interceptor

RATES = (1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6)
_TRIAL_ROWS = 32
_TASK_DONE = 0.7
_STRUCTURE = 1.15
_KEPT, _KEPT_WITH_BATCH_NORM = 0.7, 0.55  # modules with batch norm recover from more
_LARGE, _DEEP = 10**6, 10  # parameters, and weight matrices


def safe_rate(network: Network, batch: Batch) -> float:
    """The largest of `RATES` whose first step keeps the features that the last layer reads."""
    if len(batch) < 4 or not is_trained(network.eager):
        return RATES[0]
    least_kept = _KEPT_WITH_BATCH_NORM if has_batch_norm(network.eager) else _KEPT
    # One step tells too little of what 1e-3 does to a deep module in the long run.
    highest = RATES[1] if _is_large_and_deep(network.eager) else RATES[0]
    trials = features_kept(network, batch)
    return next((rate for rate, kept in trials if rate <= highest and kept >= least_kept), RATES[-1])


@torch.no_grad()
def does_task(network: Network, rows: Rows) -> bool:
    """Whether the module's loss on some of the rows is well below that of a constant guess."""
    batch = network.prepare(trial_batch(rows))
    with evaluating(network.eager):
        loss = F.cross_entropy(network(batch).float(), batch.target)  # type: ignore[arg-type]
    return float(loss) < _TASK_DONE * guessing_loss(rows)


def guessing_loss(rows: Rows, class_weight: Tensor | None = None) -> float:
    """The cross-entropy of the best constant answer."""
    targets: Any = rows.targets
    counts = np.bincount(targets[rows.index])
    return float(entropy(counts if class_weight is None else counts * class_weight.double().numpy()[: len(counts)]))


def trial_batch(rows: Rows) -> Batch:
    return rows.batch(np.random.default_rng(0).permutation(len(rows))[:_TRIAL_ROWS])


def is_fine_tuned(network: Network, rows: Rows) -> bool:
    return _is_large_and_deep(network.eager) and is_trained(network.eager) and does_task(network, rows)


def _is_large_and_deep(module: nn.Module) -> bool:
    matrices = [weight for weight in module.parameters() if weight.ndim > 1 and weight.requires_grad]
    return len(matrices) >= _DEEP and sum(matrix.numel() for matrix in matrices) >= _LARGE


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
    """For each rate, the correlation of those features before and after Adam's first step, on a copy.

    The step goes towards arbitrary labels. With the true ones, a fine-tuned module would seem to bear any rate, since a
    step only widens the gaps between the classes that its features already show.
    """
    trial = Network(copy.deepcopy(network.eager).eval(), network.traits, network.arguments)
    for layer in trial.eager.modules():
        layer.training = isinstance(layer, _BatchNorm | nn.RNNBase)
    batch, parameters = trial.prepare(batch), [p for p in trial.eager.parameters() if p.requires_grad]
    with torch.enable_grad():
        logits, before = _run(trial, batch)
        other_labels = torch.arange(len(logits), device=logits.device) % logits.shape[1]
        loss = F.cross_entropy(logits, other_labels)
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
