"""Marks, laid over their photos."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from ...data.framing import Framing, Size
from ..finding import Directory
from ..image_files import Frame, frames_of
from .exports import reading
from .mask_images import photo_name, read_mask
from .rasters import upright
from .shapes import Bitmap, Box, Mark

DrawnOn = Literal["upright", "stored"] | None


@dataclass
class Regions:
    """The marks on the first photos of `directory`, which have `frames`. Those on the others are passed over."""

    directory: Directory
    frames: Sequence[Frame]
    framing: Framing
    drawn_on: DrawnOn

    def __post_init__(self) -> None:
        self.sources: dict[int, list[Callable[[], np.ndarray]]] = defaultdict(list)

    def mask(self, row: int) -> np.ndarray:
        """The union of a photo's marks, `(1, H, W)`, as far as the model sees them."""
        whole = Image.fromarray(np.any([draw() for draw in self.sources[row]], axis=0))
        return np.asarray(whole.crop(self.framing.cut(self.frames[row].size)))[None]

    def add_images(self, files: dict[Path, str], categories: Sequence[str]) -> None:
        for (path, name), own in zip(files.items(), frames_of([*files]), strict=True):
            shape = Bitmap(partial(read_mask, path, categories))
            mark = Mark(f"The mask {path}", (name, photo_name(name)), (), shape, own.size)
            row = self.row_of(mark)
            if row is None:
                raise ValueError(f"The mask {path} has no image. Give it its image's name, or remove it.")
            self._add(row, mark, is_upright=own.orientation > 1)

    def add_marks(self, marks: Sequence[Mark]) -> None:
        """A tool's file may also cover images that are not used here."""
        rows = [*map(self.row_of, marks)]
        strays = [mark for mark, row in zip(marks, rows, strict=True) if row is None]
        if strays:
            example = f"{strays[0].where}: There is no image {Path(strays[0].image[0]).name!r}."
            if len(strays) == len(marks):
                raise ValueError(f"{example} Correct the names, or give the folder of those images.")
            warnings.warn(f"{example} {len(strays)} of {len(marks)} marks have none, and are left out.", stacklevel=2)
        for mark, row in zip(marks, rows, strict=True):
            if row is not None:
                self._add(row, mark)

    def row_of(self, mark: Mark) -> int | None:
        return next((row for row in map(self.directory.find, mark.image) if row is not None), None)

    def _add(self, row: int, mark: Mark, is_upright: bool = False) -> None:
        if row >= len(self.frames):
            return
        frame, turn = self.frames[row], self._turn(row, mark, is_upright)
        canvas, size = mark.canvas or Frame(frame.size, turn).stored_size, self.framing.scaled(frame.size)

        def draw() -> np.ndarray:
            with reading(mark.where):
                mask = mark.shape.mask(canvas, Frame(size, turn).stored_size)
            if not (mask.any() or isinstance(mark.shape, Bitmap)):
                name, (height, width) = self.directory.paths[row].name, frame.size
                kind = "box" if isinstance(mark.shape, Box) else "shape"
                raise ValueError(
                    f"{mark.where}: This {kind} covers nothing of {name}, which is {width}×{height}. Correct it."
                )
            return upright(mask, turn)

        self.sources[row].append(draw)

    def _turn(self, row: int, mark: Mark, is_upright: bool) -> int:
        """The EXIF orientation that a mark must be given to lie on its upright photo."""
        frame, drawn = self.frames[row], None if mark.is_in_shares else mark.canvas
        views = {"stored": (frame.stored_size, frame.orientation), "upright": (frame.size, 1)}
        chosen = "upright" if frame.orientation == 1 or is_upright else self.drawn_on
        turns = [turn for view, (size, turn) in views.items() if chosen in (None, view) and _fits(drawn, size)]
        if len(turns) > 1:
            raise ValueError(
                f"{mark.where} may have been drawn on {self.directory.paths[row]} as it is shown, or as it is stored "
                "before its EXIF rotation. Set drawn_on: upright, or stored."
            )
        if drawn and not turns:
            raise ValueError(
                f"{mark.where} is {drawn[1]}×{drawn[0]}, but its image is {frame.size[1]}×{frame.size[0]}. "
                "Marks must be made in the image's proportions."
            )
        return turns[0]


def _fits(drawn: Size | None, size: Size) -> bool:
    """Whether the proportions agree, but for rounding."""
    return drawn is None or abs(drawn[0] * size[1] - drawn[1] * size[0]) < max(*size, *drawn)
