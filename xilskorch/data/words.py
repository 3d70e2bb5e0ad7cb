"""Where the words of a text lie, in any script and whatever a tokenizer makes of them."""

import re
import unicodedata

import numpy as np

Span = tuple[int, int]

_MARKS = "".join(sign for sign in map(chr, range(0x300, 0xAC00)) if unicodedata.category(sign).startswith("M"))
# What continues a word: accents and vowel signs do, and letters of scripts that are written without spaces do not.
LETTER = rf"(?:(?![\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])(?:[^\W_]|[{_MARKS}]))"
PIECE = re.compile(rf"{LETTER}+|\S")


def pieces_of(text: str) -> list[Span]:
    """Where each word or other character lies."""
    return [piece.span() for piece in PIECE.finditer(text)]


def without_spaces(text: str, offsets: list[Span]) -> np.ndarray:
    """The characters `(T, 2)` that each token stands for. One that is only the space before a word is part of it."""
    spans = np.zeros((len(offsets), 2), int)
    for span, (start, end) in zip(spans, offsets, strict=True):
        token = text[start:end]
        if token.strip():
            span[:] = end - len(token.lstrip()), start + len(token.rstrip())
        elif end > 0 and text[end : end + 1].strip():
            span[:] = end, end + 1
    return spans


def words_of(text: str, spans: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The words that some tokens cover, and each token's word or -1. Pieces that share a token are one word."""
    starts = [start for start, _ in pieces_of(text)]
    first_pieces, last_pieces = np.searchsorted(starts, spans - [0, 1], side="right").T
    words: list[Span] = []
    numbers, latest_piece = np.full(len(spans), -1), -1
    for token in np.flatnonzero(spans[:, 1] > spans[:, 0]):
        start = spans[token, 0] if first_pieces[token] > latest_piece else words.pop()[0]
        words.append((start, spans[token, 1]))
        numbers[token], latest_piece = len(words) - 1, last_pieces[token]
    return [text[start:end] for start, end in words], numbers
