"""Label Studio's JSON export: regions of images, in per cent of their sides, and spans of texts."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from ..finding import SUFFIXES
from ..image_files import require_few_pixels
from .shapes import Bitmap, Mark, Outline, Shape, box, ellipse, points


class TextMark(NamedTuple):
    where: str
    text: str
    labels: tuple[str, ...]
    start: int
    end: int


class _Region(NamedTuple):
    where: str
    data: dict[str, Any]  # of its task
    result: dict[str, Any]
    labels: tuple[str, ...]


def is_label_studio(contents: Any) -> bool:
    return isinstance(contents, list) and all(
        isinstance(task, dict) and {"data", "annotation_id"} & task.keys() for task in contents
    )


def read_image_marks(tasks: list[dict[str, Any]], path: Path) -> Iterator[Mark]:
    for where, data, result, labels in _regions(tasks, path):
        if "original_width" in result:
            canvas = int(result["original_height"]), int(result["original_width"])
            yield Mark(where, _image_names(data), labels, _shape(result["value"], *canvas), canvas)


def read_text_marks(tasks: list[dict[str, Any]], path: Path) -> Iterator[TextMark]:
    for where, data, result, labels in _regions(tasks, path):
        if "start" in result["value"]:
            text, start, end = _located(data, result)
            yield TextMark(where, text, labels, start, end)


def _regions(tasks: list[dict[str, Any]], path: Path) -> Iterator[_Region]:
    """A region's label may be a second result with the same id. Skipped tasks and predictions do not count."""
    for number, task in enumerate(tasks, 1):
        if "data" not in task:
            raise ValueError("it is in the format JSON-MIN. Export it as JSON")
        for annotation in task.get("annotations", ()):
            regions: dict[Any, list[dict[str, Any]]] = {}
            for place, result in enumerate(() if annotation.get("was_cancelled") else annotation["result"]):
                if "value" in result:
                    regions.setdefault(result.get("id", place), []).append(result)
            for results in regions.values():
                values = [result["value"] for result in results]
                labels = [label for value in values for key in value if key.endswith("labels") for label in value[key]]
                if {"x", "points", "rle", "start", "imageDataURL", "vertices"} & values[0].keys():
                    yield _Region(f"{path}, task {task.get('id', number)}", task["data"], results[0], tuple(labels))


def _image_names(data: dict[str, Any]) -> tuple[str, ...]:
    """An image is named by its address. An upload gets eight digits before its name."""
    for address in (value for value in data.values() if isinstance(value, str)):
        parts = urlsplit(address)
        name = parse_qs(parts.query).get("d", [unquote(parts.path)])[0]
        if Path(name).suffix.lower() in SUFFIXES:
            return name, re.sub(r"(^|/)[0-9a-f]{8}-(?=[^/]+$)", r"\1", name)
    raise ValueError("a task names no image file")


def _shape(value: dict[str, Any], height: int, width: int) -> Shape:
    if "rle" in value:
        return Bitmap(partial(_brush_strokes, value["rle"], height, width))
    to_pixels = np.array([width, height]) / 100
    if "points" in value:
        return Outline(value["points"] * to_pixels)
    if "x" not in value:
        raise ValueError("it has a region that is no box, polygon, ellipse, point or brush stroke")
    (x, y), degrees = to_pixels * [value["x"], value["y"]], value.get("rotation", 0)
    if "radiusX" in value:
        x_radius, y_radius = to_pixels * [value["radiusX"], value["radiusY"]]
        return ellipse(x, y, x_radius, y_radius, degrees)
    if "height" not in value:
        return points([x, y])
    across, down = to_pixels * [value["width"], value["height"]]
    return box(x, y, x + across, y + down, degrees, pivot=(x, y))


def _brush_strokes(packed: list[int], height: int, width: int) -> np.ndarray:
    """The bytes of an RGBA image, as a stream of bits.

    It starts with their number, the size of one, and four sizes for the lengths of runs. Each run then says whether it
    repeats one value, which of those sizes its length has, its length less one, and its value or values.
    """
    require_few_pixels(height, width)
    bits, position = "".join(f"{byte:08b}" for byte in packed), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        return int(bits[position - count : position], 2)

    n_values, value_size, length_sizes = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if n_values != 4 * height * width:
        raise ValueError(f"its brush strokes do not fill {width}×{height} pixels")
    values, start = np.zeros(n_values, np.uint8), 0
    while start < n_values:
        repeats, length = take(1), take(length_sizes[take(2)]) + 1
        values[start : start + length] = take(value_size) if repeats else [take(value_size) for _ in range(length)]
        start += length
    return values.reshape(height, width, 4)[..., 3] > 0


def _located(data: dict[str, Any], result: dict[str, Any]) -> tuple[str, int, int]:
    """The task's text, and the span in it. Some releases count in UTF-16, where an emoji takes two places."""
    start, end, marked = result["value"]["start"], result["value"]["end"], result["value"].get("text")
    texts = [value for value in data.values() if isinstance(value, str)]
    texts.sort(key=lambda text: (text is not data.get(result.get("to_name", "")), -len(text)))
    for text in texts:
        units = text.encode("utf-16-le")
        in_utf16 = [len(units[: 2 * place].decode("utf-16-le", "ignore")) for place in (start, end)]
        for first, last in ((start, end), in_utf16):
            if first < last <= len(text) and marked in (None, text[first:last], text[first:last].replace("\n", "\\n")):
                return text, first, last
    raise ValueError(f"the span {start} to {end} does not hold {marked!r} in its task's text")
