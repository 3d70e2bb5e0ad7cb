"""A folder of photos, with their labels and masks."""

import math
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, PrivateAttr

from .._utils.strict import blaming
from ..data.framing import Framing, Interpolation
from ..data.split import Split
from ..data.with_masks import take
from .finding import Directory, find_images
from .image_files import Frame, ImageFiles, frames_of
from .image_marks import MarkedImages, file_column
from .marks.regions import Regions
from .preprocessing import ImageSteps
from .source import AsList, Numbers, per_feature
from .tables.words import as_labels

USUAL_SIDE, MOST_SIDE = 224, 2048
_SURVEYED_VALUES = 2**25
_PARTS = {"train", "training", "test", "testing", "val", "valid", "validation", "images", "masks"}


_Sides = Annotated[list[Annotated[int, Field(ge=1, le=MOST_SIDE)]], Field(min_length=1, max_length=2), AsList]


class ImageFolder(MarkedImages):
    paths = "images", "labels", "masks", "boxes"

    images: str
    labels: str | None = None
    size: _Sides | None = None
    resize: _Sides | None = None
    interpolation: Interpolation = "bilinear"
    channels: Literal[1, 3] | None = None
    colours: Literal["rgb", "bgr"] = "rgb"
    mean: Numbers | None = None
    std: Numbers | None = None

    _train: str | None = PrivateAttr(None)  # for test images, those with which they share labels and masks

    def for_test(self) -> Self:
        test = super().for_test()
        test._train = self.images if isinstance(self.test, str) else None
        return test

    def rows(self, like: Split | None = None, steps: Any = None) -> Split:
        choices, exports = list[str](), self.exports()
        with blaming("test"):
            other = self.test if isinstance(self.test, str) else self._train
            others = find_images(other) if other else {}
        with blaming("images"):
            found = find_images(self.images)
            mask_files, not_photos = self.mask_files(others | found, "masks" in exports, choices)
            found, others = ({path: part[path] for path in part if path not in not_photos} for part in (found, others))
            if not like and others.keys() != found.keys():  # test images may lie inside the folder of the others
                found = {path: name for path, name in found.items() if path not in others}
            if not found:
                raise ValueError("All these images are masks. Narrow those down with a glob.")
            frames = frames_of([*found])
        directory = Directory([*found, *sorted(others.keys() - found.keys())])
        with blaming("labels"):
            y, groups = (
                self._from_table(directory, len(found), choices) if self.labels else (self._from_folders(found), None)
            )
        regions = Regions(directory, frames, like.X.framing if like else self._framing(frames), self.drawn_on)
        self.add_marks(regions, exports, mask_files, choices)
        masks = self.both_kinds(regions, is_test=like is not None)
        with blaming("images"):
            photos = ImageFiles([*found], regions.framing, frames)
        return Split(photos, y, *masks, np.array([*found.values()], object), groups, preprocessing={"choices": choices})

    def keys(self, rows: Split) -> np.ndarray:
        return rows.X.keys

    def copies(self, test: Split, train: Split) -> np.ndarray:
        return pd.Index(test.X.pixel_keys).isin(train.X.pixel_keys)

    def fit(self, train: Split) -> ImageSteps:
        channels = self.channels or (3 if len(self.mean or ()) == 3 else train.X.shape[1])
        photos = train.X.normalised(channels, colours=self.colours)
        seen = np.asarray(photos[:: math.prod(photos.shape) // _SURVEYED_VALUES + 1]).swapaxes(0, 1)
        mean = self.mean or [plane.mean(dtype=float) for plane in seen]
        std = self.std or [plane.std(dtype=float) or 1 for plane in seen]
        mean, std = per_feature("mean", mean, channels, "channels"), per_feature("std", std, channels, "channels")
        choices = [*train.preprocessing["choices"], _in_words(photos.framing, channels, self.colours, mean, std)]
        return ImageSteps(
            **vars(photos.framing), channels=channels, colours=self.colours, mean=mean, std=std, choices=choices
        )

    def _framing(self, frames: list[Frame]) -> Framing:
        """By default the photos' median size, scaled down to about 224×224 if it is larger."""
        if self.size:
            size = self.size[0], self.size[-1]
        else:
            median = np.median([frame.size for frame in frames], axis=0)
            height, width = np.round(median * min(1, USUAL_SIDE / math.sqrt(median.prod()))).clip(1, MOST_SIDE)
            size = int(height), int(width)
        if self.resize is None:
            return Framing(size, None, self.interpolation)
        return Framing(
            size, self.resize[0] if len(self.resize) == 1 else (self.resize[0], self.resize[1]), self.interpolation
        )

    def _from_folders(self, files: dict[Path, str]) -> np.ndarray:
        if self.groups is not None or self.label is not None or self.task_name != "classification":
            raise ValueError("label, groups and task describe columns of a table. Give that table as labels.")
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

    def _from_table(self, directory: Directory, size: int, choices: list[str]) -> tuple[Any, np.ndarray | None]:
        table = self.open_table(Path(self.labels or ""), [self.file])
        with blaming("file"):
            files = (
                file_column(table, directory, [*self.label_columns, self.groups])
                if self.file is None
                else table.column(self.file)
            )
        if self.header is None and table.has_header and directory.find(files) is not None:
            return self.model_copy(update={"header": False})._from_table(directory, size, choices)
        group_column, groups = self.groups_of(table)
        y = self.labels_of(table, [files, group_column])[1]
        choices += [*table.choices, f"The images are named in the column {files!r}."]
        values = np.asarray(y)
        lines, strays = np.full(len(directory.paths), -1), []
        for place, name in enumerate(table.cells[files]):
            row = directory.find(name)
            if row is None:
                strays.append(name)
            elif lines[row] >= 0 and not np.array_equal(values[lines[row]], values[place]):
                raise ValueError(f"{table.place(table.cells.index[place])}: {name} has a second label. Keep one.")
            else:
                lines[row] = place
        lines = lines[:size]
        unlabelled = np.flatnonzero(lines < 0).tolist()
        if unlabelled:
            raise ValueError(
                f"{len(unlabelled)} images have no row in {table.path}, such as {directory.paths[unlabelled[0]]}. "
                "Add their labels, or narrow the images down with a glob."
            )
        if strays:
            warnings.warn(f"{len(strays)} rows of {table.path} have no image, such as {strays[0]!r}.", stacklevel=2)
        return take(y, lines), None if groups is None else groups[lines]


def _in_words(framing: Framing, channels: int, colours: str, mean: list[float], std: list[float]) -> str:
    size, resize = f"{framing.size[1]}×{framing.size[0]}", framing.resize
    if resize is None:
        shaped = f"stretched to {size}"
    else:
        scaled = f"{resize} on their shorter side" if isinstance(resize, int) else f"{resize[1]}×{resize[0]}"
        shaped = f"scaled to {scaled} and cut to the central {size} (set size to use them whole)"
    means, deviations = (", ".join(f"{value:.3g}" for value in values) for values in (mean, std))
    colours = "grey" if channels == 1 else colours.upper()
    return f"Photos are {shaped}, in {colours}, with mean {means} and std {deviations}."
