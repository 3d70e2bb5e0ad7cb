"""Photos with their marks, as the model gets them."""

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from ..data.split import Split
from .figures import MASK, draw_image

_ACROSS, _INCHES = 4, 2.2


def marked_images(rows: Split) -> Figure:
    """What must not matter is tinted. With reward masks alone, that is all the rest."""
    down, across = -(-len(rows) // _ACROSS), min(len(rows), _ACROSS)
    figure = Figure(figsize=(max(across * _INCHES, 3.5), down * _INCHES + 0.5), layout="constrained")
    figure.suptitle("The tinted part must not matter", fontsize=11)
    masks = np.asarray(rows.reward_masks) == 0 if rows.masks is None else np.asarray(rows.masks) != 0
    order = -1 if getattr(rows.X, "colours", "rgb") == "bgr" else 1
    for row, mask in enumerate(np.broadcast_to(masks, (len(rows), *masks.shape[1:])).max(1)):
        axes = figure.add_subplot(down, across, row + 1)
        draw_image(axes, rows.X[row].transpose(1, 2, 0)[..., ::order], None, mask)
        axes.imshow(mask[..., None] * to_rgba(MASK, 0.45), interpolation="nearest")
        axes.set_title(rows.names[row][-32:], fontsize=8, parse_math=False)
    return figure
