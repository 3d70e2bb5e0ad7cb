"""Many altered copies of a probe's rows, run in passes of one size."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from .probe import Probe


def sweep(probe: Probe, copies: Iterable[tuple[int, Tensor]], read: Callable[[Tensor, Tensor], Tensor]) -> list[Tensor]:
    """For each row, `read(logits, rows)` of all its copies.

    `copies` gives a row's number with some inputs that stand for it, in the order of the rows.
    """
    owners, answers = [], []
    for rows, inputs in _regrouped(copies, probe.layout.rows_per_pass):
        owners.append(rows)
        rows = rows.to(inputs.device)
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
            if not (room := room - len(part)):
                yield tuple(map(torch.cat, zip(*waiting, strict=True)))
                waiting, room = [], size
    if waiting:
        yield tuple(map(torch.cat, zip(*waiting, strict=True)))
