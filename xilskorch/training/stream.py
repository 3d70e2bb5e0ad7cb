"""Rows to draw from when there is no data set, only one batch after another."""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._utils.devices import to_device
from ..data.batch import Batch, MarkedWords
from ..data.masks import KINDS, has_marks
from ..data.padding import Padding
from ..refills.refiller import sized_like

_ENOUGH_ROWS, _ENOUGH_MARKED = 8, 4  # a batch with as many needs no earlier rows
_REMEMBERED = 32  # rows, and as many marked ones


class RowsAtHand:
    """A prepared batch as a `RowSource`. The rows past `length` only lend their marks."""

    most_surveyed = 64  # each step surveys anew

    def __init__(self, rows: Batch, length: int, marked_words: MarkedWords | None) -> None:
        self.rows, self.length, self.marked_words = rows, length, marked_words
        self.shape = (length, *rows.x.shape[1:])

    def __len__(self) -> int:
        return self.length

    @cached_property
    def annotated(self) -> dict[str, np.ndarray]:
        given = {kind: getattr(self.rows, kind) for kind in KINDS if getattr(self.rows, kind) is not None}
        return {kind: np.flatnonzero(has_marks(masks).cpu().numpy()) for kind, masks in given.items()}

    @property
    def own_targets(self) -> np.ndarray:
        return self.rows.known_target[: self.length].cpu().numpy()

    def batch(self, positions: Sequence[int] | np.ndarray) -> Batch:
        return self.rows.take(to_device(torch.as_tensor(positions), self.rows.x.device))


class RecentRows:
    """The last rows of a stream, and its last marked ones, for a batch that has too few of either.

    They are no part of a checkpoint, which must not hold training data.
    """

    def __init__(self) -> None:
        self.rows: deque[Batch] = deque()
        self.marked: dict[str, deque[Batch]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Nor are they part of a pickle."""
        return RecentRows, ()

    def topped_up(self, current: RowsAtHand, padding: Padding | None) -> RowsAtHand:
        """The batch with the earlier rows that it needs. It is remembered in turn."""
        earlier = [*self.rows] if len(current) < _ENOUGH_ROWS else []
        lenders = [
            batch
            for kind, batches in self.marked.items()
            if len(current.annotated.get(kind, ())) < min(_ENOUGH_MARKED, len(current))
            for batch in batches
        ]
        kept = _copy_of(current, np.arange(len(current)))
        _remember(self.rows, kept)
        for kind, positions in current.annotated.items():
            if len(positions):
                marked = kept if len(positions) == len(current) else _copy_of(current, positions)
                _remember(self.marked.setdefault(kind, deque()), marked)
        if not earlier and not lenders:
            return current
        rows = _joined([current.rows, *earlier, *lenders], padding)
        return RowsAtHand(rows, len(current) + sum(map(len, earlier)), current.marked_words)


@torch.no_grad()
def _copy_of(rows: RowsAtHand, positions: np.ndarray) -> Batch:
    return rows.batch(positions[:_REMEMBERED])


def _remember(batches: deque[Batch], new: Batch) -> None:
    batches.append(new)
    while sum(map(len, batches)) - len(batches[0]) >= _REMEMBERED:
        batches.popleft()


def _joined(batches: list[Batch], padding: Padding | None) -> Batch:
    """One batch. Padded rows get the width of the widest, and any others the size of the first batch's."""
    if padding is not None:
        width = max(batch.x.shape[1] for batch in batches)
        on_the_left = padding.on_the_left or any(not padding.present(batch)[:, 0].all() for batch in batches)
        batches = [padding.widened(batch, width, on_the_left) for batch in batches]
    first = batches[0]

    def join(parts: list[Tensor]) -> Tensor:
        return torch.cat([sized_like(part, parts[0]) for part in parts])

    masks: dict[str, Any] = {}
    for kind in KINDS:
        given = [getattr(batch, kind) for batch in batches]
        shapes = [sized_like(given_masks, first.x).shape[1:] for given_masks in given if given_masks is not None]
        if shapes:
            blank = next(given_masks for given_masks in given if given_masks is not None).new_zeros(
                torch.broadcast_shapes(*shapes)
            )
            parts = [blank if given_masks is None else sized_like(given_masks, first.x) for given_masks in given]
            masks[kind] = torch.cat([part.expand(len(b), *blank.shape) for part, b in zip(parts, batches, strict=True)])
    return Batch(
        join([batch.x for batch in batches]),
        first.key,
        {key: join([batch.others[key] for batch in batches]) for key in first.others},
        target=torch.cat([batch.known_target for batch in batches]),
        sample_weight=_joined_weights(batches),
        **masks,
    )


def _joined_weights(batches: list[Batch]) -> Tensor | None:
    """A batch that came without any counts 1 for each row."""
    given = next((batch.sample_weight for batch in batches if batch.sample_weight is not None), None)
    if given is None:
        return None
    return torch.cat([given.new_ones(len(one)) if one.sample_weight is None else one.sample_weight for one in batches])
