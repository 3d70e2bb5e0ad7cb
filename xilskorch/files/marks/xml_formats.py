"""Pascal VOC, with a file for each image, and CVAT for images 1.1."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ..image_files import require_few_pixels
from .shapes import Bitmap, Box, Mark, Outline, Shape, box, ellipse, points


def read_voc(root: Element, path: Path) -> Iterator[Mark]:
    """Its pixels count from 1, and a box includes its last ones. `filename` is often that of an earlier copy."""
    height, width = (int(float(root.findtext(f"size/{side}") or 0)) for side in ("height", "width"))
    for number, thing in enumerate(root.findall("object"), 1):
        left, top, right, bottom = (
            float(thing.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax")
        )
        yield Mark(
            f"{path}, object {number}",
            (str(path.with_suffix("")), root.findtext("filename", "").strip()),
            (thing.findtext("name", "").strip(),),
            Box(left - 1, top - 1, right, bottom),
            (height, width) if height and width else None,
        )


def read_cvat(root: Element, path: Path) -> Iterator[Mark]:
    if root.find("track") is not None:
        raise ValueError('it holds the tracks of a video. Export it as "CVAT for images"')
    for image in root.findall("image"):
        name, canvas = image.attrib["name"], (int(image.attrib["height"]), int(image.attrib["width"]))
        for drawn in image:
            if drawn.tag != "tag":  # a label of the whole image
                yield Mark(f"{path}, a {drawn.tag} on {name}", (name,), (drawn.attrib["label"],), _shape(drawn), canvas)


def _shape(drawn: Element) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [float(drawn.attrib[name]) for name in names]

    degrees = float(drawn.get("rotation", 0))
    if drawn.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        return box(left, top, right, bottom, degrees)
    if drawn.tag == "ellipse":
        x, y, x_radius, y_radius = numbers("cx", "cy", "rx", "ry")
        return ellipse(x, y, x_radius, y_radius, degrees)
    if drawn.tag == "mask":
        left, top, height, width = map(int, numbers("left", "top", "height", "width"))
        return Bitmap(partial(_decoded, drawn.attrib["rle"], height, width), (left, top))
    if drawn.tag not in ("polygon", "polyline", "points"):
        raise ValueError(f"a {drawn.tag} covers no region. Export boxes, polygons, ellipses or masks")
    places = np.array([point.split(",") for point in drawn.attrib["points"].split(";")], float)
    return points(places) if drawn.tag == "points" else Outline(places, filled=drawn.tag == "polygon")


def _decoded(runs: str, height: int, width: int) -> np.ndarray:
    """The runs go row by row, and the first is one of unmarked pixels."""
    require_few_pixels(height, width)
    lengths = np.array(runs.split(","), int)
    if lengths.sum() != height * width:
        raise ValueError(f"its runs do not fill {width}×{height} pixels")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(height, width)
