"""Labels, ids and codes. They stay as they were typed, and only a later file's are matched to them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from ..text import plain

MISSING = "", "na", "n/a", "nan", "null", "#n/a"
_ANSWERS = dict.fromkeys(("y", "yes", "true"), "yes") | dict.fromkeys(("n", "no", "false"), "no")


def as_labels(words: Iterable[str]) -> np.ndarray:
    """Integers, if that loses nothing of how they were typed."""
    labels = np.array([unicodedata.normalize("NFC", word) for word in words], object)
    are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in set(labels))
    return labels.astype(np.int64) if are_integers else labels


def spellings(words: Iterable[str], known: Iterable[str]) -> dict[str, list[str]]:
    """For each word, those of the `known` ones that it may stand for after a spreadsheet or a person has retyped it."""
    known = [*known]
    has_both_answers = {"yes", "no"} <= {_ANSWERS.get(plain(word)) for word in known}

    def gist(word: str) -> str:
        word = plain(word)
        if re.fullmatch(r"\d+(\.\d+|,00?)?", word):
            whole, _, fraction = word.replace(",", ".").partition(".")
            return f"{whole.lstrip('0')}.{fraction.rstrip('0')}"
        return "" if word in MISSING else _ANSWERS.get(word, word) if has_both_answers else word

    by_gist, exact = defaultdict(list), {*known}
    for word in known:
        by_gist[gist(word)].append(word)
    return {word: [word] if word in exact else by_gist[gist(word)] for word in words}


def matched_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label as the one of `classes` that it stands for."""
    by_text = {str(label): label for label in classes}
    codes, distinct = pd.factorize(labels)
    found = spellings(map(str, distinct), by_text)
    for label, options in found.items():
        if len(options) > 1:
            raise ValueError(f"the label {label!r}, which may stand for {options[0]!r} or for {options[1]!r}")
        if not options:
            raise ValueError(f"the label {label!r}, which no training row has")
    return np.array([by_text[found[str(label)][0]] for label in distinct], classes.dtype)[codes]


def mapped(cells: pd.Series, function: Callable[[str], object]) -> pd.Series:
    """The function runs once for each distinct cell."""
    codes, distinct = pd.factorize(cells)
    return pd.Series(np.array([*map(function, distinct)], object)[codes], cells.index, object)
