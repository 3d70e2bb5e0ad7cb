"""Delimited text as people save it: its separator, its header, and which lines are rows."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

SEPARATORS = "\t;,|"  # the first wins a tie
_SAMPLED_CHARACTERS = 2**17
Lines = list[tuple[int, list[str]]]


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not text in UTF-8. Save it as "CSV UTF-8".') from None
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_cells(path: Path, names: Iterable[str], header: bool | None) -> tuple[pd.DataFrame, str, bool]:
    """The cells as strings by line number, the separator, and whether there is a header.

    A line that has one of `names` is the header. Without one, columns are named by their position.
    """
    text = read_text(path)
    hint = re.match(r'"?sep=(.)"?\n', text)
    if hint:  # as Excel writes it
        separator, text = hint[1], text[hint.end() - 1 :]
    else:
        separator = max(SEPARATORS, key=lambda option: _evenness(text[:_SAMPLED_CHARACTERS], option))
    lines = _split(text, separator, path)
    if not lines:
        raise ValueError(f"{path} is empty.")
    lines, is_named = _below_title(lines, {*map(plain, names)})
    header = (is_named or _looks_like_a_header(lines)) if header is None else header
    width = len(lines[0][1])
    for number, cells in lines:
        if any(cells[width:]):
            raise ValueError(
                f"{path}, line {number}: This row has {len(cells)} cells, but the first has {width}. "
                f"Put a cell that holds {separator!r} in quotes."
            )
    frame = pd.DataFrame([cells[:width] for _, cells in lines], [number for number, _ in lines], dtype=object)
    frame = frame.fillna("")
    frame = frame.loc[:, (frame != "").any()[::-1].cummax()[::-1]]  # without the empty columns at its end
    frame = _named(frame, path) if header else frame.rename(columns=str)
    if frame.empty:
        raise ValueError(f"{path} has a header and no rows. If it has no header, set header: false.")
    return frame, separator, header


def plain(name: str) -> str:
    """A name without its case, spacing, full stop and form of Unicode."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split()).removesuffix(".")


def _evenness(sample: str, separator: str) -> int:
    """How many lines have the most common number of cells. A title or a header is less likely to have a stray one."""
    lines = [cells for cells in csv.reader(io.StringIO(sample), delimiter=separator) if any(cells)]
    widths = Counter(len(cells) for cells in lines if len(cells) > 1)
    count = max(widths.values(), default=0)
    return count if 2 * count >= len(lines) or count > 20 else int(separator == ",") - 1


def _split(text: str, separator: str, path: Path) -> Lines:
    """The lines that are not empty. Tab-separated files come with and without quoting."""

    def read(**options: object) -> Lines:
        reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, **options)  # type: ignore[arg-type]
        lines: Lines = []
        usual_limit = csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        try:
            lines.extend((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        except csv.Error:
            number = lines[-1][0] + 1 if lines else 1
            raise ValueError(
                f'{path}, line {number}: A quote is out of place. Inside a cell, write it as "".'
            ) from None
        finally:
            csv.field_size_limit(usual_limit)
        return [(number, cells) for number, cells in lines if any(cells)]

    try:
        lines = read(skipinitialspace=True)
        if separator != "\t" or not any("\t" in cell and "\n" in cell for _, cells in lines for cell in cells):
            return lines
    except ValueError:
        if separator != "\t":
            raise
    return read(quoting=csv.QUOTE_NONE)


def _below_title(lines: Lines, names: set[str]) -> tuple[Lines, bool]:
    """The lines from the header or the first row on, and whether that has one of the names."""
    filled = [sum(map(bool, cells)) for _, cells in lines[:200]]
    usual = sorted(filled)[len(filled) // 2]
    full = [start for start, count in enumerate(filled[:20]) if count > usual / 2] or [0]
    named = [start for start in full if names & {*map(plain, lines[start][1])}]
    return lines[(named or full)[0] :], bool(named)


def _looks_like_a_header(lines: Lines) -> bool:
    """A header's cells are neither numbers nor found again in their columns."""
    (_, first), *rest = lines
    recurs = any(cell == other != "" for _, cells in rest for cell, other in zip(first, cells, strict=False))
    return not (recurs or any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in first))


def _named(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    names, frame = frame.iloc[0].tolist(), frame.iloc[1:]
    repeated = [name for name, count in Counter(map(plain, filter(None, names))).items() if count > 1]
    if repeated:
        raise ValueError(f"{path} has several columns named {repeated[0]!r}. Give each a name of its own.")
    again = (frame == names).all(axis=1)
    if again.any():
        raise ValueError(f"{path}, line {again.idxmax()}: The header stands here again. Delete this line.")
    return frame.set_axis([name or f"Unnamed: {place}" for place, name in enumerate(names)], axis=1)
