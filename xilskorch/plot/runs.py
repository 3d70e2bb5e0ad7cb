"""The picture of a spec's runs on images or on a table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..data.split import Split
from .figures import MOST_BARS, draw_bars, draw_image, outline

_CELL_INCHES = 0.85
_RIGHT, _WRONG = "#1a7f37", "#cf222e"


class Panel(NamedTuple):
    """Some rows, a model's predictions for them, and its maps by explainer."""

    rows: Split
    predictions: np.ndarray
    maps: Mapping[str, np.ndarray]
    is_exact: bool = True  # whether a prediction is simply right or wrong


def compare_runs(panels: Sequence[tuple[str, Panel]]) -> Figure:
    """One block per run, under its title."""
    rows, maps = panels[0][1].rows, panels[0][1].maps
    across = 3 if len(panels) % 3 == 0 else min(len(panels), 2)
    down = -(-len(panels) // across)
    width, height = len(rows) * _CELL_INCHES + 0.5, (len(maps) + 1) * _CELL_INCHES + 0.75
    if rows.modality.kind == "table":
        width, height = 5, len(maps) * (0.7 + 0.19 * min(rows.X.shape[1], MOST_BARS)) + 0.4
    figure = Figure(figsize=(across * max(width, 3.5), down * height), layout="constrained")
    blocks = figure.subfigures(down, across, squeeze=False, wspace=0.04).flat
    for block, (title, panel) in zip(blocks, panels, strict=False):
        block.suptitle(title, fontsize=11, fontweight="bold", parse_math=False)
        (_columns if panel.rows.modality.kind == "table" else _images)(block, panel)
    return figure


def _images(block: Any, panel: Panel) -> None:
    """Inputs with the label and the prediction, above their maps. Masks are outlined."""
    rows, predictions, maps, is_exact = panel
    grid = block.subplots(len(maps) + 1, len(rows), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes, name in zip(grid[:, 0], ["input", *maps], strict=True):
        axes.set_ylabel(name.replace("_", "\n"), fontsize=8, parse_math=False)
    for row, column in enumerate(grid.T):
        colour = "black" if not is_exact else _RIGHT if predictions[row] == rows.y[row] else _WRONG
        column[0].set_title(
            f"is {rows.y[row]!s:.14}\nsays {predictions[row]!s:.14}", fontsize=9, color=colour, parse_math=False
        )
        draw_image(column[0], rows.X[row].transpose(1, 2, 0), None, None)
        for axes, values in zip(column[1:], maps.values(), strict=True):
            positive = values[row].clip(min=0)
            axes.imshow(positive, cmap="magma", vmin=0, vmax=positive.max() or 1)
        for axes in column:
            outline(axes, rows.masks[row].any(0))


def _columns(block: Any, panel: Panel) -> None:
    """The features that count most on average."""
    rows, maps = panel.rows, panel.maps
    for axes, (name, values) in zip(block.subplots(len(maps), squeeze=False).flat, maps.items(), strict=True):
        draw_bars(axes, [*rows.X.columns], np.abs(values).mean(0), rows.masks.any(0))
        axes.set_xlabel(f"mean size of {name}", fontsize=8, parse_math=False)
