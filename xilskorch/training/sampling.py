"""The rows that the terms see in a step."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from .._utils.devices import to_device
from ..data.batch import Batch
from ..methods.base import Method
from ..refills.refiller import Refiller
from .terms import is_auto

_NEARLY_ALL = 0.95  # with this share of the rows marked, a small batch serves the terms too, which saves a pass


class FeedbackSampler:
    """What `feedback_batch_size` means for the training rows of `refiller`."""

    def __init__(self, refiller: Refiller, size: Any, batch_size: int, class_weight: Tensor | None) -> None:
        is_count = isinstance(size, Integral) and not isinstance(size, bool) and int(size) > 0
        if not (is_count or is_auto(size) or (isinstance(size, str) and size == "all")):
            raise ValueError(f"feedback_batch_size must be 'auto', 'all' or a positive integer, but got {size!r}.")
        self.refiller, self.batch_size, self.class_weight = refiller, batch_size, class_weight
        self.count, self.is_auto = int(size) if is_count else None, is_auto(size)
        self.borrows = self.is_auto and refiller.can_lend
        self.annotated: dict[Any, np.ndarray] = {**refiller.with_feedback, None: refiller.everyone}
        # FeedbackSampler a rare class more often has the same mean as weighing its few rows up, and far less noise.
        self.odds = None
        if class_weight is not None and self.borrows and (targets := refiller.rows.targets) is not None:
            self.odds = np.cumsum(class_weight.double().numpy()[targets[refiller.rows.index]])

    @property
    def borrowing(self) -> float:
        """The share of the drawn rows that borrow a mask."""
        return 1 - len(self.refiller.annotated) / len(self.refiller.everyone) if self.borrows else 0.0

    def rows_for(self, methods: Sequence[Method]) -> int | None:
        """The number of rows to draw in each step, or None for those of the batch."""
        if not self.is_auto:
            return self.count
        # A term on an explanation costs several passes per row. One on the logits needs the rows to tame its noise.
        rows = min(max(32, self.batch_size // 8), self.batch_size)
        if all(method.default_lam is None for method in methods):
            return (rows + 1) // 2
        fewest_marked = min(len(self.annotated[method.feedback]) for method in methods)
        batch_will_do = rows == self.batch_size and fewest_marked >= _NEARLY_ALL * len(self.refiller.everyone)
        return None if batch_will_do and self.class_weight is None else rows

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
