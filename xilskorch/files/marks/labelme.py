"""LabelMe, with a file for each image."""

import base64
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..image_files import opened
from .shapes import Bitmap, Mark, Outline, Shape, box, ellipse, points


def read_labelme(contents: dict[str, Any], path: Path) -> Iterator[Mark]:
    height, width = contents.get("imageHeight"), contents.get("imageWidth")
    for number, drawn in enumerate(contents["shapes"], 1):
        yield Mark(
            f"{path}, shape {number}",
            (str(path.with_suffix("")), contents.get("imagePath") or ""),
            (drawn["label"],),
            _shape(drawn, path),
            (int(height), int(width)) if height and width else None,
        )


def _shape(drawn: dict[str, Any], path: Path) -> Shape:
    kind, places = drawn.get("shape_type") or "polygon", np.array(drawn["points"], float)
    (left, top), (right, bottom) = places.min(0), places.max(0)
    if kind == "rectangle":
        return box(left, top, right, bottom)
    if kind == "circle":  # its centre, and a point of its rim
        radius = float(np.linalg.norm(places[1] - places[0]))
        return ellipse(places[0, 0], places[0, 1], radius, radius)
    if kind == "mask":
        return Bitmap(partial(_decoded, drawn["mask"], path), (int(left), int(top)))
    if kind in ("point", "points"):
        return points(places)
    return Outline(places, filled=kind not in ("line", "linestrip"))


def _decoded(png: str, path: Path) -> np.ndarray:
    with opened(path, base64.b64decode(png)) as image:
        return np.asarray(image.convert("L")) > 0
