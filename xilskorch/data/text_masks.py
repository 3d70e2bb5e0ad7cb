"""Masks for texts, given as words, as character spans or as edited copies."""

import re
import unicodedata
import warnings
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any, Self

import numpy as np

from .masks import Rule
from .sources import Arrays
from .texts import Texts, Tokenizer

Span = tuple[int, int]
# What continues a word: combining accents do, and letters of scripts that are written without spaces do not.
_LETTER = r"(?:[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[\u0300-\u036f])"
_PIECE = re.compile(rf"{_LETTER}+|\S")


class _TextRule(Rule):
    @abstractmethod
    def spans(self, texts: list[str]) -> list[Sequence[Span]]:
        """The marked characters of each text."""

    def located(self, source: Any, tokenizer: Tokenizer | None) -> tuple[list[str], np.ndarray]:
        if not isinstance(source, Texts):
            raise ValueError(
                f"{type(self).__name__} needs X as strings, and the estimator or the loss needs tokenizer=. To examine "
                "a bare model, wrap it: XILClassifier(model, tokenizer=tokenizer).initialize()."
            )
        return source.strings, source.offsets

    def resolve(self, source: Any, tokenizer: Tokenizer | None, must_match: bool = True) -> np.ndarray:
        """The tokens that overlap a marked character."""
        texts, offsets = self.located(source, tokenizer)
        spans = self.spans(texts)
        if must_match and not any(map(len, spans)):
            raise ValueError(f"{self!r} matches nothing in the {len(texts)} texts. Check the spelling and the rows.")
        masks, n_cut = np.zeros(offsets.shape[:2], bool), 0
        for mask, text, row_spans, (starts, ends) in zip(masks, texts, spans, offsets.transpose(0, 2, 1), strict=True):
            for start, end in row_spans:
                mask |= (starts < end) & (ends > start) & (ends > starts)
            n_cut += any(text[max(start, ends.max()) : end].strip() for start, end in row_spans)
        if n_cut:
            warnings.warn(
                f"{n_cut} of {len(texts)} texts have marks beyond the {offsets.shape[1]} tokens that the model reads. "
                "Those marks are lost to truncation. Shorten or split these texts.",
                stacklevel=2,
            )
        return masks


class Words(_TextRule):
    """Whole words and phrases, wherever they stand and in any case.

    X is strings or the tokenizer's output. Either way the estimator needs `tokenizer=`.

    Parameters
    ----------
    words : str or list of str
    swap : bool
        By default the words must not matter at all. With True, *which* of them is used must not matter, but that one
        is used may: refills exchange them for each other, and never leave one out or put one in.

    Examples
    --------
    >>> Words(["new york", "film"]).spans(["A film from New York"])
    [[(2, 6), (12, 20)]]
    """

    def __init__(self, words: str | Iterable[str], swap: bool = False) -> None:
        self.words, self.swap = [words] if isinstance(words, str) else list(words), swap
        if not self.words or not all(isinstance(word, str) and word.strip() for word in self.words):
            raise ValueError(f"Words takes a list of words or phrases, none of them empty, but got {words!r}.")
        if swap and len({word.casefold() for word in self.words}) < 2:
            raise ValueError(f"swap=True exchanges the words for each other, so it needs two at least, not {words!r}.")

    def spans(self, texts: list[str]) -> list[Sequence[Span]]:
        forms = {unicodedata.normalize(form, word) for word in self.words for form in ("NFC", "NFD")}
        pattern = re.compile("|".join(map(_pattern, sorted(forms, key=len, reverse=True))), re.IGNORECASE)
        return [[match.span() for match in pattern.finditer(text)] for text in texts]

    def located(self, source: Any, tokenizer: Tokenizer | None) -> tuple[list[str], np.ndarray]:
        if tokenizer is not None and type(source) is Arrays:
            ids = source.arrays.get("input_ids", source.arrays.get(None))
            if ids is not None and ids.dtype.kind in "iu":
                return tokenizer.decode(ids)
        return super().located(source, tokenizer)

    def __repr__(self) -> str:
        return f"Words({self.words}, swap=True)" if self.swap else f"Words({self.words})"


def _pattern(phrase: str) -> str:
    """Any white space may part two words, and may surround punctuation. Curly and straight apostrophes are alike."""
    pieces = _PIECE.findall(phrase)
    is_word = [bool(re.match(_LETTER, piece)) for piece in pieces]
    pattern = f"(?<!{_LETTER})" if is_word[0] else ""
    for place, piece in enumerate(pieces):
        if place > 0:
            pattern += r"\s+" if is_word[place - 1] and is_word[place] else r"\s*"
        pattern += "['’]" if piece in "'’" else re.escape(piece)
    return f"{pattern}(?!{_LETTER})" if is_word[-1] else pattern


class _PerRow(_TextRule):
    """It has one entry for each text, and is split along with X."""

    def __init__(self, entries: Iterable[Any]) -> None:
        self.entries = list(entries)
        self.shape = (len(self.entries),)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, key: Any) -> Self:
        rows = np.atleast_1d(np.arange(len(self))[key])
        return type(self)(self.entries[row] for row in rows)

    def paired(self, texts: list[str]) -> Iterable[tuple[str, Any]]:
        if len(texts) != len(self):
            raise ValueError(f"{self!r} does not fit X, which has {len(texts)} texts. Give one entry for each.")
        return zip(texts, self.entries, strict=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} rows)"


class Spans(_PerRow):
    """Marked characters in each text. X must be strings.

    Parameters
    ----------
    entries : list of length N
        For each text, a list of `(start, end)` pairs that mark `text[start:end]`. It is empty without feedback.

    Examples
    --------
    >>> Spans([[(0, 4)], []]).spans(["Good film", "Bad film"])
    [[(0, 4)], []]
    """

    def spans(self, texts: list[str]) -> list[Sequence[Span]]:
        found: list[Sequence[Span]] = []
        for row, (text, row_spans) in enumerate(self.paired(texts)):
            row_spans = [] if row_spans is None else row_spans
            found.append(row_spans)
            if not all(np.shape(span) == (2,) and 0 <= span[0] < span[1] <= len(text) for span in row_spans):
                raise ValueError(
                    f"Row {row} of Spans is {row_spans!r}. It must be a list of (start, end) pairs with "
                    f"0 <= start < end <= {len(text)}, the length of its text."
                )
        return found


class Edits(_PerRow):
    """The words of each text that an edit changed or removed. X must be strings.

    Parameters
    ----------
    entries : list of length N
        For each text, an edited copy, or None without feedback.

    Examples
    --------
    >>> Edits(["A bad film", None]).spans(["A good film", "Dull"])
    [[(2, 6)], []]
    """

    def spans(self, texts: list[str]) -> list[Sequence[Span]]:
        return [_changed(text, edited) if isinstance(edited, str) else [] for text, edited in self.paired(texts)]


def pieces_of(text: str) -> list[Span]:
    """Where each word or other character lies."""
    return [piece.span() for piece in _PIECE.finditer(text)]


def _changed(text: str, edited: str) -> list[Span]:
    pieces = list(_PIECE.finditer(text))
    matcher = SequenceMatcher(None, [piece[0] for piece in pieces], _PIECE.findall(edited), autojunk=False)
    changes = (code for code in matcher.get_opcodes() if code[0] in ("replace", "delete"))
    return [(pieces[first].start(), pieces[last - 1].end()) for _, first, last, *_ in changes]
