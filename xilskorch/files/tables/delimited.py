"""Delimited text as cells. pandas reads it, once the separator is known and the quotes are sound."""

import csv
import io
import re
from collections import Counter
from collections.abc import Set
from pathlib import Path

import numpy as np
import pandas as pd

from ..text import plain

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}  # the first wins a tie
NO_SEPARATOR = "\x1f"  # for a file of one column
_SAMPLED_CHARACTERS = 2**17


def separator_of(text: str, names: Set[str], usual: str | None) -> str:
    """`names` are plain names of expected columns, and `usual` is the separator of a file like this one."""
    hint = _excel_hint(text)
    if hint:
        return hint[1]
    sample = text[:_SAMPLED_CHARACTERS]
    first_line = sample.lstrip().partition("\n")[0]
    if {plain(first_line.strip('"'))} == names:
        return NO_SEPARATOR
    is_one_position = len(names) == 1 and min(names).isdecimal()
    if is_one_position and usual and usual not in sample:  # the only column that is wanted of a file without a header
        return NO_SEPARATOR
    evenness = {separator: _evenness(sample, separator) for separator in SEPARATORS}
    best = max(evenness, key=evenness.__getitem__)
    if not evenness[best]:
        return usual or ","
    return usual if usual and evenness.get(usual) == evenness[best] else best


def read_delimited(text: str, separator: str, path: Path) -> tuple[pd.DataFrame, pd.Series]:
    """All cells, and how many each row has, by the line on which it ends. Tab-separated files may lack quoting."""
    hint = _excel_hint(text)
    text = text[hint.end() - 1 :] if hint else text
    misplaced = _misplaced_quote(text, separator)
    if misplaced and separator not in ("\t", NO_SEPARATOR):
        raise ValueError(f'{path}, line {misplaced}: A quote is out of place. Inside a cell, write it as "".')
    quoting = csv.QUOTE_NONE if misplaced else csv.QUOTE_MINIMAL
    unquoted = text if misplaced or '"' not in text else _quoted_cell(separator).sub("", text)
    widths = [1 + line.count(separator) for line in unquoted.split("\n")]
    width, n_lines = max(widths), len(widths)
    if width * n_lines > max(4 * len(text), 10**6):
        raise ValueError(f"{path} has a row of {width} cells, which most others lack. Check its separator and quotes.")
    cells = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        header=None,
        names=range(width),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        quoting=quoting,
    )
    n_breaks = np.zeros(len(cells), int)
    if n_lines <= text.count("\n"):  # some cells have several lines
        n_breaks = np.sum([[cell.count("\n") for cell in column] for _, column in cells.items()], axis=0)
    lines = np.cumsum(n_breaks + 1)
    return cells.set_axis(lines), pd.Series(widths[: len(lines)], lines)


def _excel_hint(text: str) -> re.Match[str] | None:
    return re.match(r'"?sep=(.)"?\n', text)


def _quoted_cell(separator: str) -> re.Pattern[str]:
    """Its group is the closing quote, if that ends the cell."""
    between = re.escape(separator)
    return re.compile(rf'(?<![^{between}\n]) *"[^"]*+(?:""[^"]*+)*+(" *(?![^{between}\n]))?')


def _misplaced_quote(text: str, separator: str) -> int | None:
    """Its line. pandas would drop such a quote, or join rows up to the next one."""
    for cell in _quoted_cell(separator).finditer(text) if '"' in text else ():
        swallows_rows = separator == "\t" and "\t" in cell[0] and "\n" in cell[0]
        if cell[1] is None or swallows_rows:
            return text.count("\n", 0, cell.start()) + 1
    return None


def _evenness(sample: str, separator: str) -> int:
    """How many lines have the most common number of cells, or 0 if that is too few of them."""
    lines = [cells for cells in csv.reader(io.StringIO(sample), delimiter=separator) if any(cells)]
    count = max(Counter(len(cells) for cells in lines if len(cells) > 1).values(), default=0)
    return count if 2 * count >= len(lines) or count > 20 else 0
