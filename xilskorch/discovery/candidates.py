"""What a search of the data gives, before any model is asked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from torch import Tensor

from ..data.rows import Rows
from .association import Association

Kind = Literal["patch", "background", "span", "words", "column", "property"]
# It takes rows, the rows of other classes that are paired with them, and the places of both in the sample.
Change = Callable[[Tensor, Tensor, np.ndarray, np.ndarray], Tensor]


@dataclass(frozen=True)
class Candidate:
    name: str
    kind: Kind
    association: Association
    rows: np.ndarray  # the positions of its clearest examples
    masks_of: Callable[[Rows], Any] | None = None
    tested_masks_of: Callable[[Rows], Any] | None = None  # for its effect, if other suspects lie within its masks
    change: Change | None = None  # how a property is exchanged
    favoured: np.ndarray | None = None  # for words, the class that they suggest in each row of the sample, or -1
    stands_for: tuple[str, ...] = ()  # the marked columns of which it is a proxy
    columns: tuple[str, ...] = ()  # the names of a table's own columns that it consists of
    side: int | None = None  # the text of a pair that it consists of
    label: Any = None  # the column of y that it gives away, if y has several
    roams: bool = False
    prior: float = 1.0  # how much it looks like a shortcut, apart from the evidence
