"""Masks for texts, given as words, as character spans or as edited copies."""

import re
import unicodedata
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any, Self

import numpy as np

from .lazy import SparseMasks
from .masks import Rule
from .pairs import SIDES, TextPair
from .sources import Arrays
from .texts import Texts
from .tokenizer import Tokenizer
from .words import LETTER, PIECE, Span


class _TextRule(Rule):
    @abstractmethod
    def spans(self, texts: list[str]) -> list[Sequence[Span]]:
        """The marked characters of each text."""

    def resolve(self, source: Any, tokenizer: Tokenizer | None, must_match: bool = True) -> SparseMasks:
        """The tokens that overlap a marked character."""
        if not isinstance(source, Texts):
            raise ValueError(
                f"{type(self).__name__} needs X as strings, and the estimator or the loss needs tokenizer=. To examine "
                "a bare model, wrap it: XILClassifier(model, tokenizer=tokenizer).initialize()."
            )
        return self._on_tokens(source.strings, source.spans, source.width, must_match)

    def _on_tokens(
        self, texts: list[str], tokens_of: Callable[[list[int]], Iterable[np.ndarray]], width: int, must_match: bool
    ) -> SparseMasks:
        spans = self.spans(texts)
        rows = [row for row, row_spans in enumerate(spans) if len(row_spans)]
        if must_match and not rows:
            raise ValueError(f"{self!r} matches nothing in the {len(texts)} texts. Check the spelling and the rows.")
        masks, n_cut = [], 0
        for row, tokens in zip(rows, tokens_of(rows), strict=True):
            starts, ends = tokens.T
            mask = np.any([(starts < end) & (ends > start) for start, end in spans[row]], axis=0)
            if mask.any():
                masks.append((row, mask))
            n_cut += _has_unread_marks(texts[row], spans[row], tokens)
        if n_cut:
            warnings.warn(
                f"{n_cut} of {len(texts)} texts have marks beyond the {width} tokens that the model reads. "
                "Those marks are lost to truncation. Shorten or split these texts.",
                stacklevel=2,
            )
        return SparseMasks(masks, (len(texts), width))


def _has_unread_marks(text: str, spans: Sequence[Span], tokens: np.ndarray) -> bool:
    """Whether a mark lies before the first token of its text or after the last. A pair's are cut one by one."""
    for begin, finish in map(text.extent, (0, 1)) if isinstance(text, TextPair) else [(0, len(text))]:
        starts, ends = tokens[:, 0], tokens[:, 1]
        is_read = (ends > starts) & (starts >= begin) & (starts < finish)
        read = tokens[is_read]
        unread = (begin, read[:, 0].min(initial=finish)), (read[:, 1].max(initial=begin), finish)
        if any(text[max(start, low) : min(end, high)].strip() for start, end in spans for low, high in unread):
            return True
    return False


class Words(_TextRule):
    """Whole words and phrases, wherever they stand and in any case.

    X is strings or the tokenizer's output. Either way the estimator needs `tokenizer=`.

    Parameters
    ----------
    words : str or list of str
    swap : bool
        By default the words must not matter at all. With True, *which* of them is used must not matter, but that one
        is used may: refills exchange them for each other, and never leave one out or put one in.
    only : {"first", "second"}, default=None
        In pairs of texts, the one in which the words are marked. By default they are in both.

    Examples
    --------
    >>> Words(["new york", "film"]).spans(["A film from New York"])
    [[(2, 6), (12, 20)]]
    """

    def __init__(self, words: str | Iterable[str], swap: bool = False, only: str | None = None) -> None:
        self.words, self.swap, self.only = [words] if isinstance(words, str) else list(words), swap, only
        if only not in (None, *SIDES):
            raise ValueError(f"only must be 'first' or 'second', for that text of each pair, but got {only!r}.")
        if not self.words or not all(isinstance(word, str) and word.strip() for word in self.words):
            raise ValueError(f"Words takes a list of words or phrases, none of them empty, but got {words!r}.")
        if swap and len({word.casefold() for word in self.words}) < 2:
            raise ValueError(f"swap=True exchanges the words for each other, so it needs two at least, not {words!r}.")

    def spans(self, texts: list[str]) -> list[Sequence[Span]]:
        forms = {unicodedata.normalize(form, word) for word in self.words for form in ("NFC", "NFD")}
        pattern = re.compile("|".join(map(_pattern, sorted(forms, key=len, reverse=True))), re.IGNORECASE)
        return [
            [match.span() for extent in self._searched(text) for match in pattern.finditer(text, *extent)]
            for text in texts
        ]

    def _searched(self, text: str) -> list[Span]:
        if isinstance(text, TextPair):
            return [text.extent(side) for side, name in enumerate(SIDES) if self.only in (None, name)]
        if self.only:
            raise ValueError(f"only={self.only!r} needs X as pairs of strings. Pass those, or leave it out.")
        return [(0, len(text))]

    def resolve(self, source: Any, tokenizer: Tokenizer | None, must_match: bool = True) -> SparseMasks:
        if tokenizer is not None and isinstance(source, Arrays):
            ids = source.arrays.get("input_ids", source.arrays.get(None))
            if ids is not None and ids.dtype.kind in "iu":
                texts, tokens = tokenizer.decode(ids)
                return self._on_tokens(texts, lambda rows: (tokens[row] for row in rows), ids.shape[1], must_match)
        return super().resolve(source, tokenizer, must_match)

    def __repr__(self) -> str:
        return f"Words({self.words}{', swap=True' * self.swap}{f', only={self.only!r}' if self.only else ''})"


def _pattern(phrase: str) -> str:
    """Any white space may part two words, and may surround punctuation. Curly and straight apostrophes are alike."""
    pieces = PIECE.findall(phrase)
    is_word = [bool(re.match(LETTER, piece)) for piece in pieces]
    pattern = f"(?<!{LETTER})" if is_word[0] else ""
    for place, piece in enumerate(pieces):
        if place > 0:
            pattern += r"\s+" if is_word[place - 1] and is_word[place] else r"\s*"
        pattern += "['’]" if piece in "'’" else re.escape(piece)
    return f"{pattern}(?!{LETTER})" if is_word[-1] else pattern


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
        In a pair of texts, a span is `("first", start, end)` or `("second", start, end)`.

    Examples
    --------
    >>> Spans([[(0, 4)], []]).spans(["Good film", "Bad film"])
    [[(0, 4)], []]
    """

    def spans(self, texts: list[str]) -> list[Sequence[Span]]:
        found: list[Sequence[Span]] = []
        for row, (text, row_spans) in enumerate(self.paired(texts)):
            row_spans = [] if row_spans is None else row_spans
            if isinstance(text, TextPair):
                row_spans = [_in_pair(span, text, row) for span in row_spans]
            found.append(row_spans)
            if not all(np.shape(span) == (2,) and 0 <= span[0] < span[1] <= len(text) for span in row_spans):
                raise ValueError(
                    f"Row {row} of Spans is {row_spans!r}. It must be a list of (start, end) pairs with "
                    f"0 <= start < end <= {len(text)}, the length of its text."
                )
        return found


def _in_pair(span: Any, pair: TextPair, row: int) -> Any:
    """A span that names its text, as one in the joined pair."""
    if np.ndim(span) != 1 or len(span) != 3:
        return span
    side, start, end = span
    begin, finish = pair.extent(side == SIDES[1])
    if side not in SIDES or not 0 <= start < end <= finish - begin:
        raise ValueError(
            f"Row {row} of Spans has {span!r}. It must be ('first', start, end) or ('second', start, end), within that "
            f"text. Their lengths are {len(pair.texts[0])} and {len(pair.texts[1])}."
        )
    return begin + start, begin + end


class Edits(_PerRow):
    """The words of each text that an edit changed or removed. X must be strings.

    Parameters
    ----------
    entries : list of length N
        For each text or pair, an edited copy, or None without feedback.

    Examples
    --------
    >>> Edits(["A bad film", None]).spans(["A good film", "Dull"])
    [[(2, 6)], []]
    """

    def spans(self, texts: list[str]) -> list[Sequence[Span]]:
        found: list[Sequence[Span]] = []
        for text, edited in self.paired(texts):
            edited = TextPair(*edited) if np.shape(edited) == (2,) else edited
            found.append(_changed(text, edited) if isinstance(edited, str) else [])
        return found


def _changed(text: str, edited: str) -> list[Span]:
    pieces = list(PIECE.finditer(text))
    matcher = SequenceMatcher(None, [piece[0] for piece in pieces], PIECE.findall(edited), autojunk=False)
    changes = (code for code in matcher.get_opcodes() if code[0] in ("replace", "delete"))
    return [(pieces[first].start(), pieces[last - 1].end()) for _, first, last, *_ in changes]
