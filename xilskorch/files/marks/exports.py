"""Which labelling tool wrote some files, and the marks in them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import yaml

from ..._utils.names import unknown
from ..._utils.strict import BadKey
from ..finding import find_files
from ..text import plain, read_text
from .coco import read_coco
from .label_studio import TextMark, is_label_studio, read_image_marks, read_text_marks
from .labelme import read_labelme
from .shapes import Mark
from .xml_formats import read_cvat, read_voc
from .yolo import class_names, is_yolo, name_file, read_yolo

_SUFFIXES = ".json", ".xml", ".txt"
TOOLS = "COCO, Pascal VOC, YOLO, LabelMe, CVAT or Label Studio"


class Export(NamedTuple):
    tool: str
    marks: list[Mark]


def export_files(pattern: str) -> dict[Path, str]:
    """All files that `read_export` may read."""
    files = {path: name for path, name in find_files(pattern).items() if path.suffix.lower() in _SUFFIXES}
    named = map(name_file, {path.parent for path in files if path.suffix.lower() == ".txt"})
    return {path: path.name for path in named if path} | files


def read_export(pattern: str, prefers_boxes: bool) -> Export | None:
    """The marks in a file, a folder or a glob. None if no tool's file is among them."""
    tools, marks, names_in = set[str](), list[Mark](), cache(class_names)
    for path in find_files(pattern):
        with reading(path):
            tool, found = _read(path, prefers_boxes, names_in)
            marks += found
            tools |= {tool} if tool else set()
    return Export(" and ".join(sorted(tools)), marks) if tools else None


def read_text_export(path: Path) -> list[TextMark]:
    text = read_text(path)
    with reading(path):
        tasks = json.loads(text)
        if not is_label_studio(tasks):
            raise ValueError("marks on texts must be Label Studio's JSON export")
        return [*read_text_marks(tasks, path)]


def chosen[AnyMark: (Mark, TextMark)](marks: list[AnyMark], categories: Sequence[str]) -> list[AnyMark]:
    """The marks of some categories, or without any, all."""
    known = {plain(label) for mark in marks for label in mark.labels}
    for category in categories:
        if plain(category) not in known:
            raise BadKey("categories", unknown("category", category, category_names(marks)))
    wanted = {*map(plain, categories)}
    return [mark for mark in marks if not wanted or wanted.intersection(map(plain, mark.labels))]


def category_names[AnyMark: (Mark, TextMark)](marks: list[AnyMark]) -> list[str]:
    return sorted({mark.labels[0] for mark in marks if mark.labels})


@contextmanager
def reading(where: object) -> Iterator[None]:
    """A file that breaks its tool's format fails in any of these ways."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{where} cannot be read: the entry {error} is missing. Export it again.") from None
    except (ValueError, TypeError, IndexError, AttributeError, ElementTree.ParseError, yaml.YAMLError) as error:
        raise ValueError(f"{where} cannot be read: {str(error).removesuffix('.')}.") from None


def _read(path: Path, prefers_boxes: bool, names_in: Any) -> tuple[str | None, Iterator[Mark]]:
    suffix = path.suffix.lower()
    if suffix == ".json":
        contents = json.loads(path.read_bytes())
        if isinstance(contents, dict) and {"images", "annotations"} <= contents.keys():
            return "COCO", read_coco(contents, path, prefers_boxes)
        if isinstance(contents, dict) and "shapes" in contents:
            return "LabelMe", read_labelme(contents, path)
        if is_label_studio(contents):
            return "Label Studio", read_image_marks(contents, path)
    elif suffix == ".xml":
        root = ElementTree.parse(path).getroot()
        if root.tag == "annotation":
            return "Pascal VOC", read_voc(root, path)
        if root.tag == "annotations":
            return "CVAT", read_cvat(root, path)
    elif suffix == ".txt":
        text = path.read_text("utf-8-sig", errors="replace")
        if is_yolo(text):
            return "YOLO", read_yolo(text, path, names_in(path.parent))
    return None, iter(())
