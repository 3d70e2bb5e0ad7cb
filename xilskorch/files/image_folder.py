"""A folder of photos, with their labels and masks."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr

from .._utils.strict import blaming
from ..data.lazy import SparseMasks
from ..data.split import Split
from .finding import Directory, find_images
from .image_files import Frame, ImageFiles, Size, frames_of
from .preprocessing import ImageSteps
from .regions import BOX_COLUMNS, DrawnOn, Regions
from .source import AsList, Numbers, Source, per_feature
from .table import Column, Table, as_labels

USUAL_SIDE, MOST_SIDE = 224, 2048
_SURVEYED_VALUES = 2**25
_PARTS = {"train", "training", "test", "testing", "val", "valid", "validation", "images", "masks"}


class ImageFolder(Source):
    paths = "images", "labels", "masks", "boxes"

    images: str
    labels: str | None = None
    file: Column | None = None
    masks: str | None = None
    boxes: str | None = None
    marks: Literal["irrelevant", "relevant"] = "irrelevant"
    drawn_on: DrawnOn = None
    size: (
        Annotated[list[Annotated[int, Field(ge=1, le=MOST_SIDE)]], Field(min_length=1, max_length=2), AsList] | None
    ) = None
    channels: Literal[1, 3] | None = None
    mean: Numbers | None = None
    std: Numbers | None = None
    _train: str | None = PrivateAttr(None)  # for test images, those with which they share labels and masks

    def for_test(self) -> Self:
        test = super().for_test()
        test._train = self.images if isinstance(self.test, str) else None
        return test

    def rows(self, like: Split | None = None) -> Split:
        with blaming("masks"):
            mask_files = find_images(self.masks) if self.masks else {}
        with blaming("test"):
            other = self.test if isinstance(self.test, str) else self._train
            others = {path for path in find_images(other) if path not in mask_files} if other else set()
        with blaming("images"):
            found = {path: name for path, name in find_images(self.images).items() if path not in mask_files}
            # Test images may lie inside the folder of the training images.
            files = (
                found
                if like or others == found.keys()
                else {path: name for path, name in found.items() if path not in others}
            )
            if not files:
                raise ValueError("All these images are masks. Narrow those down with a glob.")
            frames = frames_of([*files])
        directory = Directory([*files, *sorted(others - files.keys())])
        with blaming("labels"):
            y, groups = self._from_table(directory, len(files)) if self.labels else (self._from_folders(files), None)
        regions = Regions(directory, frames, like.X.size if like else self._size(frames), self.drawn_on)
        with blaming("boxes"):
            if self.boxes:
                table = Table(Path(self.boxes), BOX_COLUMNS)
                files_column = table.find(str(self.file)) or _file_column(table, directory, BOX_COLUMNS)
                regions.add_boxes(table, files_column)
        with blaming("masks"):
            regions.add_images(mask_files)
            masks = self._masks(regions)
        with blaming("images"):
            return Split(ImageFiles([*files], regions.size), y, *masks, np.array([*files.values()], object), groups)

    def keys(self, rows: Split) -> np.ndarray:
        return rows.X.keys

    def fit(self, train: Split) -> ImageSteps:
        channels = self.channels or (3 if len(self.mean or ()) == 3 else train.X.shape[1])
        photos = train.X.normalised(channels)
        seen = np.asarray(photos[:: math.prod(photos.shape) // _SURVEYED_VALUES + 1]).swapaxes(0, 1)
        mean = self.mean or [plane.mean(dtype=float) for plane in seen]
        std = self.std or [plane.std(dtype=float) or 1 for plane in seen]
        mean, std = per_feature("mean", mean, channels, "channels"), per_feature("std", std, channels, "channels")
        return ImageSteps(size=photos.size, channels=channels, mean=mean, std=std)

    def _size(self, frames: list[Frame]) -> Size:
        """By default the photos' median size, scaled down to about 224×224 if it is larger."""
        if self.size:
            return self.size[0], self.size[-1]
        median = np.median([frame.size for frame in frames], axis=0)
        height, width = np.round(median * min(1, USUAL_SIDE / math.sqrt(median.prod()))).clip(1, MOST_SIDE)
        return int(height), int(width)

    def _from_folders(self, files: dict[Path, str]) -> np.ndarray:
        if self.groups is not None or self.label is not None:
            raise ValueError("label and groups name columns of a table. Give that table as labels.")
        loose = [path for path, name in files.items() if "/" not in name]
        if loose:
            raise ValueError(f"{loose[0]} has no label. Put it into its class's subfolder, or give a table as labels.")
        folders = [name.partition("/")[0] for name in files.values()]
        if {folder.casefold() for folder in folders} <= _PARTS:
            raise ValueError(
                f"The subfolders {sorted({*folders})} are no classes. Give the folder with one subfolder for each "
                "class as images, and the test images as test."
            )
        return as_labels(folders)

    def _from_table(self, directory: Directory, size: int) -> tuple[np.ndarray, np.ndarray | None]:
        table = Table(Path(self.labels or ""), [self.file, self.label, self.groups], self.header)
        with blaming("file"):
            files = (
                _file_column(table, directory, [self.label, self.groups])
                if self.file is None
                else table.column(self.file)
            )
        if self.header is None and table.has_header and directory.find(files) is not None:
            return self.model_copy(update={"header": False})._from_table(directory, size)
        group_column, groups = self.groups_of(table)
        y = self.labels_of(table, [files, group_column])[1]
        lines, strays = np.full(len(directory.paths), -1), []
        for place, name in enumerate(table.cells[files]):
            row = directory.find(name)
            if row is None:
                strays.append(name)
            elif lines[row] >= 0 and y[lines[row]] != y[place]:
                raise ValueError(f"{table.path}, line {table.cells.index[place]}: {name} has a second label. Keep one.")
            else:
                lines[row] = place
        lines = lines[:size]
        unlabelled = np.flatnonzero(lines < 0)
        if len(unlabelled):
            raise ValueError(
                f"{len(unlabelled)} images have no row in {table.path}, such as {directory.paths[unlabelled[0]]}. "
                "Add their labels, or narrow the images down with a glob."
            )
        if strays:
            warnings.warn(f"{len(strays)} rows of {table.path} have no image, such as {strays[0]!r}.", stacklevel=2)
        return y[lines], None if groups is None else groups[lines]

    def _masks(self, regions: Regions) -> tuple[SparseMasks | None, SparseMasks | None]:
        shape = (len(regions.frames), 1, *regions.size)
        marks = SparseMasks(((row, regions.mask(row)) for row in regions.sources), shape)
        if not marks.marked.any():
            return None, None
        if self.marks == "irrelevant":
            return marks, None
        return SparseMasks(((row, ~marks[row]) for row in np.flatnonzero(marks.marked)), shape), marks


def _file_column(table: Table, directory: Directory, taken: Sequence[Column | None]) -> str:
    """The column that names the images. Since 7 stands for 007.png, any column of numbers may seem to."""
    others = {table.find(c) if isinstance(c, str) else table.column(c) for c in taken if c is not None}

    def rank(column: str) -> tuple[bool, bool, int]:
        found = [name for name in table.cells[column].unique() if directory.candidates(name)]
        is_usual = any(word in column.casefold() for word in ("file", "image", "img", "photo", "path"))
        return (
            not all(map(str.isdecimal, found)) and 2 * len(found) > table.cells[column].nunique(),
            is_usual and bool(found),
            len(found),
        )

    ranks = {column: rank(column) for column in table.columns if column not in others}
    best = [column for column in ranks if ranks[column] == max(ranks.values())]
    if len(best) != 1 or not ranks[best[0]][-1]:
        raise ValueError(f"It is unclear which column of {table.path} names the images. Give it as file.")
    return best[0]
