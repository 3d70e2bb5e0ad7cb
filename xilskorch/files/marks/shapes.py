"""What people draw. Points are `(x, y)` in pixels, from the top left corner of the first pixel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ...data.framing import Size
from ..image_files import require_few_pixels
from .rasters import resized

_FINENESS = 4  # outlines are drawn this much larger, and then averaged down
_LEAST_COVER = 0.45  # of a pixel. The outline that Pillow adds covers up to 7/16, in a corner


class Shape(ABC):
    @abstractmethod
    def mask(self, canvas: Size, size: Size) -> np.ndarray:
        """The shape on a picture of the size `canvas`, scaled to `size`."""


class Mark(NamedTuple):
    """One shape on one image, as a file has it."""

    where: str  # for messages
    image: tuple[str, ...]  # the names that the image may have, the likeliest first
    labels: tuple[str, ...]  # the names and the number of its category
    shape: Shape
    canvas: Size | None = None  # the size that it was drawn at, if the file says. (1, 1) stands for shares

    @property
    def is_in_shares(self) -> bool:
        return self.canvas == (1, 1)


@dataclass
class Box(Shape):
    left: float
    top: float
    right: float
    bottom: float

    def mask(self, canvas: Size, size: Size) -> np.ndarray:
        corners = _scaled([[self.left, self.top], [self.right, self.bottom]], canvas, size).clip(0).round(6)
        (left, top), (right, bottom) = np.floor(corners[0]).astype(int), np.ceil(corners[1]).astype(int)
        mask = np.zeros(size, bool)
        mask[top:bottom, left:right] = True
        return mask


@dataclass
class Outline(Shape):
    """A polygon. If it is not `filled`, it is a line through the points, or one point."""

    points: Any
    filled: bool = True

    def __post_init__(self) -> None:
        self.points = np.array(self.points, float).reshape(-1, 2)
        if not len(self.points) or not np.isfinite(self.points).all():
            raise ValueError("a shape has no points")

    def mask(self, canvas: Size, size: Size) -> np.ndarray:
        fine = Image.new("L", (size[1] * _FINENESS, size[0] * _FINENESS))
        points = _scaled(self.points, canvas, (fine.height, fine.width)).clip(-(2**20), 2**20).round().ravel().tolist()
        draw = ImageDraw.Draw(fine)
        if self.filled and len(self.points) > 2:
            draw.polygon(points, fill=255)
        else:
            draw.line(points, fill=255, width=_FINENESS)
            draw.point(points, fill=255)
        cover = np.asarray(fine.reduce(_FINENESS)) / 255
        return cover > (_LEAST_COVER if cover.max() > _LEAST_COVER else 0)


@dataclass
class Several(Shape):
    parts: list[Shape]

    def mask(self, canvas: Size, size: Size) -> np.ndarray:
        return np.any([part.mask(canvas, size) for part in self.parts], axis=0)


@dataclass
class Bitmap(Shape):
    """Pixels that are decoded when they are needed. With a `corner`, they are only a part of the canvas."""

    decode: Callable[[], np.ndarray]
    corner: tuple[int, int] | None = None  # left and top

    def mask(self, canvas: Size, size: Size) -> np.ndarray:
        if self.corner is None:
            return resized(self.decode(), size)
        require_few_pixels(*canvas)
        whole = Image.new("1", canvas[::-1])
        whole.paste(Image.fromarray(self.decode()), self.corner)
        return resized(np.asarray(whole), size)


def points(places: Any) -> Shape:
    return Several([Outline(place, filled=False) for place in np.reshape(places, (-1, 2))])


def box(left: float, top: float, right: float, bottom: float, degrees: float = 0, pivot: Any = None) -> Shape:
    """It is turned clockwise about `pivot`, by default its centre."""
    if not degrees:
        return Box(min(left, right), min(top, bottom), max(left, right), max(top, bottom))
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return Outline(_turned(corners, degrees, corners.mean(0) if pivot is None else pivot))


def ellipse(x: float, y: float, x_radius: float, y_radius: float, degrees: float = 0) -> Shape:
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    rim = np.column_stack([x + x_radius * np.cos(angles), y + y_radius * np.sin(angles)])
    return Outline(_turned(rim, degrees, (x, y)))


def _turned(places: np.ndarray, degrees: float, pivot: Any) -> np.ndarray:
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (places - pivot) @ np.array([[cosine, sine], [-sine, cosine]]) + pivot


def _scaled(places: Any, canvas: Size, size: Size) -> np.ndarray:
    return np.multiply(places, size[::-1]) / canvas[::-1]
