"""A model's explanations of a few rows, in the picture that suits the data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..data.masks import to_array
from ..data.modality import Modality
from ..data.texts import Texts
from ..data.with_masks import WithMasks
from ..evaluation.context import EvaluationContext, examining
from ..evaluation.explaining import by_name
from ..explainers import with_map
from ..probe import Layout
from ..refills.refiller import masks_of
from .figures import MOST_BARS, Picture, draw_bars, draw_image, draw_series
from .pages import Page, highlighted

MOST_ROWS = 50


class _Row(NamedTuple):
    """Arrays without their padding."""

    number: int
    title: str
    layout: Layout
    x: np.ndarray
    mask: np.ndarray
    maps: dict[str, np.ndarray]


def show(
    net: Any, X: Any, explainers: Any = "input_gradient", masks: Any = None, target: Any = None, y: Any = None
) -> Picture | Page:
    """Maps over images, highlighted text, bars for tables or curves for series, with explainers side by side.

    Red speaks for the class, blue against it, and green marks `masks`.

    Parameters
    ----------
    net : estimator or nn.Module
        As in `explain`.
    X : any X of `XILClassifier`, with N rows
        At most 50.
    explainers : str, Explainer, or a list or dict of them, default="input_gradient"
    masks : array of shape (N, ...) or (1, ...), dict or rule, default=None
        As in `XILClassifier.fit`. They may be left out if X carries them.
    target : label or array of shape (N,), default=None
        As in `explain`.
    y : array of shape (N,), default=None
        The true labels, which then stand beside the model's answers.

    Returns
    -------
    picture : Picture or Page
        A matplotlib figure, or HTML for text.

    Examples
    --------
    >>> import torch
    >>> from xilskorch.models import ConvNet
    >>> picture = show(ConvNet(), torch.rand(2, 1, 20, 20), ["saliency", "grad_cam"])
    >>> len(picture.axes)
    6
    """
    explainers = {name: with_map(explainer) for name, explainer in by_name(explainers).items()}
    with examining(net, X, y, masks) as context:
        if len(context.rows) > MOST_ROWS:
            raise ValueError(f"show draws at most {MOST_ROWS} rows, but X has {len(context.rows)}. Pass X[:6].")
        rows = list(_explained(context, explainers, target))
        if y is not None:
            truth = context.task.written(context.labels)
            rows = [row._replace(title=f"is {truth[row.number]}, {row.title}") for row in rows]
    if rows[0].layout.is_tokens:
        return Page.of((row.title, _words(row, context)) for row in rows)
    table = X.X if isinstance(X, WithMasks) else X
    return _figure(rows, getattr(table, "columns", None) if context.rows.shape[1:] == np.shape(table)[1:] else None)


def _explained(context: EvaluationContext, explainers: dict[str, Any], target: Any) -> Iterator[_Row]:
    task, targets = context.network.task, context.targets(target)
    numbers = iter(range(len(context.rows)))
    for maps, probe in context.maps([*explainers.values()], np.arange(len(context.rows)), targets):
        batch, sayings = probe.batch, task.sayings(to_array(task.answers(probe.logits.detach().cpu().double())))
        marks = probe.layout.marks(masks_of(batch)) > 0
        for row, number in zip(range(len(batch)), numbers, strict=False):
            kept = slice(None) if batch.present is None else batch.present[row].flatten()
            x, mask, *row_maps = (to_array(values[row][kept]) for values in (batch.x, marks, *maps))
            said, certainty = sayings[row]
            title = f"says {said}" if certainty is None else f"says {said} ({certainty:.0%})"
            yield _Row(number, title, probe.layout, x, mask, dict(zip(explainers, row_maps, strict=True)))


def _words(row: _Row, context: EvaluationContext) -> Page:
    source = context.rows.source
    if isinstance(source, Texts):
        same = context.rows.index[[row.number] * (len(row.maps) + 1)]
        marked, *maps = source.by_word([row.mask, *row.maps.values()], same)
        return highlighted(marked.index, dict(zip(row.maps, map(np.asarray, maps), strict=True)), marked > 0)
    tokenizer = context.rows.tokenizer
    words = tokenizer.hugging_face.convert_ids_to_tokens(row.x) if tokenizer else [*map(str, row.x)]
    return highlighted(words, row.maps, row.mask)


def _figure(rows: list[_Row], columns: Any) -> Picture:
    layout, modality = rows[0].layout, rows[0].layout.traits.modality
    if modality.kind == "volume":
        raise ValueError(f"Rows of shape {layout.shape} have no picture. Draw a slice of the maps from explain.")
    titles = ["input", *rows[0].maps] if modality.kind == "image" else [*rows[0].maps]
    table_height = 0.6 + 0.19 * min(layout.shape[0], MOST_BARS)
    width, height = {"image": (1.5, 1.5), "series": (3.8, 1.6)}.get(modality.kind, (3.4, table_height))
    figure = Picture(figsize=(width * len(titles) + 0.3, height * len(rows) + 0.3), layout="constrained")
    grid = figure.subplots(len(rows), len(titles), squeeze=False)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title.replace("_", "_\n", len(title) > 18), fontsize=9, parse_math=False)
    for line, row in zip(grid, rows, strict=True):
        line[0].set_ylabel(row.title, fontsize=9, parse_math=False)
        if modality.kind == "image":
            for axes, values in zip(line, [None, *row.maps.values()], strict=True):
                draw_image(axes, _channels_last(row.x, modality), values, row.mask)
            continue
        for axes, values in zip(line, row.maps.values(), strict=True):
            if modality.kind == "series":
                draw_series(axes, *(_channels_last(part, modality) for part in (row.x, values, row.mask)))
            else:
                names = range(len(values)) if columns is None else columns
                draw_bars(axes, [*map(str, names)], values, row.mask)
    return figure


def _channels_last(row: np.ndarray, modality: Modality) -> np.ndarray:
    if modality.channel_axis is None:
        return row[..., None]
    return np.moveaxis(row, 0, -1) if modality.channel_axis == 1 else row
