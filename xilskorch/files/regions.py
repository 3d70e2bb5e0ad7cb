"""Mask images and boxes, laid over their photos."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from PIL import ExifTags, Image, ImageOps

from .finding import Directory
from .image_files import Frame, Size, frames_of, opened
from .table import Table

DrawnOn = Literal["upright", "stored"] | None
_CORNERS = ("x_min", "xmin", "x1", "left"), ("y_min", "ymin", "y1", "top")
_OPPOSITE = ("x_max", "xmax", "x2", "right"), ("y_max", "ymax", "y2", "bottom")
_ORIGIN_AND_SIDES = ("x", *_CORNERS[0]), ("y", *_CORNERS[1]), ("width", "w"), ("height", "h")
BOX_COLUMNS = [name for names in (*_ORIGIN_AND_SIDES, *_OPPOSITE) for name in names]


@dataclass
class Regions:
    """The marks on the first photos of `directory`, which have `frames`. Those on the others are passed over."""

    directory: Directory
    frames: Sequence[Frame]
    size: Size
    drawn_on: DrawnOn

    def __post_init__(self) -> None:
        self.sources: dict[int, list[Callable[[], np.ndarray]]] = defaultdict(list)

    def mask(self, row: int) -> np.ndarray:
        """The union of a photo's marks, `(1, H, W)`."""
        return np.any([read() for read in self.sources[row]], axis=0)[None]

    def add_images(self, files: dict[Path, str]) -> None:
        for (path, name), own in zip(files.items(), frames_of([*files]), strict=True):
            row = self.directory.find(name)
            row = self.directory.find(re.sub(r"(?i)[-_ .](mask|seg\w*)(?=\.\w+$)", "", name)) if row is None else row
            if row is None:
                raise ValueError(f"The mask {path} has no image. Give it its image's name, or remove it.")
            if row < len(self.frames):
                self.sources[row].append(partial(self._image, path, self._turn(row, path, own)))

    def add_boxes(self, table: Table, files: str) -> None:
        boxes = _corners(table)
        for line, box in zip(table.cells.index, boxes, strict=True):
            name = table.cells[files][line]
            where, row = f"{table.path}, line {line}", self.directory.find(name)
            if row is None:
                raise ValueError(f"{where}: There is no image {name!r}. Correct the name, or delete the row.")
            if row >= len(self.frames) or np.isnan(box).all():
                continue
            turn = self._turn(row, where)
            height, width = Frame(self.frames[row].size, turn).stored_size
            if np.nanmax(boxes) <= 1:  # shares of the sides
                box = box * [width, height, width, height]
            if not (max(box[0], 0) < min(box[2], width) and max(box[1], 0) < min(box[3], height)):
                raise ValueError(f"{where}: This box covers nothing of {name}, which is {width}×{height}. Correct it.")
            self.sources[row].append(partial(self._box, box / [width, height, width, height], turn))

    def _turn(self, row: int, source: object, drawn: Frame | None = None) -> int:
        """The EXIF orientation that a mark must be given to lie on its upright photo."""
        frame = self.frames[row]
        views = {"stored": (frame.stored_size, frame.orientation), "upright": (frame.size, 1)}
        chosen = "upright" if frame.orientation == 1 or (drawn and drawn.orientation > 1) else self.drawn_on
        turns = [turn for view, (size, turn) in views.items() if chosen in (None, view) and _fits(drawn, size)]
        if len(turns) > 1:
            raise ValueError(
                f"{source} may have been drawn on {self.directory.paths[row]} as it is shown, or as it is stored "
                "before its EXIF rotation. Set drawn_on: upright, or stored."
            )
        if drawn and not turns:
            raise ValueError(
                f"The mask {source} is {drawn.size[1]}×{drawn.size[0]}, but its image is "
                f"{frame.size[1]}×{frame.size[0]}. Save the mask in the image's proportions."
            )
        return turns[0]

    def _image(self, path: Path, turn: int) -> np.ndarray:
        with opened(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return resized(_upright(_marked(image), turn), self.size)

    def _box(self, shares: np.ndarray, turn: int) -> np.ndarray:
        height, width = Frame(self.size, turn).stored_size
        edges = (shares * [width, height, width, height]).clip(0).round(6)
        mask = np.zeros((height, width), bool)
        mask[int(edges[1]) : int(np.ceil(edges[3])), int(edges[0]) : int(np.ceil(edges[2]))] = True
        return _upright(mask, turn)


def resized(mask: np.ndarray, size: Size) -> np.ndarray:
    """A pixel is marked if any part of it was, so that a thin line is not lost."""
    return np.asarray(Image.fromarray(mask.astype(np.float32)).resize(size[::-1], Image.Resampling.BOX)) > 0


def _marked(image: Image.Image) -> np.ndarray:
    """What is neither black nor transparent, or all strokes if they are black on nothing."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image) > 0
    values = np.asarray(image.convert("RGBA"))
    level, opaque = values[..., :3].max(2), values[..., 3] > 0
    marked = opaque & (level > (level.max() // 2 if image.format == "JPEG" else 0))  # JPEG blurs the edges
    return marked if marked.any() or opaque.all() else opaque


def _upright(mask: np.ndarray, orientation: int) -> np.ndarray:
    image = Image.fromarray(mask)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


def _fits(drawn: Frame | None, size: Size) -> bool:
    """Whether the proportions agree, but for rounding."""
    return drawn is None or abs(drawn.size[0] * size[1] - drawn.size[1] * size[0]) < max(*size, *drawn.size)


def _corners(table: Table) -> np.ndarray:
    """Left, top, right and bottom of each box."""
    for choices in ((*_CORNERS, *_OPPOSITE), _ORIGIN_AND_SIDES):
        names = [table.find(*options) or "" for options in choices]
        if all(names):
            boxes = pd.concat([*map(table.numbers, names)], axis=1).to_numpy(copy=True)
            if choices is _ORIGIN_AND_SIDES:
                boxes[:, 2:] += boxes[:, :2]
            return boxes
    raise ValueError(f"{table.path} needs the columns x_min, y_min, x_max and y_max, or x, y, width and height.")
