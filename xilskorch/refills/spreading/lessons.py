"""Training windows for the finder, in which the marked thing turns up in other places, sizes and colours."""

from typing import NamedTuple

import torch
from torch import Tensor

from .examples import Examples

_IMAGE_WINDOW, _SERIES_WINDOW = 20, 96
_PASTED, _RECOLOURED, _RESIZED = 0.4, 0.5, 0.25  # shares of the windows, and of the pasted things
_UNMARKED = 0.4  # the share of windows from rows that nobody looked at
_BLANK = 0.25  # rows that were seen and left unmarked have this share of the vote, so that skipping one undoes nothing


class Lessons(NamedTuple):
    windows: Tensor
    labels: Tensor  # the chance that each position is marked, or NaN if it is unknown


def make_lessons(examples: Examples, guessed: Examples | None, count: int) -> Lessons:
    """`guessed` holds further rows, whose marks are uncertain."""
    is_marked = examples.is_marked
    odds = torch.where(is_marked, (1 - _BLANK) / is_marked.sum(), _BLANK / (~is_marked).sum())
    n_guessed = 0 if guessed is None else int(count * _UNMARKED)
    parts = [_anywhere(examples, torch.multinomial(odds, count - n_guessed, replacement=True))]
    if guessed is not None:
        parts.append(_anywhere(guessed, torch.randint(len(guessed.planes), (n_guessed,))))
    windows, labels = torch.cat(parts)[torch.randperm(count)].split([examples.planes.shape[1], 1], 1)

    n_pasted = int(count * _PASTED)
    things, outlines = _things(examples, n_pasted)
    windows[:n_pasted] = torch.where(outlines, things, windows[:n_pasted])
    labels[:n_pasted].masked_fill_(outlines, 1)

    light = 1 + 0.2 * torch.randn(count, 1, 1, 1)
    tint = 0.15 * torch.randn(count, 1, 1, 1) + 0.15 * torch.randn(count, windows.shape[1], 1, 1)
    order = torch.randperm(count)
    return Lessons((windows * light + tint)[order].contiguous(memory_format=torch.channels_last), labels[order])


def _anywhere(examples: Examples, rows: Tensor) -> Tensor:
    """A random window of each row, with its marks as the last channel. Corners are drawn as often as the middle."""
    axes = []
    for side, size in zip(examples.planes.shape[2:], _window(examples), strict=True):
        starts = (torch.randint(side, (len(rows), 1)) - size // 2).clamp(0, side - size)
        axes.append(starts + torch.arange(size))
    return _cut(examples, rows, *axes)


def _things(examples: Examples, count: int) -> tuple[Tensor, Tensor]:
    """Windows that each have a marked thing somewhere, and where that is."""
    places = examples.marks[:, 0].nonzero()
    rows, *centres = places[torch.randint(len(places), (count,))].T
    zoom = torch.where(torch.rand(count, 1) < _RESIZED, 2 ** (1.5 * torch.rand(count, 1) - 0.75), 1)
    axes, inside = [], []
    for centre, side, size in zip(centres, examples.planes.shape[2:], _window(examples), strict=True):
        mirror = 2 * torch.randint(2, (count, 1)) - 1
        sources = (
            centre[:, None] + (mirror * zoom * (torch.arange(size) - torch.randint(size, (count, 1)))).round().long()
        )
        axes.append(sources.clamp(0, side - 1))
        inside.append(sources == axes[-1])
    cut = _cut(examples, rows, *axes)
    things, outlines = cut[:, :-1], (cut[:, -1:] > 0) & inside[0][:, None, :, None] & inside[1][:, None, None]

    colour = (things * outlines).sum((2, 3), keepdim=True) / outlines.sum((2, 3), keepdim=True)
    low, high = examples.planes.amin((0, 2, 3), keepdim=True), examples.planes.amax((0, 2, 3), keepdim=True)
    other = torch.lerp(low, high, torch.rand_like(colour))
    return things + (other - colour) * (torch.rand(count, 1, 1, 1) < _RECOLOURED), outlines


def _window(examples: Examples) -> list[int]:
    sides = examples.planes.shape[2:]
    return [min(side, _SERIES_WINDOW if sides[0] == 1 else _IMAGE_WINDOW) for side in sides]


def _cut(examples: Examples, rows: Tensor, lines: Tensor, columns: Tensor) -> Tensor:
    by_position = torch.cat([*examples], 1).permute(0, 2, 3, 1).contiguous()
    return by_position[rows[:, None, None], lines[:, :, None], columns[:, None]].permute(0, 3, 1, 2)
