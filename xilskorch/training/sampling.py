"""The rows that the terms see in a step."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from .._utils.devices import to_device
from ..data.batch import Batch, RowSource
from ..methods.base import Coverage, Method
from ..methods.counterfactual import OnRefills
from ..probe import Network
from .terms import is_auto

_PLAIN_BACKGROUNDS = 0.25  # the share of swapped backgrounds that are one colour
_NEARLY_ALL = 0.95  # with this share of the rows marked, a small batch serves the terms too, which saves a pass


def check_feedback_batch_size(size: Any) -> None:
    is_count = isinstance(size, Integral) and not isinstance(size, bool) and int(size) > 0
    if not (is_count or is_auto(size) or (isinstance(size, str) and size == "all")):
        raise ValueError(f"feedback_batch_size must be 'auto', 'all' or a positive integer, but got {size!r}.")


class FeedbackSampler:
    """Draws from `rows` as `size`, the user's `feedback_batch_size`, says. `augment` changes whatever is drawn.

    With `may_replace`, rows of a batch may give way to their counterexamples, so that their logits are not their own.
    """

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
        may_replace: bool = False,
    ) -> None:
        self.refiller = refiller = network.refiller(rows, rng)
        refiller.augment, refiller.plain_share = augment, _PLAIN_BACKGROUNDS
        self.batch_size, self.class_weight = batch_size, class_weight
        self.task, self.held_share = network.task, network.task.held_share(network.n_logits)
        self.may_replace = may_replace and self.held_share == 1  # the other outputs need the rows as they are
        self.count = int(size) if isinstance(size, Integral) else None
        self.is_auto = is_auto(size)
        self.borrows = self.is_auto and refiller.can_lend
        self.annotated: dict[Any, np.ndarray] = {**refiller.with_feedback, None: refiller.everyone}
        # Drawing a rare class more often has the same mean as weighing its few rows up, and far less noise.
        self.odds = None
        if class_weight is not None and self.borrows:
            self.odds = np.cumsum(class_weight.cpu().double().numpy()[rows.own_targets])

    @cached_property
    def coverage(self) -> Coverage:
        words = self.refiller.rows.marked_words
        return Coverage(
            borrowing=1 - self.refiller.annotated_share if self.borrows else 0.0,
            whole_columns=self.refiller.marks_whole_columns,
            whole_words=words is not None and not words.alternatives,
            one_class=self.task.name == "classification",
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

    def can_pair(self, methods: Collection[Method]) -> bool:
        """Whether the batch's own rows can serve these terms, all with one refill."""
        refills = [method.refill for method in methods if isinstance(method, OnRefills) and method.needs_logits_alone]
        share_one_refill = 0 < len(refills) == len(methods) and all(refill == refills[0] for refill in refills)
        return share_one_refill and self._batch_serves

    @cached_property
    def _batch_serves(self) -> bool:
        """A row that borrows a background may lose its subject, so it makes no pair with the row as it was."""
        if not (self.is_auto and len(self.refiller.annotated)):
            return False
        return self.refiller.annotated_share >= _NEARLY_ALL or (self.borrows and not self.refiller.marks_backgrounds)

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
