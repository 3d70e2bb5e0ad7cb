"""Runs that stand for many: sets of combinations, and sweeps."""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import Any

from pydantic import Field, PositiveInt

from .._utils.strict import Strict

MOST_JOBS = 100_000


class Combinations(Strict):
    """Every set of so many of the terms. By default, sets of all sizes."""

    of: list[Any] = Field(min_length=1)
    sizes: list[PositiveInt] | None = None

    @property
    def lengths(self) -> list[int]:
        return self.sizes or [*range(1, len(self.of) + 1)]


def count(sets: Combinations | None, sweep: dict[str, list[Any]]) -> int:
    n_sets = sum(math.comb(len(sets.of), size) for size in sets.lengths) if sets else 1
    return n_sets * math.prod(map(len, sweep.values()))


def variants(
    name: str, xil: Any, sets: Combinations | None, sweep: dict[str, list[Any]]
) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each one's name, terms and further parameters. A run's own terms join every combination."""
    named = [(name, xil)]
    if sets:
        shared_terms = xil if isinstance(xil, list) else [] if xil is None else [xil]
        chosen = ([*terms, *shared_terms] for size in sets.lengths for terms in combinations(sets.of, size))
        named = [(f"{name}/{'+'.join(map(_term_name, terms))}", terms) for terms in chosen]
    for (title, terms), values in product(named, product(*sweep.values())):
        params = dict(zip(sweep, values, strict=True))
        setting = ", ".join(
            f"{key.removeprefix('xil__').replace('__', ' ')}={str(value).removesuffix('.0')}"
            for key, value in params.items()
        )
        yield f"{title} ({setting})" if params else title, terms, params


def _term_name(term: Any) -> str:
    if isinstance(term, dict):
        return str(term.get("name") or term.get("class")).rpartition(".")[2]
    return _term_name(term[0]) if isinstance(term, list) and term else str(term)
