"""COCO's instances: polygons, run-length masks and boxes."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import require
from ..image_files import require_few_pixels
from .shapes import Bitmap, Box, Mark, Outline, Several, Shape


def read_coco(contents: dict[str, Any], path: Path, prefers_boxes: bool) -> Iterator[Mark]:
    images = {image["id"]: image for image in contents["images"]}
    names = {category["id"]: category["name"] for category in contents.get("categories", ())}
    for number, annotation in enumerate(contents["annotations"]):
        image, category = images[annotation["image_id"]], annotation.get("category_id")
        canvas = (int(image["height"]), int(image["width"])) if image.get("height") and image.get("width") else None
        yield Mark(
            f"{path}, annotation {annotation.get('id', number)}",
            (image["file_name"],),
            (str(names.get(category, category)), str(category)),
            _shape(annotation, prefers_boxes),
            canvas,
        )


def _shape(annotation: dict[str, Any], prefers_boxes: bool) -> Shape:
    segmentation = annotation.get("segmentation")
    if isinstance(segmentation, list):
        segmentation = [polygon for polygon in segmentation if polygon]
    if not segmentation or (prefers_boxes and annotation.get("bbox")):
        left, top, width, height = map(float, annotation["bbox"])
        return Box(left, top, left + width, top + height)
    if isinstance(segmentation, dict):
        require("coco", "pycocotools")
        return Bitmap(partial(_decoded, segmentation))
    return Several([*map(Outline, segmentation)])


def _decoded(runs: dict[str, Any]) -> np.ndarray:
    from pycocotools import mask

    height, width = runs["size"]
    require_few_pixels(height, width)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of its own use of numpy
        packed = mask.frPyObjects(runs, height, width) if isinstance(runs["counts"], list) else runs
        pixels = mask.decode(packed) > 0
        if mask.area(packed) != pixels.sum():
            raise ValueError(f"its runs do not fill {width}×{height} pixels")
    return pixels
