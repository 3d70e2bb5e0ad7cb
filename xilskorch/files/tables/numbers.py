"""Numbers as they are written in any country."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from .words import MISSING, mapped

NO_NUMBER = (*MISSING, "none", "?", "-", "–", ".")
_CURRENCY = re.compile(r"^([-+]?)[$€£]\s*|\s*[$€£]$")


def parse_numbers(cells: pd.Series, mark: str, exponent_digits: int = 3) -> pd.Series:
    """Numbers with this decimal mark, and with or without thousands, per cent or a currency. The rest is NaN."""
    filled = cells[cells != ""]
    if re.fullmatch(rf"[\d{mark}eE+-]*", "".join(filled.tolist())):
        with suppress(ValueError):  # most columns need nothing but this
            numbers = (filled if mark == "." else filled.str.replace(",", ".")).astype(float)
            return numbers.where(np.isfinite(numbers)).reindex(cells.index)
    grouping = rf"[{'.' if mark == ',' else ','} '’\u00a0\u202f]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+)"
    number = re.compile(
        rf"([-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,{exponent_digits}}})?)\s*(%?)"
    )
    strip = re.compile(grouping).sub

    def value(cell: str) -> float:
        found = number.fullmatch(cell) or number.fullmatch(_CURRENCY.sub(r"\1", cell.replace("−", "-")))
        return float(strip("", found[1]).replace(",", ".")) / (100 if found[2] else 1) if found else np.nan

    numbers = mapped(cells, value).astype(float)
    return numbers.where(np.isfinite(numbers))


def are_codes(cells: pd.Series) -> bool:
    """Whether a number would lose something of one of these cells: a leading zero, or digits past the 15th."""
    joined = "\n".join(cells.tolist())
    return re.search(r"(?m)^(0\d+|\d{16,})$", joined) is not None and re.search(r"\d[.,]\d*[1-9]", joined) is None
