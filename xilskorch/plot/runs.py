"""The picture of a spec's runs on images."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from ..datasets import Split
from .figures import outline

# A title, the rows, the model's predictions for them, and its maps by explainer.
Panel = tuple[str, Split, np.ndarray, Mapping[str, np.ndarray]]
_CELL_INCHES = 0.85
_RIGHT, _WRONG = "#1a7f37", "#cf222e"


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
                outline(axes, rows.masks[row].any(0))
    return figure
