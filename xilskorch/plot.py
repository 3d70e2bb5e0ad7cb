"""Pictures of explanations."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .datasets import Split

# A title, the rows, the model's predictions for them, and its maps by explainer.
Panel = tuple[str, Split, np.ndarray, Mapping[str, np.ndarray]]
_CELL_INCHES = 0.85
_RIGHT, _WRONG, _MASK = "#1a7f37", "#cf222e", "#00b7c3"


def compare_runs(panels: Sequence[Panel]) -> Figure:
    """One block per run: inputs with the prediction, above their maps. Masks are outlined."""
    _, first, _, first_maps = panels[0]
    across = 3 if len(panels) % 3 == 0 else min(len(panels), 2)
    down = -(-len(panels) // across)
    width, height = len(first) * _CELL_INCHES + 0.5, (len(first_maps) + 1) * _CELL_INCHES + 0.6
    figure = Figure(figsize=(across * width, down * height), layout="constrained")
    blocks = figure.subfigures(down, across, squeeze=False, wspace=0.04).flat
    for block, (title, rows, predictions, maps) in zip(blocks, panels, strict=False):
        block.suptitle(title, fontsize=11, fontweight="bold", parse_math=False)
        grid = block.subplots(len(maps) + 1, len(rows), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
        for axes, name in zip(grid[:, 0], ["input", *maps], strict=True):
            axes.set_ylabel(name.replace("_", "\n"), fontsize=8, parse_math=False)
        for row, column in enumerate(grid.T):
            correct = predictions[row] == rows.y[row]
            column[0].set_title(
                f"says {predictions[row]}", fontsize=9, color=_RIGHT if correct else _WRONG, parse_math=False
            )
            column[0].imshow(rows.X[row].mean(0), cmap="gray")
            for axes, values in zip(column[1:], maps.values(), strict=True):
                positive = values[row].clip(min=0)
                axes.imshow(positive, cmap="magma", vmin=0, vmax=positive.max() or 1)
            for axes in column:
                _outline(axes, rows.masks[row].any(0))
    return figure


def _outline(axes: Axes, mask: np.ndarray) -> None:
    """Draw along the edges of the marked pixels."""
    padded = np.pad(mask, 1).astype(int)
    y, x = np.nonzero(np.diff(padded[:, 1:-1], axis=0))
    axes.hlines(y - 0.5, x - 0.5, x + 0.5, color=_MASK, linewidth=1.2, clip_on=False, zorder=3)
    y, x = np.nonzero(np.diff(padded[1:-1], axis=1))
    axes.vlines(x - 0.5, y - 0.5, y + 0.5, color=_MASK, linewidth=1.2, clip_on=False, zorder=3)
    axes.set(xlim=(-0.5, mask.shape[1] - 0.5), ylim=(mask.shape[0] - 0.5, -0.5))
