"""Some rows as tensors."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from torch import Tensor

from .masks import KINDS


@dataclass
class Batch:
    """Some rows as tensors. `x` is the input that masks and explanations describe."""

    x: Tensor
    key: str | None = None  # the keyword of x, if X is a dict
    others: dict[str, Tensor] = field(default_factory=dict)  # the rest of that dict
    masks: Tensor | None = None  # both kinds broadcast against x
    reward_masks: Tensor | None = None
    y: Any = None  # the labels that a DataLoader gave with this batch
    target: Tensor | None = None  # the output that belongs to each row's label
    weights: Tensor | None = None  # how much each row's label counts in a term
    present: Tensor | None = None  # False on padding; it broadcasts against x
    probe: Any = None  # the handover from the estimator's `infer` to its `get_loss`
    unread: list[Any] | None = None  # if it is a list, `get_loss` leaves its losses here and does not fetch them

    def __len__(self) -> int:
        return len(self.x)

    @property
    def inputs(self) -> Tensor | dict[str, Tensor]:
        """The rows in the form of the user's X."""
        return self.x if self.key is None else {self.key: self.x, **self.others}

    def take(self, index: Tensor) -> Self:
        per_row = {name: getattr(self, name) for name in ("x", "target", "weights", "present", *KINDS)}
        taken: dict[str, Any] = {name: value[index] for name, value in per_row.items() if value is not None}
        return replace(self, others={key: value[index] for key, value in self.others.items()}, **taken)
