"""What lr="auto" means: Adam's usual rate, unless one step at it would scramble what a module has learned."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from .._utils.modules import has_batch_norm, trainable_parameters
from ..data.batch import Batch
from ..probe import Network
from ..probe.interceptor import Interceptor
from .prior import PriorTraining

RATES = (1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6)
_KEPT, _KEPT_WITH_BATCH_NORM = 0.7, 0.55  # modules with batch norm recover from more


def safe_rate(prior: PriorTraining) -> float:
    """The largest of `RATES` whose first step keeps the features that the last layer reads."""
    network, batch = prior.network, prior.trial_batch
    if len(batch) < 4 or not prior.is_trained:
        return RATES[0]
    least_kept = _KEPT_WITH_BATCH_NORM if has_batch_norm(network.eager) else _KEPT
    # One step tells too little of what 1e-3 does to a deep module in the long run.
    highest = RATES[1] if prior.is_large_and_deep else RATES[0]
    trials = features_kept(network, batch)
    return next((rate for rate, kept in trials if rate <= highest and kept >= least_kept), RATES[-1])


def features_kept(network: Network, batch: Batch) -> Iterator[tuple[float, float]]:
    """For each rate, the correlation of those features before and after Adam's first step, on a copy.

    The step goes towards arbitrary labels. With the true ones, a fine-tuned module would seem to bear any rate, since a
    step only widens the gaps between the classes that its features already show.
    """
    trial = Network(copy.deepcopy(network.eager).eval(), network.traits, network.arguments, task=network.task)
    for layer in trial.eager.modules():
        layer.training = isinstance(layer, _BatchNorm | nn.RNNBase)
    batch, parameters = trial.prepare(batch), trainable_parameters(trial.eager)
    with torch.enable_grad():
        logits, before = _run(trial, batch)
        loss = trial.task.usual_loss(logits, trial.task.arbitrary_targets(logits)).mean()
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    moved = 0.0
    for rate in RATES:
        with torch.no_grad():
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.sub_((rate - moved) * gradient / (gradient.abs() + 1e-8))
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
