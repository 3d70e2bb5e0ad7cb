"""Which of a table's lines names its columns, and which are rows."""

import re
from collections.abc import Set

import pandas as pd

from ..text import plain

_MOST_TITLE_LINES, _SAMPLED_LINES = 20, 200


def header_line(cells: pd.DataFrame, names: Set[str], has_header: bool | None) -> int | None:
    """The header's position among lines that are not empty. `names` are plain names of expected columns.

    Only lines above a header can be a title, so a table without one loses nothing.
    """
    if has_header is False:
        return None
    n_filled = (cells[:_SAMPLED_LINES] != "").sum(axis=1).to_numpy()
    usual = sorted(n_filled)[len(n_filled) // 2]
    full = [place for place, count in enumerate(n_filled[:_MOST_TITLE_LINES]) if count > usual / 2] or [0]
    for place in sorted({0, *full}):
        is_named = names & {*map(plain, cells.iloc[place])}
        if is_named and (place in full or n_filled[place] > 2) and not _recurs(cells, place, names):
            return place
    first = cells.iloc[full[0]].tolist()
    counts_columns = len(first) > 2 and [cell for cell in first if cell] == [*map(str, range(n_filled[full[0]]))]
    if counts_columns or not (_recurs(cells, full[0]) or any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in first)):
        return full[0]
    if not has_header:
        return None
    return full[0] if n_filled[: full[0]].max(initial=0) <= 2 else 0


def distinct_names(names: list[str]) -> list[str]:
    """As pandas names them: "Unnamed: 3" for a blank, and "x.1" for a second x."""
    distinct, taken = [], set()
    for place, name in enumerate(names):
        candidate = name = name or f"Unnamed: {place}"
        count = 0
        while plain(candidate) in taken:
            count += 1
            candidate = f"{name}.{count}"
        distinct.append(candidate)
        taken.add(plain(candidate))
    return distinct


def _recurs(cells: pd.DataFrame, place: int, among: Set[str] | None = None) -> bool:
    """Whether a cell of this line stands again in its column, other than in a copy of the whole line."""
    line = cells.iloc[place]
    is_same = (cells.iloc[place + 1 :] == line).to_numpy()
    counts = [cell != "" and (among is None or plain(cell) in among) for cell in line]
    recurring = is_same[~is_same.all(1)].any(0)[counts]
    return bool(recurring.any() if among is None else recurring.all())
