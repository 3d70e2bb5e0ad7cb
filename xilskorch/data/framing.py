"""How a photo becomes a grid of one size: it is scaled, and then its centre may be cut out."""

from dataclasses import dataclass
from typing import Literal

from PIL import Image

Size = tuple[int, int]  # height and width
Window = tuple[float, float, float, float]  # left, top, right and bottom, in shares of the photo's sides
Interpolation = Literal["bilinear", "bicubic", "lanczos", "nearest", "box", "hamming"]
WHOLE: Window = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Framing:
    """`resize` is the shorter side or both sides before the cut. Without it, the whole photo is stretched to `size`."""

    size: Size
    resize: int | Size | None = None
    interpolation: Interpolation = "bilinear"

    def scaled(self, photo: Size) -> Size:
        """The size of a photo before the cut."""
        if not isinstance(self.resize, int):
            return self.resize or self.size
        height, width = (self.resize * side // min(photo) for side in photo)
        return height, width

    def cut(self, photo: Size) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of what is kept of the scaled photo. Whatever lies outside it is black."""
        top, left = ((whole - kept) // 2 for whole, kept in zip(self.scaled(photo), self.size, strict=True))
        return left, top, left + self.size[1], top + self.size[0]

    def window(self, photo: Size) -> Window:
        (left, top, right, bottom), (height, width) = self.cut(photo), self.scaled(photo)
        return left / width, top / height, right / width, bottom / height

    def apply(self, image: Image.Image) -> Image.Image:
        photo = image.height, image.width
        scaled = image.resize(self.scaled(photo)[::-1], Image.Resampling[self.interpolation.upper()])
        return scaled.crop(self.cut(photo))
