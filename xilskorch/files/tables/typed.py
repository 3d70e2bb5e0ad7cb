"""Tables whose cells have types of their own: workbooks, Parquet, JSON Lines and DataFrames."""

import io
import json
import zipfile
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from ..._utils.extras import require
from ..._utils.names import unknown
from ..text import plain, read_bytes


def read_workbook(path: Path, sheet: str | None, usual_sheet: str | None) -> tuple[pd.DataFrame, str]:
    """The cells of a sheet by their row's number, and its name."""
    require("tables", "openpyxl")
    contents = io.BytesIO(read_bytes(path))
    try:
        sheets = pd.read_excel(contents, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except zipfile.BadZipFile, KeyError, OSError, SyntaxError:
        raise ValueError(f"{path} is damaged, locked with a password, or no workbook. Save it again.") from None
    filled = {name: cells for name, cells in sheets.items() if not cells.empty} or sheets
    sheet = usual_sheet if sheet is None and usual_sheet in filled else sheet
    names = [name for name in filled if sheet is None or plain(name) == plain(sheet)]
    if not names:
        raise ValueError(f"{path}: {unknown('sheet', sheet, filled)} Set sheet.")
    if len(names) > 1:
        raise ValueError(f"{path} has several sheets: {', '.join(names)}. Name one as sheet.")
    cells = filled[names[0]]
    return cells.set_axis(cells.index + 1), names[0]


def read_parquet(path: Path) -> pd.DataFrame:
    require("tables", "pyarrow")
    contents = io.BytesIO(read_bytes(path))
    try:
        return pd.read_parquet(contents, dtype_backend="numpy_nullable")  # or integers beside a gap would be rounded
    except (ValueError, OSError) as error:
        raise ValueError(f"{path} is damaged or is not Parquet ({error}). Write it again.") from None


def read_json_lines(text: str, path: Path) -> pd.DataFrame:
    """One object in each line, or one list of them. Numbers keep their digits, which pandas would round."""
    is_list = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    for number, line in enumerate([text] if is_list else text.split("\n"), 1):
        if line.strip():
            try:
                found = json.loads(line, parse_int=str, parse_float=str)
            except json.JSONDecodeError as error:
                raise ValueError(f"{path}, line {number + error.lineno - 1}: This is not JSON: {error.msg}.") from None
            records |= dict(enumerate(found, 1)) if is_list else {number: found}
    for number, record in records.items():
        if not isinstance(record, dict):
            raise ValueError(f"{path}, line {number}: Each row must be an object with the columns as its keys.")
    return pd.DataFrame([*records.values()], [*records], dtype=object)


def as_text(values: pd.Series) -> pd.Series:
    """Numbers with a point, dates as in ISO 8601, and "" for what is missing."""
    is_missing = values.isna().to_numpy()
    if pd.api.types.is_float_dtype(values):  # numpy writes a float32 with the digits that it was typed with
        cells: Any = values.to_numpy(getattr(values.dtype, "numpy_dtype", values.dtype), na_value=0)
    else:
        cells = values.to_numpy(object)
    texts = ["" if missing else _written(cell) for cell, missing in zip(cells, is_missing, strict=True)]
    return pd.Series(texts, values.index, object)


def _written(cell: Any) -> str:
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell).strip()
