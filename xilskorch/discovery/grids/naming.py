"""A place in words."""

import numpy as np
from scipy import ndimage

_AREAS = (
    ("top left corner", "top edge", "top right corner"),
    ("left edge", "middle", "right edge"),
    ("bottom left corner", "bottom edge", "bottom right corner"),
)


def where_in(flags: np.ndarray, reduction: float) -> str:
    """`flags` is `(H, W)`, and one line high for a series. `reduction` is the number of steps in one of its own."""
    pieces = ndimage.find_objects(ndimage.label(flags, np.ones((3, 3)))[0])
    if len(flags) == 1:
        spans = [f"{round(steps.start * reduction)} to {round(steps.stop * reduction) - 1}" for _, steps in pieces]
        return f"the steps {', '.join(spans[:4])}{' and more' if len(spans) > 4 else ''}"
    thirds = 3 * np.argwhere(flags) // flags.shape
    counts = np.bincount(thirds @ [3, 1], minlength=9)
    lines, columns = np.divmod(np.flatnonzero(counts > 0.3 * counts.max()), 3)
    areas = [_AREAS[line][column] for line, column in zip(lines, columns, strict=True)]
    patches = "a patch" if len(pieces) == 1 else "patches"
    edges = {"top": lines == 0, "bottom": lines == 2, "left": columns == 0, "right": columns == 2}
    for edge, lies_on_it in edges.items():
        if len(areas) > 1 and lies_on_it.all():
            return f"{patches} along the {edge} edge"
    if len(areas) == 4 and all("corner" in area for area in areas):
        return "patches in the four corners"
    if len(areas) > 3:
        return "patches around the middle and the edges" if "middle" in areas else "patches along the edges"
    return f"{patches} at the {' and the '.join(areas)}"
