"""What a module has learned before a fit."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from .._utils.modules import evaluating, trainable_parameters
from ..data.batch import Batch, RowSource
from ..probe import Network

_TRIAL_ROWS = 32
_STRUCTURE = 1.15  # of weights that count as trained
_TASK_DONE = 0.7  # the loss of a module that does its task, as a share of a constant guess's
_LARGE, _DEEP = 10**6, 10  # parameters, and weight matrices


class PriorTraining:
    """Each fact is worked out when it is first asked for, so ask before the first step."""

    def __init__(self, network: Network, rows: RowSource) -> None:
        self.network, self.rows = replace(network, autocast=None), rows

    @cached_property
    def trial_batch(self) -> Batch:
        return self.rows.batch(np.random.default_rng(0).permutation(len(self.rows))[:_TRIAL_ROWS])

    @cached_property
    def is_trained(self) -> bool:
        """Whether the weights do not look random."""
        return structure(self.network.eager) >= _STRUCTURE

    @cached_property
    def is_large_and_deep(self) -> bool:
        matrices = [weight for weight in trainable_parameters(self.network.eager) if weight.ndim > 1]
        return len(matrices) >= _DEEP and sum(matrix.numel() for matrix in matrices) >= _LARGE

    @cached_property
    def does_task(self) -> bool:
        """Whether its loss on some of the rows is well below that of a constant guess."""
        task, batch = self.network.task, self.network.prepare(self.trial_batch)
        with torch.no_grad(), evaluating(self.network.eager):
            loss = task.usual_loss(self.network(batch).float(), batch.known_target).mean()
        return float(loss) < _TASK_DONE * float(task.guessing_loss(self.tally()))

    @property
    def is_fine_tuned(self) -> bool:
        return self.is_large_and_deep and self.is_trained and self.does_task

    def tally(self, class_weight: Tensor | None = None) -> Tensor:
        """The task's tally of all the rows."""
        targets = torch.from_numpy(self.rows.own_targets)
        weights = torch.ones(len(targets)) if class_weight is None else class_weight[targets]
        return self.network.task.tally(targets, weights.double(), self.network.n_logits)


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
