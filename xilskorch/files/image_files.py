"""Image files as arrays: upright, of one size, and in memory only while they are few."""

import copy
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps

from ..data.framing import WHOLE, Framing, Size, Window
from ..data.lazy import LazyArray
from .keys import key_of

MOST_PIXELS = 80_000_000
MOST_KEPT_BYTES = 2**29
_FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "AVIF", "PPM"
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Frame(NamedTuple):
    """A file's size as it is shown, and the EXIF orientation that turns its stored pixels that way."""

    size: Size
    orientation: int
    format: str | None = None

    @property
    def stored_size(self) -> Size:
        return self.size[::-1] if self.orientation > 4 else self.size


@contextmanager
def opened(path: Path, contents: bytes | None = None) -> Iterator[Image.Image]:
    too_large = ValueError(f"{path} has more than {MOST_PIXELS:,} pixels. Scale it down.")
    try:
        with Image.open(path if contents is None else io.BytesIO(contents), formats=_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise too_large
            Image.Image.getexif(image)  # settles it from the header: viewers ignore EXIF data behind a PNG's pixels
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, EOFError) as error:
        raise ValueError(f"{path} is damaged or is not an image ({error}). Replace or remove it.") from None


def require_few_pixels(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise ValueError(f"it has more than {MOST_PIXELS:,} pixels")


def frames_of(paths: Sequence[Path]) -> list[Frame]:
    def frame(path: Path) -> Frame:
        with opened(path) as image:
            exif = Image.Image.getexif(image)
            turn = exif.get(ExifTags.Base.Orientation, 1)
            orientation = int(turn) if turn in range(2, 9) else 1
            turned = orientation > 4 and image.format != "TIFF"  # Pillow gives a TIFF's size upright
            return Frame(image.size if turned else image.size[::-1], orientation, image.format)

    return [*map(frame, paths)]


def pixels(image: Image.Image, framing: Framing) -> np.ndarray:
    """`(H, W, 1)` for a grey image and `(H, W, 3)` otherwise, from 0 to 255. What is transparent is white."""
    image.draft(None, (2 * max(framing.scaled((image.height, image.width))),) * 2)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, np.float32) * np.float32(255 if image.mode == "F" else 1 / 257)
        return np.asarray(framing.apply(Image.fromarray(values)))[..., None]
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    values = np.asarray(framing.apply(image.convert("RGB")))
    is_grey = all(np.array_equal(values[..., 0], values[..., channel]) for channel in (1, 2))
    return values[..., :1].copy() if is_grey else values


class ImageFiles(LazyArray):
    """`(N, C, H, W)` in float32, from 0 to 1 until `normalised`. Every file is checked when this is made."""

    def __init__(self, paths: Sequence[Path], framing: Framing, frames: Sequence[Frame] | None = None) -> None:
        self.paths, self.framing, size = paths, framing, framing.size
        self.frames = frames or frames_of(paths)  # refuses a file that is too large before any is decoded
        keeps = 3 * len(paths) * size[0] * size[1] <= MOST_KEPT_BYTES

        def scan(path: Path) -> tuple[str, str, int, np.ndarray | None]:
            with opened(path):
                contents = path.read_bytes()
            values = self._decode(path, contents)
            return key_of(contents), key_of(values.tobytes()), values.shape[-1], values if keeps else None

        keys, pixel_keys, channels, self.kept = zip(*in_threads(scan, paths), strict=True)
        self.all_keys, self.all_pixel_keys = np.array(keys, object), np.array(pixel_keys, object)
        self.mean, self.std = np.zeros(1, np.float32), np.ones(1, np.float32)
        self.colours = "rgb"
        super().__init__(np.arange(len(paths)), (max(channels), *size))

    @property
    def keys(self) -> np.ndarray:
        return self.all_keys[self.index]

    @property
    def pixel_keys(self) -> np.ndarray:
        """These are equal for copies also if one was saved in another format, or with other metadata."""
        return self.all_pixel_keys[self.index]

    @property
    def size(self) -> Size:
        return self.framing.size

    def window(self, row: int | None) -> Window:
        """The part of a photo that its row shows. None stands for a photo of the usual proportions."""
        if self.framing.resize is None:
            return WHOLE
        return self.framing.window(self._usual_size if row is None else self.frames[self.index[row]].size)

    @cached_property
    def _usual_size(self) -> Size:
        return Counter(frame.size for frame in self.frames).most_common(1)[0][0]

    def normalised(
        self, channels: int, mean: Sequence[float] = (0,), std: Sequence[float] = (1,), colours: str = "rgb"
    ) -> Self:
        photos = copy.copy(self)
        photos.row_shape, photos.colours = (channels, *self.size), colours
        photos.mean, photos.std = np.array(mean, np.float32), np.array(std, np.float32)
        return photos

    def read(self) -> np.ndarray:
        x = np.empty(self.shape, np.float32)
        if self.kept[0] is None:
            images = in_threads(self._decode, [self.paths[row] for row in self.index])
        else:
            images = [self.kept[row] for row in self.index]
        for plane, values in zip(x, images, strict=True):
            if values.shape[-1] > len(plane):
                plane[:] = values @ _LUMA
            else:
                plane[:] = values.transpose(2, 0, 1)[:: -1 if self.colours == "bgr" else 1]
        x -= 255 * self.mean[:, None, None]
        x /= 255 * self.std[:, None, None]
        return x

    def _decode(self, path: Path, contents: bytes | None = None) -> np.ndarray:
        with opened(path, contents) as image:
            return pixels(image, self.framing)


def in_threads(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return [*pool.map(work, items)]
