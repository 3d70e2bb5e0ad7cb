"""Places whose colour tells the class, such as a corner with a stamp."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..sample import Sample
from .canvas import blurred, grown

_CORE, _FRINGE = 0.35, 0.15  # shares of the most telling position's worth
_MOST_AREA = 0.35
_MOST_PIECES, _MOST_PLACES = 64, 3
_MOST_OVERLAP, _OPPOSED = 0.4, -0.25  # the second is a correlation


class Place(NamedTuple):
    flags: Tensor  # (1, 1, H, W)
    chances: Callable[[Tensor], np.ndarray]  # from the colours of any rows to each class's chance, by this place alone


def find_places(codes: Tensor, n_codes: int, sample: Sample) -> list[Place]:
    """`codes` are the sample's colours `(N, H, W)`."""
    tally = _Tally(codes.flatten(1), n_codes, sample)
    skills = tally.skills_in_search()
    weights = torch.from_numpy(sample.weights[sample.search]).float()
    mean_skill = (weights @ skills).view(1, 1, *codes.shape[1:])
    worth = mean_skill.minimum(2 * blurred(mean_skill, 1))[0, 0].numpy()  # a lone position is more likely chance
    usual = np.median(worth)  # a subject that fills the photo tells a little everywhere
    worth = worth - usual - 2 * np.median(np.abs(worth - usual))
    if worth.max() <= usual:
        return []
    pieces = _pieces(worth)
    skills_by_piece = [skills[:, torch.from_numpy(piece.ravel())] for piece in pieces]
    places = [np.any([pieces[number] for number in group], axis=0) for group in _groups(skills_by_piece)[:_MOST_PLACES]]
    return [
        Place(
            grown(torch.from_numpy(place)[None, None], int(place.mean() < 0.1)), partial(tally.chances, place.ravel())
        )
        for place in places
        if place.mean() <= _MOST_AREA
    ]


class _Tally:
    """How often each position has each colour in each class, among the searched rows."""

    def __init__(self, codes: Tensor, n_codes: int, sample: Sample) -> None:
        self.sample, self.offsets = sample, n_codes * torch.arange(codes.shape[1])
        self.cells = codes + self.offsets  # a number for each position and colour
        self.classes = torch.from_numpy(sample.classes[sample.search])[:, None]
        self.votes = torch.from_numpy(sample.weights[sample.search] * len(sample.search)).float()[:, None]
        self.entries = self.cells[sample.search] * sample.n_classes + self.classes
        size = n_codes * codes.shape[1] * sample.n_classes
        self.counts = torch.bincount(self.entries.flatten(), self.votes.expand_as(self.entries).flatten(), size)
        self.by_cell = self.counts.view(-1, sample.n_classes)

    def skills_in_search(self) -> Tensor:
        """How surely each position tells each row's class from the other rows. Only near certainty counts for much."""
        chance = 1 / self.sample.n_classes
        others = self.by_cell.sum(1)[self.cells[self.sample.search]] - self.votes
        own = (self.counts[self.entries] - self.votes + 2 * chance) / (others + 2)
        return ((own - chance) / (1 - chance)).clamp_min(0) ** 3

    def chances(self, place: np.ndarray, codes: Tensor) -> np.ndarray:
        """The positions that are surest of a class decide."""
        posteriors = (self.by_cell + 2 / self.sample.n_classes) / (self.by_cell.sum(1, keepdim=True) + 2)
        cells = (codes.flatten(1) + self.offsets)[:, place]
        votes = torch.nn.functional.embedding_bag(cells, posteriors**4, mode="sum")
        return (votes / votes.sum(1, keepdim=True)).numpy()


def _pieces(worth: np.ndarray) -> list[np.ndarray]:
    """The connected areas around the most telling positions, the best first."""
    numbers, count = ndimage.label(worth >= _FRINGE * worth.max(), np.ones((3, 3)))
    peaks = ndimage.maximum(worth, numbers, np.arange(1, count + 1))
    pieces = []
    for number in np.argsort(-peaks)[:_MOST_PIECES]:
        if peaks[number] >= _CORE * worth.max():
            piece = numbers == number + 1
            core = piece & (worth >= _CORE * peaks[number])
            pieces.append(piece if piece.sum() <= 2.5 * core.sum() else core)  # a wide fringe is the subject
    return pieces


def _groups(skills: list[Tensor]) -> list[list[int]]:
    """Pieces that tell the class in different rows are one thing, which turns up in each of them."""
    shares = [(own > 0.5).float().mean(1).numpy() for own in skills]
    groups: list[list[int]] = []
    for number, own in enumerate(shares):
        for group in groups:
            if _take_turns(own, np.max([shares[member] for member in group], axis=0)):
                group.append(number)
                break
        else:
            groups.append([number])
    return groups


def _take_turns(one: np.ndarray, other: np.ndarray) -> bool:
    """Each has, for every row, the share of a piece that is sure of its class."""
    tells, other_tells = one > 0.25, other > 0.25
    are_apart = tells.any() and (tells & other_tells).sum() <= _MOST_OVERLAP * tells.sum()
    return bool(are_apart or np.cov(one, other)[0, 1] < _OPPOSED * one.std() * other.std())
