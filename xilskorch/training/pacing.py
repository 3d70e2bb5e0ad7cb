"""What lr="auto" does within one fit of a pretrained module, so that the fit keeps what the module has learned."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from .._utils.modules import evaluating, has_batch_norm
from ..data.rows import Rows, chunks
from ..probe import Network
from ..refills.refiller import masks_of
from .processes import Processes

_WARM_UP, _LONGEST_WARM_UP = 0.1, 100  # a share of the steps, and a number of them
_SETTLED = 0.09  # a revision that ends with no more reliance is kept whole
_MOST_GIVEN_UP = 0.1  # so is one whose midpoint has this much more
_TRIAL_ROWS, _ROWS_PER_PASS = 256, 32


def peak_for(module: nn.Module, has_terms: bool, does_task: bool) -> float:
    """Terms have a habit to break, and a module with batch norm bears the larger steps that this takes.

    Without terms, a module that already does its task has little to gain and much to lose.
    """
    if has_terms:
        return 2.5 if has_batch_norm(module) else 1.0
    return 1 / 3 if does_task else 1.0


class Pace:
    """The rate rises for a few steps and then falls to zero.

    `peak` is the highest rate, as a multiple of `lr_`.
    """

    def __init__(self, n_steps: int, peak: float) -> None:
        self.n_steps, self.peak, self.steps_done = n_steps, peak, 0

    @property
    def factor(self) -> float:
        warm_up = min(_WARM_UP * self.n_steps, _LONGEST_WARM_UP)
        rising = (self.steps_done + 1) / warm_up
        falling = max(self.n_steps - self.steps_done, 1) / (self.n_steps - warm_up)
        return self.peak * min(rising, falling, 1)

    @contextmanager
    def step(self, optimizer: torch.optim.Optimizer) -> Iterator[None]:
        """Between steps the optimizer holds `lr_` itself, so that checkpoints and later fits start from that."""
        groups = [(group, group["lr"]) for group in optimizer.param_groups if group.get("auto_lr")]
        for group, rate in groups:
            group["lr"] = rate * self.factor
        try:
            yield
        finally:
            for group, rate in groups:
                group["lr"] = rate
        self.steps_done += 1


class Retreat:
    """Takes back half of a revision that could not make a module ignore its backgrounds.

    Where the subject alone does not give the label, the module learns the crude composites instead, and loses what
    it knew of real photos. The midpoint of the old and the new weights keeps that, and most of the revision's gain.
    """

    def __init__(self, network: Network, rows: Rows, last_epoch: int) -> None:
        self.network, self.rows, self.last_epoch = network, rows, last_epoch
        self.start = self._weights()

    def settle(self) -> None:
        processes = Processes(self.network.parallel)
        reliance = processes.agree(self._reliance())
        if reliance <= _SETTLED:
            return
        end = self._weights()
        self._load({name: end[name].lerp(self.start[name], 0.5) for name in end})
        if processes.agree(self._reliance()) > reliance + _MOST_GIVEN_UP:
            self._load(end)

    @torch.no_grad()
    def _reliance(self) -> float:
        """The share of answers that a refill changes. The rows are mirrored, as they may be known by heart."""
        refiller, changed = self.network.refiller(self.rows, np.random.default_rng(0)), []
        task, modality = self.network.task, self.network.traits.modality
        across = -2 if modality.channel_axis == -1 else -1
        with evaluating(self.network.eager):
            for positions in chunks(refiller.pick(refiller.everyone, _TRIAL_ROWS), _ROWS_PER_PASS):
                batch = refiller.lend(refiller.read(positions))
                batch = replace(batch, x=batch.x.flip(across), masks=masks_of(batch).flip(across))
                changed.append(task.change(self.network(batch), self.network(refiller.refill(batch, "swap"))))
        return float(torch.cat(changed).mean())

    def _weights(self) -> dict[str, Tensor]:
        tensors = {name: value for name, value in self.network.eager.state_dict().items() if torch.is_tensor(value)}
        return {name: value.to("cpu", copy=True) for name, value in tensors.items() if value.is_floating_point()}

    def _load(self, weights: dict[str, Tensor]) -> None:
        self.network.eager.load_state_dict(weights, strict=False)
