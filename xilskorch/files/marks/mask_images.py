"""Images that are masks."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageOps
from scipy import ndimage

from ..image_files import opened

_ENDING = re.compile(r"(?i)[-_ .](masks?|seg[a-z]*|gt)([-_ ]?\(?\d+\)?)?(?=\.\w+$)")
_FOLDERS = "mask", "masks", "segmentation", "segmentations"
_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # lossy formats keep this sum of the colours sharp


def photo_name(name: str) -> str:
    """7_mask.png and 7_mask_1.png belong to 7.png."""
    return _ENDING.sub("", name)


def masks_among(files: dict[Path, str]) -> dict[Path, str]:
    """Those of some photos that are masks of others: they are named like that, and have hardly any colours."""
    in_mask_folder = {path for path in files if path.parent.name.casefold() in _FOLDERS}
    stems = {path.stem for path in files.keys() - in_mask_folder}

    def is_named_like_a_mask(path: Path) -> bool:
        stem = Path(photo_name(path.name)).stem
        return stem in stems and (stem != path.stem or path in in_mask_folder)

    return {path: name for path, name in files.items() if is_named_like_a_mask(path) and _has_few_colours(path)}


def read_mask(path: Path, categories: Sequence[str]) -> np.ndarray:
    """The pixels with one of the values `categories`. By default, those that are neither black nor transparent."""
    with opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if categories:
            return np.any([_has_value(image, category) for category in categories], axis=0)
        marked = _marked(image)
        values = _commonest_values(image) if marked.all() else []
    if len(values) > 1:
        raise ValueError(
            f"it has no black or transparent background, but the values {', '.join(values)}. List those that are "
            "marks, as in categories: [1, 3]"
        )
    return marked


def _marked(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image) > 0
    values = np.asarray(image.convert("RGBA"))
    colours, opacity = values[..., :3], values[..., 3]
    level = (colours @ _WEIGHTS) * (opacity / np.float32(255))
    if not level.any() and opacity.min() < 255:  # black strokes on nothing
        level = opacity.astype(np.float32)
    if image.mode not in ("1", "P") and _is_blurred(level):
        return level > _lowest_plateau(level) / 2
    return level > 0


def _is_blurred(level: np.ndarray) -> bool:
    """Lossy compression and smoothing leave values that fill no area, whichever format the file has by now."""
    if level.max() < 16:  # the numbers of a few classes
        return False
    values = np.unique(level)
    if len(values) <= 3:
        return False
    corner = level[:-1, :-1]
    is_flat = (corner == level[1:, :-1]) & (corner == level[:-1, 1:]) & (corner == level[1:, 1:])
    n_strays = len(values) - len(np.unique(corner[ndimage.binary_erosion(is_flat, np.ones((2, 2)))]))
    return n_strays >= max(2, len(values) / 2)


def _lowest_plateau(level: np.ndarray) -> float:
    """The value of the darkest thing that was drawn."""
    inside = ndimage.binary_erosion(level > level.max() / 5, iterations=2)
    return float(np.quantile(level[inside], 0.05) if inside.any() else level.max())


def _has_value(image: Image.Image, category: str) -> np.ndarray:
    if category.isdecimal():
        return np.asarray(image if len(image.getbands()) == 1 else image.convert("L")) == int(category)
    if not category.startswith("#"):
        raise ValueError(f"its categories are numbers or colours such as '#fa00c8', not {category!r}")
    return (np.asarray(image.convert("RGB")) == ImageColor.getrgb(category)[:3]).all(2)


def _commonest_values(image: Image.Image) -> list[str]:
    is_plain = len(image.getbands()) == 1
    n_pixels = image.width * image.height
    counts: Any = (image if is_plain else image.convert("RGB")).getcolors(n_pixels) or []
    return [
        f"{value if is_plain else repr('#' + bytes(value).hex())} ({count / n_pixels:.0%})"
        for count, value in sorted(counts, reverse=True)[:8]
    ]


def _has_few_colours(path: Path) -> bool:
    with opened(path) as image:
        levels = np.asarray(image.convert("L").resize((64, 64), Image.Resampling.NEAREST)) // 16
    return np.sort(np.bincount(levels.ravel()))[-3:].sum() >= 0.9 * levels.size
