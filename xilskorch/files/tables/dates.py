"""Dates as days since 1970, in the spellings of ISO 8601, of spreadsheets and of prose."""

import re
import warnings

import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?P<time>,?[ T]+\d{1,2}:\d\d.*)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_YEAR, _DAY = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = re.compile(rf"(?P<year>\d{{4}})([-/.])(?P<month>\d{{1,2}})\2(?P<day>\d{{1,2}}){_TIME}")
_YEAR_LAST = re.compile(rf"(?P<first>\d{{1,2}})(?P<mark>[-/]|\. ?)(?P<second>\d{{1,2}})(?P=mark){_YEAR}{_TIME}")
_UNAMBIGUOUS = (
    _YEAR_FIRST,
    re.compile(r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)"),
    re.compile(r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)"),
    re.compile(rf"(?i){_WEEKDAY}{_DAY}[- ](?P<month>{_MONTH})[-, ]+{_YEAR}{_TIME}"),
    re.compile(rf"(?i){_WEEKDAY}(?P<month>{_MONTH}) {_DAY},? {_YEAR}{_TIME}"),
    re.compile(rf"(?i)(?P<month>{_MONTH})[- ]{_YEAR}"),
)
_MONTH_NUMBERS = {name: number for number, name in enumerate(re.findall(r"[a-z]{3}", _MONTH), 1)}
USUAL_YEAR = 1980  # years of two digits lie within fifty of it, as they do in Excel


def order_shown(cells: pd.Series) -> set[bool]:
    """Whether the day comes first, by each date that shows it. One with points always has it there."""
    orders = set()
    for found in filter(None, map(_YEAR_LAST.fullmatch, cells.unique())):
        if int(found["second"]) > 12:
            orders.add(False)
        elif int(found["first"]) > 12 or "." in found["mark"]:
            orders.add(True)
    return orders


def has_short_years(cells: pd.Series) -> bool:
    return any(len(parts["year"]) == 2 for parts in filter(None, map(_parts, cells.unique())))


def parse_dates(cells: pd.Series, day_first: bool, around: int = USUAL_YEAR) -> pd.Series:
    """NaN for what is no date. A time with a zone is taken in UTC."""
    codes, distinct = pd.factorize(cells)
    standard = pd.Series([_standard(cell, day_first, around) for cell in distinct], dtype=object)
    moments = _days(standard, "ISO8601")
    others = standard[moments.isna() & standard.str.contains(":")]  # such as 3:05 PM
    moments[others.index] = _days(others, "mixed")
    return pd.Series(moments.to_numpy()[codes], cells.index)


def _days(dates: pd.Series, form: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):  # of a zone that it does not know, which then gives no date
        moments = pd.to_datetime(dates, format=form, errors="coerce", utc=True)
    return (moments - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds() / 86_400


def _parts(cell: str) -> dict[str, str] | None:
    found = next(filter(None, (pattern.fullmatch(cell) for pattern in (*_UNAMBIGUOUS, _YEAR_LAST))), None)
    is_version = re.fullmatch(r"\d\.\d+\.\d\d|\d+\.\d\.\d\d", cell)
    return None if found is None or is_version else found.groupdict("")


def _standard(cell: str, day_first: bool, around: int) -> str:
    parts = _parts(cell)
    if parts is None:
        return ""
    if "first" in parts:
        day, month = (parts["first"], parts["second"]) if day_first else (parts["second"], parts["first"])
    else:
        day, month = parts.get("day", "1"), parts["month"]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year = around - 50 + (year - around + 50) % 100
    number = int(month) if month.isdecimal() else _MONTH_NUMBERS[month[:3].lower()]
    if not (1 <= number <= 12 and 1 <= int(day) <= 31):
        return ""
    return f"{year:04}-{number:02}-{int(day):02} {parts.get('time', '').lstrip(', T')}".strip()
