"""Highlighted text as HTML."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np

from .figures import AGAINST, FOR, MASK, strength

# The start of a page that needs no other file, and runs no script. What is too wide scrolls, and does not shrink.
HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 1150px; margin: 30px auto; padding: 0 20px; }
body { overflow-wrap: break-word; } h2 { margin-top: 36px; } p, .published { color: #5d6879; }
img { margin: 6px 12px 6px 0; } .wide { overflow-x: auto; } .figure { display: inline-block; max-width: 100%; }
.scores { border-spacing: 0; font-variant-numeric: tabular-nums; }
.scores :is(td, th) { padding: 4px 10px; text-align: right; border-top: 1px solid #dde2ea; }
.scores td { white-space: nowrap; } .scores th { border: 0; vertical-align: bottom; }
.scores :is(td, th):first-child { text-align: left; position: sticky; left: 0; background: white; white-space: normal; }
.scores td:first-child div { width: max-content; max-width: min(32vw, 320px); }
.scores .published td { border: 0; padding-top: 0; font-size: 13px; }
</style>"""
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
    def of(cls, sections: Iterable[tuple[str, Page]]) -> Page:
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
        name: " ".join(map(span, words, weights, strength(weights), marked.tolist(), strict=True))
        for name, weights in maps.items()
    }
    rows = (f"<tr><th {_CELL}>{escape(name)}</th><td {_CELL}>{line}</td></tr>" for name, line in lines.items())
    return Page(f"<table>{''.join(rows)}</table>")
