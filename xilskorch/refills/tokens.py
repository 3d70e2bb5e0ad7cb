"""Refills for padded sequences of tokens, where a word can be exchanged, left out or put in."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._utils.devices import to_device
from .._utils.names import canonical
from ..data.batch import Batch, RowSource
from ..data.masks import KINDS
from ..data.padding import FLAGS, Padding
from .refiller import Refill, Refiller, masks_of, sized_like

_EXCHANGED = {"swap": 0.5, "neutral": 0.0}  # the share of rows whose marked tokens are not simply left out
_OF_PLACES = "position_ids", "token_type_ids", "segment_ids", *FLAGS  # entries that stay when a token is exchanged


class TokenRefiller(Refiller):
    """A batch keeps its width, so these suit a module that takes one length only."""

    def __init__(
        self, rows: RowSource, prepare: Callable[[Batch], Batch], rng: np.random.Generator, padding: Padding
    ) -> None:
        super().__init__(rows, prepare, rng)
        self.padding = padding

    def refill(self, batch: Batch, how: Refill) -> Batch:
        """Marked tokens become those of an annotated row, as far as these go, and are left out otherwise."""
        if not isinstance(how, str) or canonical(how) not in _EXCHANGED:
            return super().refill(batch, how)
        marked = self._marked(batch)
        words, counts = self._words_of(self._draw_lenders(len(batch)))
        is_exchanged = self.rng.random(len(batch), dtype=np.float32) < _EXCHANGED[canonical(how)]
        self.last_donors = np.where(is_exchanged, self.last_donors, -1)
        counts = counts * to_device(torch.from_numpy(is_exchanged), counts.device)[:, None]
        rank = marked.cumsum(1) - 1
        filled = marked & (rank < counts)
        hidden = marked & ~filled
        emptied = (hidden == self.padding.present(batch)).all(1, keepdim=True)  # a model needs one token at least
        hidden &= ~(emptied & (rank == 0))
        refilled = self.padding.hide(_with_words(batch, filled, words, rank), hidden)
        # The gaps are closed, or the row's length would still tell that something was there.
        return self._finished(_reordered(refilled, (hidden != self._pads_left).argsort(dim=1, stable=True)), batch)

    def lend(self, batch: Batch) -> Batch:
        """Put an annotated row's marked tokens into each row that has none, at a random place."""
        if not len(self.annotated) or self.annotated_share == 1:
            return batch
        if not self._pads_left:
            return self._finished(self._with_lent_words(batch), batch)
        lent = self._with_lent_words(_reordered(batch, (~self.padding.present(batch)).argsort(dim=1, stable=True)))
        return self._finished(_reordered(lent, self.padding.present(lent).argsort(dim=1, stable=True)), batch)

    def _with_lent_words(self, batch: Batch) -> Batch:
        """For rows that are padded on the right."""
        own, width = masks_of(batch), batch.x.shape[1]
        lenders = self._draw_lenders(len(batch))
        words, counts = self._words_of(lenders)
        start, end = _extent(self.padding.present(batch))
        opens, closes = (int(token is not None) for token in self._frame)
        counts = counts.minimum((width - start - opens - closes + 1) // 2).clamp_min(0) * ~own.any(1, keepdim=True)
        new_end = (end + counts).clamp_max(width)  # a full row loses its last words
        first, last = start + opens, new_end - closes - counts
        if self._holds_pairs:
            first, last = self._in_the_same_text(batch, lenders, first, last)
        place = first + (self.uniform(counts.shape, counts.device) * (last - first + 1).clamp_min(1)).long()
        at = torch.arange(width, device=own.device).expand_as(own)
        new = (at >= place) & (at < place + counts)
        source = torch.where(new, place.minimum(end - 1), torch.where(at < place, at, at - counts))
        source = torch.where(at == new_end - 1, end - 1, source) if closes else source
        batch = _with_words(_reordered(batch, source), new, words, at - place)
        rewards = None if batch.reward_masks is None else batch.reward_masks * ~new
        return replace(batch, masks=own + new, reward_masks=rewards)

    def _finished(self, changed: Batch, original: Batch) -> Batch:
        return self.prepare(self.padding.recounted(changed, original))

    def _in_the_same_text(self, batch: Batch, lenders: Batch, first: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
        """The first and the last place for lent words, narrowed to that text of the pair in which they stood."""
        is_second = (self._marked(lenders) & (self._dividers(lenders).cumsum(1) > 0)).any(1, keepdim=True)
        dividers = self._dividers(batch)
        (start, end), is_pair = _extent(dividers), dividers.any(1, keepdim=True)
        return first.where(~(is_pair & is_second), end.minimum(last)), last.where(
            ~is_pair | is_second, start.minimum(last)
        )

    def _dividers(self, batch: Batch) -> Tensor:
        """Where the token that closes a row also stands within it, as it does between the texts of a pair."""
        present = self.padding.present(batch)
        return ((batch.x == self._frame[1]) & present).scatter(1, _extent(present)[1] - 1, False)

    @cached_property
    def _holds_pairs(self) -> bool:
        is_closed = self._frame[1] is not None and self._frame[0] != self._frame[1]
        return is_closed and bool(self._dividers(self.sample).any(1).all())

    def _draw_lenders(self, count: int) -> Batch:
        return self.draw_donors(self.annotated if len(self.annotated) else self.everyone, count)

    def _words_of(self, donors: Batch) -> tuple[Batch, Tensor]:
        """The rows with their marked tokens moved to the front, and a column of the numbers of those."""
        marked = self._marked(donors)
        return _reordered(donors, (~marked).argsort(dim=1, stable=True)), marked.sum(1, keepdim=True)

    def _marked(self, batch: Batch) -> Tensor:
        marked = masks_of(batch) > 0
        start, end = _extent(self.padding.present(batch))
        for place, token in zip((start, end - 1), self._frame, strict=True):
            if token is not None:
                marked = marked.scatter(1, place, marked.gather(1, place) & (batch.x.gather(1, place) != token))
        return marked

    @cached_property
    def _pads_left(self) -> bool:
        return self.padding.on_the_left or not self.padding.present(self.sample)[:, 0].all()

    @cached_property
    def _frame(self) -> list[int | None]:
        """The tokens that open and close every row, such as [CLS] and [SEP]. They are never touched."""
        start, end = _extent(self.padding.present(self.sample))
        seen = (self.sample.x.gather(1, place).unique() for place in (start, end - 1))
        return [int(tokens) if len(tokens) == 1 else None for tokens in seen]


class WordSwapper(TokenRefiller):
    """For `Words(..., swap=True)`: a marked word becomes another of the list, and none is left out or put in."""

    can_lend = False

    def refill(self, batch: Batch, how: Refill) -> Batch:
        if not (isinstance(how, str) and canonical(how) == "swap"):
            return super().refill(batch, how)
        alternatives = self.rows.marked_words.alternatives if self.rows.marked_words else []
        self.last_donors = self.rng.integers(len(alternatives), size=len(batch))
        start, end = _extent(self.padding.present(batch))
        facts = torch.cat([start, end, self._marked(batch)], 1).tolist()
        plans = [
            self._plan(marked, first, last, alternatives[choice])
            for (first, last, *marked), choice in zip(facts, self.last_donors, strict=True)
        ]
        source, tokens = to_device(torch.tensor(plans), batch.x.device).unbind(2)
        moved = _reordered(batch, source.clamp_min(0))
        moved = replace(moved, x=torch.where(tokens >= 0, tokens, moved.x))
        return self._finished(self.padding.hide(moved, source < 0), batch)

    def lend(self, batch: Batch) -> Batch:
        self.last_donors = np.full(len(batch), -1)
        return batch

    def _plan(self, marked: list[int], start: int, end: int, word: list[int]) -> list[tuple[int, int]]:
        """For each position of a row, the old position that it takes after, and its new token. -1 is none."""
        plan: list[tuple[int, int]] = []
        for is_marked, run in groupby(range(start, end), marked.__getitem__):
            places = list(run)
            plan += [(places[0], token) for token in word] if is_marked else [(place, -1) for place in places]
        if len(plan) > len(marked):  # a full row loses its last words, but not the token that closes it
            closing = [] if self._frame[1] is None else plan[-1:]
            plan = plan[: len(marked) - len(closing)] + closing
        padding = [(-1, -1)] * (len(marked) - len(plan))
        return padding + plan if self._pads_left else plan + padding


def _reordered(batch: Batch, source: Tensor) -> Batch:
    """Each position gets what was at `source`."""

    def moved(values: Any) -> Any:
        return _at(values, source) if values is not None and values.shape[:2] == source.shape else values

    others = {key: values if key == "position_ids" else moved(values) for key, values in batch.others.items()}
    return replace(batch, others=others, **{name: moved(getattr(batch, name)) for name in ("x", *KINDS)})


def _with_words(batch: Batch, where: Tensor, words: Batch, places: Tensor) -> Batch:
    """Some positions get the token at `places` in `words`, with what X says of it, such as its tag or its letters."""
    places = places.clamp(0, words.x.shape[1] - 1)

    def filled(own: Tensor, theirs: Tensor) -> Tensor:
        return torch.where(where.view(*where.shape, *[1] * (own.ndim - 2)), sized_like(_at(theirs, places), own), own)

    of_tokens = [
        key for key, values in batch.others.items() if values.shape[:2] == where.shape and key not in _OF_PLACES
    ]
    others = batch.others | {key: filled(batch.others[key], words.others[key]) for key in of_tokens}
    return replace(batch, x=filled(batch.x, words.x), others=others)


def _at(values: Tensor, places: Tensor) -> Tensor:
    return values[torch.arange(len(values), device=values.device)[:, None], places]


def _extent(present: Tensor) -> tuple[Tensor, Tensor]:
    """Columns of each row's first position and of the one after its last."""
    return present.int().argmax(1, keepdim=True), present.shape[1] - present.flip(1).int().argmax(1, keepdim=True)
