"""Writing files so that neither a crash nor a later run loses anything."""

import csv
import itertools
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd


def write_whole(path: Path, contents: bytes) -> None:
    """The file is then either as it was, or complete."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.part")  # the processes of one fit may all save its model
    try:
        with partial.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


def set_aside(folder: Path, names: Iterable[str]) -> Path | None:
    """Move those of the files that exist to `earlier-1`, or the next free number, and return that folder."""
    existing = [name for name in names if (folder / name).exists()]
    if not existing:
        return None
    candidates = (folder / f"earlier-{number}" for number in itertools.count(1))
    target = next(path for path in candidates if not path.exists())
    for name in existing:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).rename(target / name)
    return target


def as_csv(frame: pd.DataFrame) -> str:
    """Text is quoted, whatever a spreadsheet takes for the separator, and is never run as a formula."""
    safe = frame.map(_as_text).rename(columns=_as_text)
    return safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def _as_text(value: Any) -> Any:
    is_formula = isinstance(value, str) and (value.lstrip().startswith((*"=+-@",)) or value.startswith((*"\t\r",)))
    return f"'{value}" if is_formula else value
