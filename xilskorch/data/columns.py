"""Masks for tables, given by feature name."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

import numpy as np

from .._utils.names import unknown
from .masks import Rule


class Columns(Rule):
    """Features by name, by a pattern such as "hospital*", or by position. It marks them in every row.

    Names are matched in any case, with or without the prefix that a `ColumnTransformer` adds. The name of a
    column that was one-hot encoded stands for all of its categories.

    Parameters
    ----------
    columns : str, int or a list of them

    Examples
    --------
    >>> import pandas as pd
    >>> from xilskorch import XILClassifier, models
    >>> X = pd.DataFrame({"age": [0.3, 0.6], "hospital_a": [1.0, 0.0], "hospital_b": [0.0, 1.0]})
    >>> net = XILClassifier(models.MLP, verbose=0).fit(X, ["well", "ill"], masks=Columns("hospital*"))
    """

    def __init__(self, columns: str | int | Iterable[str | int]) -> None:
        self.columns = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
        if not self.columns or not all(isinstance(column, str | Integral) for column in self.columns):
            raise ValueError(f"Columns takes a list of names, patterns or positions, but got {columns!r}.")

    def resolve(self, source: Any, tokenizer: Any, must_match: bool = True) -> np.ndarray:
        table = getattr(source, "arrays", {}).get(None)
        if table is None or len(table.shape) != 2:
            raise ValueError(f"{self!r} needs X as a table (N, features). For other data, give the masks as an array.")
        mask = np.zeros((1, table.shape[1]), bool)
        for column in self.columns:
            if isinstance(column, str):
                mask[0, named(column, source.columns, lambda place: len(np.unique(table[:, place])) <= 2)] = True
            elif -table.shape[1] <= column < table.shape[1]:
                mask[0, column] = True
            else:
                raise ValueError(f"{self!r} has the position {column}, but X has only {table.shape[1]} features.")
        return mask

    def __repr__(self) -> str:
        return f"Columns({self.columns})"


def named(pattern: str, names: list[str] | None, is_binary: Callable[[int], bool] = lambda place: False) -> list[int]:
    """The positions of the features that a name or a pattern stands for."""
    if names is None:
        raise ValueError(
            f"Columns cannot find {pattern!r}, because the X that reaches the estimator has no feature names. Pass a "
            'DataFrame, and in a Pipeline call set_output(transform="pandas").'
        )
    wanted, found = pattern.casefold(), []
    for position, name in enumerate(names):
        parts = name.casefold().split("__")
        forms = ["__".join(parts[start:]) for start in range(len(parts))]
        is_category = any(form.startswith((f"{wanted}_", f"{wanted}=")) for form in forms)
        if any(form == wanted or fnmatchcase(form, wanted) for form in forms) or (is_category and is_binary(position)):
            found.append(position)
    if not found:
        raise ValueError(f"{unknown('feature', pattern, names)}")
    return found
