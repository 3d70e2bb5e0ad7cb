"""Highlighted text as HTML."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np

from .figures import AGAINST, FOR, MASK, strength

_CELL = 'style="text-align:left;vertical-align:top;padding:3px 10px;line-height:1.8"'


@dataclass(frozen=True)
class Page:
    """Highlighted text. It shows in a notebook.

    Parameters
    ----------
    html : str

    Examples
    --------
    >>> Page.of([("Before", Page("<p>A film</p>"))]).html
    '<h4>Before</h4><p>A film</p>'
    """

    html: str

    def _repr_html_(self) -> str:
        return self.html

    def save(self, path: str | os.PathLike[str]) -> None:
        head = '<!doctype html><meta charset="utf-8"><title>Explanations</title><body style="font-family:sans-serif">'
        Path(path).write_text(head + self.html, encoding="utf-8")

    @classmethod
    def of(cls, sections: Iterable[tuple[str, "Page"]]) -> "Page":
        """Several pages, each under a heading."""
        return cls("".join(f"<h4>{escape(title)}</h4>{page.html}" for title, page in sections))


def highlighted(words: Sequence[str], maps: Mapping[str, np.ndarray], marked: np.ndarray) -> Page:
    """One line for each explainer. Marked words are underlined."""

    def span(word: str, value: float, share: float, is_marked: bool) -> str:
        colour = f"{FOR if share > 0 else AGAINST}{round(190 * abs(share)):02x}"
        style = f"background:{colour};border-radius:3px;padding:1px 2px"
        if is_marked:
            style += f";border-bottom:3px solid {MASK}"
        return f'<span style="{style}" title="{value:.3g}">{escape(word)}</span>'

    lines = {
        name: " ".join(map(span, words, weights, strength(weights), marked.tolist())) for name, weights in maps.items()
    }
    rows = (f"<tr><th {_CELL}>{escape(name)}</th><td {_CELL}>{line}</td></tr>" for name, line in lines.items())
    return Page(f"<table>{''.join(rows)}</table>")
