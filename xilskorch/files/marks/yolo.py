"""YOLO: a text file for each image, whose lines hold a class and a box or a polygon in shares of the sides."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from ..text import read_text
from .shapes import Box, Mark, Outline, Shape

_NAME_FILES = "classes.txt", "obj.names", "classes.names", "data.yaml", "dataset.yaml"
_MOST_SHARE = 1.5  # a shape may reach past the edge, but larger numbers are pixels


def is_yolo(text: str) -> bool:
    return re.match(r"\s*\d+(\.0*)?[ \t]+[-+.\d]", text) is not None


def read_yolo(text: str, path: Path, names: dict[int, str]) -> Iterator[Mark]:
    for line_number, line in enumerate(text.splitlines(), 1):
        if line.strip():
            category, *numbers = map(float, line.split())
            labels = names.get(int(category), str(int(category))), str(int(category))
            yield Mark(f"{path}, line {line_number}", (str(path.with_suffix("")),), labels, _shape(numbers), (1, 1))


def name_file(folder: Path) -> Path | None:
    """The file that names the classes, which lies beside the labels or above them."""
    candidates = (home / name for home in (folder, *folder.parents[:2]) for name in _NAME_FILES)
    return next((path for path in candidates if path.is_file()), None)


def class_names(folder: Path) -> dict[int, str]:
    path = name_file(folder)
    if path is None:
        return {}
    text = read_text(path)
    names = yaml.safe_load(text).get("names", []) if path.suffix == ".yaml" else text.splitlines()
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {int(number): str(name).strip() for number, name in pairs}


def _shape(numbers: list[float]) -> Shape:
    if max(numbers, default=0) > _MOST_SHARE or len(numbers) < 4:
        raise ValueError("each line must hold a class, and a box or a polygon in shares from 0 to 1")
    if len(numbers) > 5:
        return Outline(numbers[: len(numbers) // 2 * 2])  # a prediction ends in its confidence
    x, y, width, height = numbers[:4]
    return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
