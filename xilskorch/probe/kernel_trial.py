"""A trial that decides whether a module may run on the fast kernels."""

import warnings
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from .._utils.modules import evaluating, keeping_buffers
from .._utils.randomness import seeded
from ..data.batch import Batch, RowSource
from .kernels.channels_last import FEWEST_ROWS, Kernels
from .network import Network

_WORTH_A_TRIAL = 32  # rows
_TOLERANCES = 1e-4, 1e-2  # for the logits, and for the gradient, which jumps where rounding decides a maximum


def with_fast_kernels(network: Network, rows: RowSource, training: bool = False, many_passes: bool = False) -> Network:
    """The network on `Kernels`, if that changes neither its logits nor its gradient beyond rounding."""
    is_worth_it = many_passes or len(rows) >= _WORTH_A_TRIAL
    if network.traits.fast or len(network.traits.convolved_shape) != 3 or not is_worth_it:
        return network
    batch = network.prepare(rows.batch(np.arange(FEWEST_ROWS) % len(rows)))
    if not Kernels.suit(network.eager, batch.x):
        return network
    fast = replace(network, traits=replace(network.traits, fast=True))
    try:
        agrees = all(
            (ours - theirs).norm() <= tolerance * theirs.norm()
            for mode in {False, training}
            for ours, theirs, tolerance in zip(
                *(_trial(n, batch, mode) for n in (fast, network)), _TOLERANCES, strict=True
            )
        )
    except Exception:  # whatever the module does not stand, it gets the stock kernels
        return network
    return fast if agrees else network


def _trial(network: Network, batch: Batch, training: bool) -> tuple[Tensor, Tensor]:
    """The logits and their gradient in the input. The module and the random stream are left as they were."""
    module, x = network.eager, batch.x.detach().requires_grad_()
    with (
        seeded(0),
        evaluating(module),
        keeping_buffers(module),
        torch.enable_grad(),
        warnings.catch_warnings(action="ignore"),
    ):
        module.train(training)
        logits = network(replace(batch, x=x), watchers=())
        return logits.detach(), torch.autograd.grad(logits.square().sum(), x)[0]
