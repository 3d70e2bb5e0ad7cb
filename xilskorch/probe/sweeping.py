"""Many altered copies of a probe's rows, in passes of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import torch
from torch import Tensor

from .._utils.devices import to_device
from .._utils.modules import evaluating
from .probe import Probe


def in_passes(probe: Probe, copies: Iterable[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
    """Copies of the whole batch, stacked for one pass, with the row that each entry stands for.

    In training mode each copy has a pass of its own, so that all get the same dropout.
    """
    size, remaining = len(probe.batch), iter(copies)
    per_pass = 1 if probe.network.eager.training else max(probe.layout.rows_per_pass // size, 1)
    while group := list(islice(remaining, per_pass)):
        yield torch.cat(group), torch.arange(size, device=group[0].device).repeat(len(group))


def logits_over(probe: Probe, copies: Iterable[Tensor]) -> Iterator[Tensor]:
    """The logits for each copy of the batch's inputs."""
    for inputs, rows in in_passes(probe, copies):
        with torch.set_grad_enabled(probe.create_graph):
            logits = probe.logits_at(inputs, rows)
        yield from logits.split(len(probe.batch))


def gradients_over(probe: Probe, copies: Iterable[Tensor], target: Tensor) -> Iterator[Tensor]:
    """The gradient of the target's logit at each copy of the batch's inputs."""
    for inputs, rows in in_passes(probe, copies):
        point = probe.at(inputs, rows)
        yield from point.gradient(point.logit(target[rows])).split(len(target))


def sweep(probe: Probe, copies: Iterable[tuple[int, Tensor]], read: Callable[[Tensor, Tensor], Tensor]) -> list[Tensor]:
    """For each row, `read(logits, rows)` of all its copies.

    `copies` gives a row's number with some inputs that stand for it, in the order of the rows. Dropout is off.
    """
    owners, answers = [], []
    for rows, inputs in _regrouped(copies, probe.layout.rows_per_pass):
        owners.append(rows)
        rows = to_device(rows, inputs.device)
        with torch.set_grad_enabled(probe.create_graph), evaluating(probe.network.eager):
            answers.append(read(probe.logits_at(inputs, rows), rows))
    return list(torch.cat(answers).split(torch.cat(owners).bincount(minlength=len(probe.batch)).tolist()))


def _regrouped(copies: Iterable[tuple[int, Tensor]], size: int) -> Iterator[tuple[Tensor, ...]]:
    """Kernels are compiled anew for each size of batch, so a pass may span several rows."""
    waiting: list[tuple[Tensor, Tensor]] = []
    room = size
    for row, inputs in copies:
        while len(inputs):
            part, inputs = inputs[:room], inputs[room:]
            waiting.append((torch.full((len(part),), row), part))
            room = room - len(part)
            if not room:
                yield tuple(map(torch.cat, zip(*waiting, strict=True)))
                waiting, room = [], size
    if waiting:
        yield tuple(map(torch.cat, zip(*waiting, strict=True)))
