"""A table with one box in each row."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from ..tables.table import Table
from .shapes import Box, Mark

BoxUnits = Literal["pixels", "shares", "percent"]
_CORNERS = ("x_min", "xmin", "x1", "left"), ("y_min", "ymin", "y1", "top")
_OPPOSITE = ("x_max", "xmax", "x2", "right"), ("y_max", "ymax", "y2", "bottom")
_ORIGIN_AND_SIDES = ("x", *_CORNERS[0]), ("y", *_CORNERS[1]), ("width", "w"), ("height", "h")
BOX_COLUMNS = [name for names in (*_ORIGIN_AND_SIDES, *_OPPOSITE) for name in names]
_CATEGORY_COLUMNS = "category", "label", "class", "name"
_PAST_THE_EDGE = 1.1  # how far a box may reach, in sides of its photo


def corners_of(table: Table) -> np.ndarray:
    """Left, top, right and bottom of each box. They are NaN in a row without one."""
    for choices in ((*_CORNERS, *_OPPOSITE), _ORIGIN_AND_SIDES):
        names = [table.find(*options) or "" for options in choices]
        if all(names):
            boxes = pd.concat([*map(table.numbers, names)], axis=1).to_numpy(copy=True)
            if choices is _ORIGIN_AND_SIDES:
                boxes[:, 2:] += boxes[:, :2]
            return boxes
    raise ValueError(f"{table.path} needs the columns x_min, y_min, x_max and y_max, or x, y, width and height.")


def units_of(boxes: np.ndarray, sizes: np.ndarray) -> BoxUnits:
    """`sizes` has the height and the width of each box's photo. Units that the numbers leave open are an error."""
    is_drawn = ~np.isnan(boxes).any(1)
    boxes, sizes = boxes[is_drawn], sizes[is_drawn]
    largest = boxes.max(initial=0)
    if largest <= _PAST_THE_EDGE:
        return "shares"
    if largest > 100 * _PAST_THE_EDGE:
        return "pixels"
    reach = (boxes[:, 2:] / sizes[:, ::-1]).max(1)
    if np.median(reach) > 1.5 or (reach > _PAST_THE_EDGE).sum() > max(1, len(boxes) / 3):
        return "percent"  # as pixels, they would leave their photos
    if np.median(sizes) > 150:
        raise ValueError(
            "No box reaches far past 100, so these may be pixels or per cent. Set box_units: pixels, or percent."
        )
    return "pixels"


def read_boxes(table: Table, files: str, boxes: np.ndarray, units: BoxUnits) -> Iterator[Mark]:
    category = table.find(*(name for name in _CATEGORY_COLUMNS if table.find(name) != files))
    for line, corners in zip(table.cells.index, boxes, strict=True):
        if not np.isnan(corners).all():
            yield Mark(
                table.place(line),
                (table.cells[files][line],),
                (table.cells[category][line],) if category else (),
                Box(*np.nan_to_num(corners / 100 if units == "percent" else corners)),
                None if units == "pixels" else (1, 1),
            )
