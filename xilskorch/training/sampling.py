"""The rows that the terms see in a step."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from .._utils.devices import to_device
from ..data.batch import Batch, RowSource
from ..methods.base import Coverage, Method
from ..probe import Network
from .terms import is_auto

_PLAIN_BACKGROUNDS = 0.25  # the share of swapped backgrounds that are one colour
_NEARLY_ALL = 0.95  # with this share of the rows marked, a small batch serves the terms too, which saves a pass


def check_feedback_batch_size(size: Any) -> None:
    is_count = isinstance(size, Integral) and not isinstance(size, bool) and int(size) > 0
    if not (is_count or is_auto(size) or (isinstance(size, str) and size == "all")):
        raise ValueError(f"feedback_batch_size must be 'auto', 'all' or a positive integer, but got {size!r}.")


class FeedbackSampler:
    """Draws from `rows` as `size`, the user's `feedback_batch_size`, says. `augment` changes whatever is drawn."""

    def __init__(
        self,
        network: Network,
        rows: RowSource,
        rng: np.random.Generator,
        *,
        size: Any,
        batch_size: int,
        class_weight: Tensor | None = None,
        augment: Callable[[Batch], Batch] = lambda batch: batch,
    ) -> None:
        self.refiller = refiller = network.refiller(rows, rng)
        refiller.augment, refiller.plain_share = augment, _PLAIN_BACKGROUNDS
        self.batch_size, self.class_weight = batch_size, class_weight
        self.count = int(size) if isinstance(size, Integral) else None
        self.is_auto = is_auto(size)
        self.borrows = self.is_auto and refiller.can_lend
        self.annotated: dict[Any, np.ndarray] = {**refiller.with_feedback, None: refiller.everyone}
        # Drawing a rare class more often has the same mean as weighing its few rows up, and far less noise.
        self.odds = None
        if class_weight is not None and self.borrows:
            self.odds = np.cumsum(class_weight.cpu().double().numpy()[rows.own_targets])

    @property
    def coverage(self) -> Coverage:
        words = self.refiller.rows.marked_words
        return Coverage(
            borrowing=1 - self.refiller.annotated_share if self.borrows else 0.0,
            whole_columns=self.refiller.marks_whole_columns,
            whole_words=words is not None and not words.alternatives,
        )

    def drawable_kinds(self, methods: Iterable[Method]) -> list[str | None]:
        """The kinds of mask that these methods take and that some row has."""
        return [kind for kind in kinds_for(methods) if len(self.annotated.get(kind, ()))]

    def rows_for(self, methods: Collection[Method]) -> int | None:
        """The number of rows to draw in each step, or None for those of the batch."""
        if not self.is_auto:
            return self.count
        # A term on an explanation costs several passes per row. One on the logits needs the rows to tame its noise.
        rows = min(max(32, self.batch_size // 8), self.batch_size)
        if all(method.default_lam is None for method in methods):
            return (rows + 1) // 2
        marked = [self.annotated.get(method.feedback, np.arange(0)) for method in methods]
        batch_will_do = rows == self.batch_size and min(map(self.refiller.share_of, marked)) >= _NEARLY_ALL
        return None if batch_will_do and self.class_weight is None else rows

    def for_step(self, batch: Batch, kinds: Sequence[str | None], size: int) -> Batch:
        """The rows for the terms. Words' counterexamples carry the training, so there each row has its turn."""
        if self.borrows and self.coverage.whole_words and list(kinds) == ["masks"] and size >= len(batch):
            return self.refiller.lend(self.weighed(batch))
        return self.draw(kinds, size)

    def draw(self, kinds: Sequence[str | None], size: int) -> Batch:
        """Equally many rows for each kind of mask. Reward masks cannot be borrowed."""
        refiller, parts, n_by_weight = self.refiller, [], 0
        for kind, share in zip(kinds, np.array_split(range(max(size, len(kinds))), len(kinds)), strict=True):
            if not (self.borrows and kind == "masks"):
                parts.append(refiller.pick(self.annotated[kind], len(share)))
            elif self.odds is None:
                parts.append(refiller.pick(refiller.everyone, len(share)))
            else:
                n_by_weight = len(share)
                parts.insert(0, np.searchsorted(self.odds, refiller.rng.random(len(share)) * self.odds[-1], "right"))
        batch = self.weighed(refiller.read(np.concatenate(parts)))
        if batch.weights is not None:
            batch.weights[:n_by_weight] = 1
        return refiller.augment(refiller.lend(batch) if self.borrows and "masks" in kinds else batch)

    def weighed(self, batch: Batch) -> Batch:
        if self.class_weight is None:
            return batch
        return replace(batch, weights=to_device(self.class_weight, batch.x.device)[batch.target])


def kinds_for(methods: Iterable[Method]) -> list[str | None]:
    """The kinds of mask that these methods take. None stands for any rows."""
    return sorted({method.feedback for method in methods}, key=str)
