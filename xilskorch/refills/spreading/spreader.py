"""Learning from some rows' marks what to mark in others: the same thing, or failing that, the same place."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from ..._utils.pausing import pause
from ..._utils.randomness import seeded
from ...data.batch import Batch
from ...data.lazy import SparseMasks
from ...data.masks import has_marks
from ...data.modality import Modality
from ...data.rows import Rows, chunks
from ...data.sources import DatasetItems
from .examples import Examples, Foretelling, by_place
from .finder import ConvFinder, Finder
from .outlining import Outliner
from .planes import Planes
from .pretrained import PretrainedFinder

_MOST_MARKED, _MOST_BLANK, _MOST_UNMARKED = 64, 32, 128  # rows to learn from
_TYPICAL_ROWS = 16  # these many marks tell the size of the thing
_VALUES_PER_PASS = 2**17
_HELD_OUT_SHARE = 0.3
_LEAST_SCORE = 0.2
# Marks that all lie in one corner are foretold best by their place, yet the thing may also turn up in another.
_APPEARANCE_BONUS = 2
_LEAST_FOUND = 0.75
_REMEMBERED = 8


@dataclass(frozen=True)
class Spread:
    """What became of the marks of one kind.

    Attributes
    ----------
    by : {"appearance", "place"}
        Whether the other rows got the marks that their appearance suggests, or borrow marks.
    n_marked : int
        The rows that a person marked.
    appearance, place : float or None
        How well each foretold held-out marks, from 0 (chance) to 1. None if there is only one mark.
    found : float or None
        The share of the held-out marks that the chosen way covered.

    Examples
    --------
    >>> spread = Spread("appearance", n_marked=10, appearance=0.9, place=0.3, found=0.95)
    >>> spread.is_reliable
    True
    """

    by: Literal["appearance", "place"]
    n_marked: int
    appearance: float | None = None
    place: float | None = None
    found: float | None = None

    @property
    def is_reliable(self) -> bool:
        """Whether the spread marks cover the thing well enough to measure reliance with."""
        return (self.found or 0) >= _LEAST_FOUND and getattr(self, self.by) >= _LEAST_SCORE

    def __str__(self) -> str:
        if self.appearance is None:
            return "The other rows borrow the one mark. It takes two to learn what the thing looks like."
        done = "were spread by appearance" if self.by == "appearance" else "are borrowed by the other rows"
        return (
            f"The marks of {self.n_marked} rows {done}. On a scale from 0 to 1, held-out marks were foretold at "
            f"{self.appearance:.2f} by appearance and {self.place:.2f} by place."
        )


class Spreader:
    """It learns from the `kind` of marks on `rows`, of which there must be some. The same rows give the same result."""

    def __init__(self, rows: Rows, kind: str, how: str, modality: Modality) -> None:
        self.kind, rng = kind, np.random.default_rng(0)
        marked, blank = rows.marked_by_hand(kind), rows.left_unmarked(kind)
        given = rows.feedback.get(kind)
        self.shared = torch.from_numpy(given.shared) if isinstance(given, SparseMasks) else torch.tensor(False)
        unmarked = np.setdiff1d(np.arange(len(rows)), [*marked, *blank])
        marked_in_use = rng.permutation(marked)[:_MOST_MARKED]
        seen = np.concatenate([marked_in_use, rng.permutation(blank)[:_MOST_BLANK]])
        self.planes = Planes.of(*self._read(rows, marked_in_use[:_TYPICAL_ROWS]), modality, reduce=how == "auto")
        examples = self._examples(rows, seen)
        others = rng.permutation(unmarked)[:_MOST_UNMARKED]
        other_planes = self._examples(rows, others).planes if len(others) else examples.planes[:0]
        self.place = by_place(examples.marks[examples.is_marked])
        self.outliner, scores = _remembered(examples, other_planes, how)
        self.report = Spread("place" if self.outliner is None else "appearance", len(marked), *scores)

    def suggest(self, x: Tensor) -> Tensor:
        """Masks for some rows, whatever marks they have."""
        if self.outliner is None:
            return self.planes.masks(self.place.expand(len(x), -1, -1, -1), x) | self.shared
        return self.planes.masks(self.outliner(self.planes.values(x)), x) | self.shared

    def masks_for(self, rows: Rows) -> SparseMasks:
        """Masks for all rows of the source. A row that a person has seen keeps what it has."""
        is_seen = np.zeros(len(rows), bool)
        is_seen[[*rows.marked_by_hand(self.kind), *rows.left_unmarked(self.kind)]] = True

        def masks_of(positions: np.ndarray) -> list[np.ndarray]:
            pause()
            batch = rows.batch(positions)
            given = getattr(batch, self.kind)
            masks = self.suggest(batch.x)
            if given is None:
                return [*masks.numpy()]
            given, masks = torch.broadcast_tensors(given, masks)
            return [(given if seen else masks)[row].numpy() for row, seen in enumerate(is_seen[positions])]

        parts = chunks(np.arange(len(rows)), _rows_per_pass(rows))
        pairs = (pair for part in parts for pair in zip(rows.index[part], masks_of(part), strict=True))
        return SparseMasks(pairs, (len(rows.source), *masks_of(np.arange(1))[0].shape))

    def spread_over(self, rows: Rows) -> Rows:
        masks = self.masks_for(rows)
        if isinstance(rows.source, DatasetItems):  # a Dataset may crop or flip a row anew each time that it is read
            return rows.with_derived(self.kind, self._completed, masks.marked)
        return rows.with_masks(self.kind, masks)

    def _read(self, rows: Rows, positions: np.ndarray) -> tuple[Tensor, Tensor]:
        """Some rows, and the marks that they have beyond any that all rows share."""
        batch = rows.batch(positions)
        masks = getattr(batch, self.kind)
        return batch.x, torch.zeros_like(batch.x, dtype=torch.bool) if masks is None else masks.bool() & ~self.shared

    def _examples(self, rows: Rows, positions: np.ndarray) -> Examples:
        """Large photos are read and reduced a few at a time."""
        batches = (self._read(rows, part) for part in chunks(positions, _rows_per_pass(rows)))
        parts = [(self.planes.values(x), self.planes.marks(masks, x)) for x, masks in batches]
        return Examples(*map(torch.cat, zip(*parts, strict=True)))

    def _completed(self, batch: Batch) -> Tensor:
        """A batch's masks, with suggestions for the rows that have none."""
        given, masks = getattr(batch, self.kind), self.suggest(batch.x)
        if given is None:
            return masks
        return torch.where(has_marks(given), given, masks)


def _rows_per_pass(rows: Rows) -> int:
    return max(_VALUES_PER_PASS // math.prod(rows.shape[1:]), 16)


_memory: dict[Any, tuple[Outliner | None, tuple[float, ...]]] = {}


def _remembered(examples: Examples, unmarked: Tensor, how: str) -> tuple[Outliner | None, tuple[float, ...]]:
    """A search's candidates, a revision and its proof all learn from the same marks, so the last results are kept."""
    contents = hashlib.sha256(b"".join(part.numpy().tobytes() for part in (*examples, unmarked))).digest()
    key = contents, examples.planes.shape, how, torch.get_num_threads()  # rounding depends on the threads
    with seeded(0), torch.inference_mode(False):
        if key not in _memory:
            _memory[key] = _learned(examples, unmarked, how)
        if len(_memory) > _REMEMBERED:
            del _memory[next(iter(_memory))]
        return _memory[key]


def _learned(examples: Examples, unmarked: Tensor, how: str) -> tuple[Outliner | None, tuple[float, ...]]:
    """The way to find the thing, or None if its place is the better guide, and the figures of a `Spread`."""
    marked = examples.take(examples.is_marked)
    n_marked = len(marked.marks)
    if n_marked < 2:
        return None, ()
    from_the_others = [by_place(marked.marks[torch.arange(n_marked) != row]) for row in range(n_marked)]
    place = Foretelling.of(torch.cat(from_the_others), marked)

    is_held_out = torch.arange(len(examples.marks)) < round(_HELD_OUT_SHARE * n_marked)  # marked rows come first
    kept, held_out = examples.take(~is_held_out), examples.take(is_held_out)
    sample = torch.cat([examples.planes, unmarked])
    finder: Finder = ConvFinder(sample) if how == "auto" else PretrainedFinder(how, sample)
    finder.learn(kept, unmarked)
    appearance = Foretelling.of(Outliner.of(finder, kept)(held_out.planes), held_out)
    if appearance.score < max(_LEAST_SCORE, place.score / _APPEARANCE_BONUS):
        return None, (appearance.score, place.score, place.found)
    finder.refine(examples, unmarked)
    return Outliner.of(finder, examples), (appearance.score, place.score, appearance.found)
