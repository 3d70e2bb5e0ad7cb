"""Masks at other sizes, and in other frames."""

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ...data.framing import Size, Window


def resized(mask: np.ndarray, size: Size) -> np.ndarray:
    """A pixel is marked if any part of it was, so that a thin line is not lost."""
    if mask.shape == size:
        return mask
    return np.asarray(Image.fromarray(mask.astype(np.float32)).resize(size[::-1], Image.Resampling.BOX)) > 0


def reframed(mask: np.ndarray, old: Window, new: Window, size: Size) -> np.ndarray:
    """A mask of one part of a photo as a mask of another."""
    if old == new:
        return resized(mask, size)
    per_share = np.tile(mask.shape[::-1] / np.subtract(old[2:], old[:2]), 2)
    left, top, right, bottom = map(round, np.subtract(new, np.tile(old[:2], 2)) * per_share)
    box = left, top, max(right, left + 1), max(bottom, top + 1)
    return resized(np.asarray(Image.fromarray(mask).crop(box)), size)


def upright(mask: np.ndarray, orientation: int) -> np.ndarray:
    """A mask of a photo's stored pixels, turned as its EXIF orientation turns them."""
    if orientation == 1:
        return mask
    image = Image.fromarray(mask)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(image))
