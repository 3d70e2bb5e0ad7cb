"""The keys of a spec that say which parts of the photos are marked."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from .._utils.strict import BadKey, blaming
from ..data.lazy import SparseMasks
from .finding import SUFFIXES, Directory, find_files, find_images
from .marks.box_table import BOX_COLUMNS, BoxUnits, corners_of, read_boxes, units_of
from .marks.exports import TOOLS, Export, category_names, chosen, read_export
from .marks.mask_images import masks_among
from .marks.regions import DrawnOn, Regions
from .marks.shapes import Mark
from .source import AsList, Source
from .tables.cells import Column
from .tables.table import Table


class MarkedImages(Source):
    file: Column | None = None
    masks: str | None = None
    boxes: str | None = None
    box_units: BoxUnits | None = None
    categories: Annotated[list[str], AsList] = []
    marks: Literal["irrelevant", "relevant"] = "irrelevant"
    drawn_on: DrawnOn = None

    def exports(self) -> dict[str, Export]:
        """What labelling tools wrote, by the key that names it."""
        found = {}
        for key in ("masks", "boxes"):
            pattern = getattr(self, key)
            with blaming(key):
                export = read_export(pattern, prefers_boxes=key == "boxes") if pattern else None
            if export:
                found[key] = export
        return found

    def mask_files(
        self, photos: dict[Path, str], has_export: bool, choices: list[str]
    ) -> tuple[dict[Path, str], set[Path]]:
        """The images to read as masks, and all that are no photos."""
        among = masks_among(photos)
        if not self.masks or has_export:
            is_wanted = "marks" in self.model_fields_set and not self.masks and not self.boxes
            if among:
                use = "marks" if is_wanted else "left out. To use them, set marks: irrelevant, or relevant"
                choices.append(f"{len(among)} images are masks, such as {min(among.values())}. They are {use}.")
            return among if is_wanted else {}, {*among}
        with blaming("masks"):
            if Path(self.masks).is_file() and Path(self.masks).suffix.lower() not in SUFFIXES:
                raise ValueError(f"{self.masks} is no image, and no file of {TOOLS}. Give a table of boxes as boxes.")
            named = find_images(self.masks)
        if among and photos.keys() <= named.keys():  # it names the photos' own folder
            named = {path: name for path, name in named.items() if path not in photos}
        elif not named.keys() & among.keys():
            return named, {*named, *among}
        return named | among, {*named, *among}

    def add_marks(
        self, regions: Regions, exports: dict[str, Export], mask_files: dict[Path, str], choices: list[str]
    ) -> None:
        marks = {key: export.marks for key, export in exports.items()}
        choices += [f"The {key} are in the format of {export.tool}." for key, export in exports.items()]
        if self.boxes and "boxes" not in exports:
            with blaming("boxes"):
                marks["boxes"] = self._boxes_in_table(Path(self.boxes), regions, choices)
        everything = [mark for of_key in marks.values() for mark in of_key]
        wanted = {*map(id, chosen(everything, self.categories if marks else []))}
        if len(category_names(everything)) > 1 and not self.categories:
            choices.append(f"All categories count as marks: {', '.join(category_names(everything)[:20])}.")
        for key, of_key in marks.items():
            with blaming(key):
                regions.add_marks([mark for mark in of_key if id(mark) in wanted])
        with blaming("masks"):
            regions.add_images(mask_files, [] if marks else self.categories)

    def both_kinds(self, regions: Regions, is_test: bool) -> tuple[SparseMasks | None, SparseMasks | None]:
        """The masks and the reward masks, if they make sense."""
        shape = len(regions.frames), 1, *regions.framing.size
        key = "masks" if self.masks or not self.boxes else "boxes"
        with blaming(key):
            marks = SparseMasks(((row, regions.mask(row)) for row in regions.sources), shape)
        rows = np.flatnonzero(marks.marked).tolist()
        if not rows:
            if (self.masks or self.boxes) and not is_test:
                remedy = ". Check the files."
                if regions.framing.resize:
                    remedy = " in the centre that the model sees. Set size to use whole photos, or check the files."
                raise BadKey(key, f"These mark nothing in any of the photos{remedy}")
            return None, None
        whole = [regions.directory.paths[row] for row in rows if marks[row].all()]
        if len(whole) == len(rows) and not is_test:
            raise BadKey(key, f"These cover the whole of each marked photo, as of {whole[0]}. Mark only a part of it.")
        if whole:
            warnings.warn(f"The marks cover the whole of {len(whole)} photos, such as {whole[0]}.", stacklevel=2)
        if self.marks == "irrelevant":
            return marks, None
        return SparseMasks(((row, ~marks[row]) for row in rows), shape), marks

    def _boxes_in_table(self, path: Path, regions: Regions, choices: list[str]) -> list[Mark]:
        if not path.is_file() and find_files(path):
            raise ValueError(f"{path} holds no files of {TOOLS}. Give such files, or one table of boxes.")
        table = Table(path, BOX_COLUMNS, self.model_copy(update={"header": None, "sheet": None}))
        boxes = corners_of(table)
        files = table.find(str(self.file)) or file_column(table, regions.directory, BOX_COLUMNS)
        units = self.box_units
        if units is None:
            rows = [regions.directory.find(name) for name in table.cells[files]]
            usual = np.median([frame.size for frame in regions.frames], axis=0)
            sizes = [usual if row is None or row >= len(regions.frames) else regions.frames[row].size for row in rows]
            units = units_of(boxes, np.array(sizes))
            choices.append(f"The boxes are in {units}. If they are not, set box_units.")
        return [*read_boxes(table, files, boxes, units)]


def file_column(table: Table, directory: Directory, taken: Sequence[Column | None]) -> str:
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
