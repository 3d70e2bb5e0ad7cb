"""Suspects with their examples, as HTML that needs no other file."""

import base64
import io
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from ..data.modality import Modality
from ..data.rows import Rows
from ..data.text_masks import Words
from ..data.texts import Texts
from ..plot.figures import MASK, draw_image, draw_series
from .suspects import NOTHING, Suspect

LEGEND = (
    "Association is how well a suspect gives the label by itself, from 0 for chance to 1. Effect is how much of the "
    "model's answer follows when the suspect is changed. Both are measured on held-out rows. A scan cannot know what "
    "is legitimate, so that is for you to say."
)
_EXAMPLES, _CONTEXT = 6, 60
_CARD = "border:1px solid #dde2ea;border-radius:12px;padding:4px 18px 14px;margin:14px 0;overflow-wrap:anywhere"


def as_html(
    suspects: Sequence[Suspect], rows: Rows, labels: np.ndarray, modality: Modality, table: pd.DataFrame | None
) -> str:
    """`labels` are the rows' as text. `table` has the cells to show of a table's rows."""
    cards = []
    for number, suspect in enumerate(suspects, 1):
        clearest = suspect.rows[:_EXAMPLES]
        examples, own = rows.subset(clearest), labels[clearest]
        if modality.is_grid:
            shown = _pictures(suspect, examples, own, modality)
        elif modality.kind == "text":
            shown = _listed(_sentences(suspect, examples), own)
        else:
            shown = _listed(_cells(suspect, examples, table), own)
        effect = "" if suspect.effect is None else f" · effect <b>{suspect.effect:.2f}</b>"
        evidence = f"{suspect.kind} · association <b>{suspect.association:.2f}</b>{effect}"
        cards.append(f'<div style="{_CARD}"><h3>{number}. {escape(suspect.name)}</h3><p>{evidence}</p>{shown}</div>')
    return f"<p>{LEGEND if cards else NOTHING}</p>{''.join(cards)}"


def _pictures(suspect: Suspect, rows: Rows, labels: np.ndarray, modality: Modality) -> str:
    batch, masks = rows.batch(np.arange(len(rows))), suspect.masks_of(rows)
    x = modality.to_channels_first(batch.x.float()).movedim(1, -1).numpy()
    flags = (
        None
        if masks is None
        else modality.to_channels_first(torch.from_numpy(np.asarray(masks))).movedim(1, -1).numpy()
    )
    pictures = []
    for row, label in enumerate(labels):
        figure = Figure(figsize=(1.7, 1.9) if modality.kind == "image" else (3.4, 1.5), layout="constrained")
        axes = figure.subplots()
        axes.set_title(label[:24], fontsize=9, parse_math=False)
        if modality.kind == "image":
            draw_image(axes, x[row], None, None if flags is None else flags[row].any(-1))
        else:
            draw_series(axes, x[row], np.zeros_like(x[row]), None if flags is None else flags[row])
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        source = base64.b64encode(buffer.getvalue()).decode()
        alt = f"A row labelled {escape(label)}"
        pictures.append(f'<img style="max-width:100%;margin:0" alt="{alt}" src="data:image/png;base64,{source}">')
    return "".join(pictures)


def _sentences(suspect: Suspect, rows: Rows) -> list[str]:
    masks = suspect.masks_of(rows)
    side = suspect.candidate.side
    if side is not None:
        source: Any = rows.source
        return [escape(source.strings[row].texts[side][: 4 * _CONTEXT]) for row in rows.index]
    if not isinstance(masks, Words):
        return [escape(str(ids)) for ids in rows.batch(np.arange(len(rows))).x.tolist()]
    if isinstance(rows.source, Texts):
        texts = [rows.source.strings[row] for row in rows.index]
    else:
        texts = rows.tokenizer.decode(rows.batch(np.arange(len(rows))).x.numpy())[0]  # type: ignore[union-attr]
    sentences = []
    for text, spans in zip(texts, masks.spans(texts), strict=True):
        start, end = spans[0] if spans else (0, 0)
        before, marked, after = map(
            escape, (text[max(start - _CONTEXT, 0) : start], text[start:end], text[end : end + _CONTEXT])
        )
        sentences.append(f'{before}<mark style="background:{MASK}55">{marked}</mark>{after}')
    return sentences


def _cells(suspect: Suspect, rows: Rows, table: pd.DataFrame | None) -> list[str]:
    masks = suspect.masks_of(rows)
    if masks is None:
        return [f"row {row}" for row in rows.index]
    if table is not None and {*suspect.candidate.columns} <= {*map(str, table.columns)}:
        cells = table.rename(columns=str).iloc[rows.index][[*suspect.candidate.columns]]
    else:
        features = getattr(rows.source, "columns", None) or [f"column {place}" for place in range(rows.shape[1])]
        cells = pd.DataFrame(rows.batch(np.arange(len(rows))).x.numpy(), columns=features).loc[:, masks[0]]
    return [
        escape(", ".join(f"{name} = {_written(value)}" for name, value in row.items())) for _, row in cells.iterrows()
    ]


def _written(value: object) -> str:
    if pd.isna(value) or value == "":
        return "(empty)"
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)


def _listed(examples: list[str], labels: np.ndarray) -> str:
    lines = (f"<li><b>{escape(label)}</b>: {example}</li>" for label, example in zip(labels, examples, strict=True))
    return f"<ul>{''.join(lines)}</ul>"
