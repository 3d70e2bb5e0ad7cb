"""What a Hugging Face model's image processor does, measured on test pictures.

Each family has settings of its own, and some do more than those say. Their results are all alike in form.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from PIL import Image

from .._utils.extras import quiet_transformers
from .framing import Framing, Interpolation, Size

_SQUARE, _WIDE = (640, 640), (640, 960)
Process = Callable[[np.ndarray], np.ndarray]


class ImageProcessing(NamedTuple):
    """`mean` and `std` are for values from 0 to 1, and for each of the model's channels."""

    framing: Framing
    colours: Literal["rgb", "bgr"]
    mean: list[float]
    std: list[float]


def image_processing_of(name: str) -> ImageProcessing | None:
    """None for a folder that holds the weights alone."""
    with quiet_transformers() as transformers:
        is_grey = getattr(transformers.AutoConfig.from_pretrained(name), "num_channels", 3) == 1
        try:
            processor = transformers.AutoImageProcessor.from_pretrained(name)
        except OSError:
            return None
        return _measured(partial(_processed, processor, "L" if is_grey else "RGB"))


def _processed(processor: Any, mode: str, pixels: np.ndarray) -> np.ndarray:
    image = Image.fromarray(pixels.round().astype(np.uint8)).convert(mode)
    return processor(images=image, return_tensors="pt")["pixel_values"][0].double().numpy()


def _measured(process: Process) -> ImageProcessing:
    black, white, red = (
        np.median(process(np.full((*_SQUARE, 3), colour)), axis=(1, 2)) for colour in (0, 255, (255, 0, 0))
    )
    std = 1 / (white - black)

    def brightness(pixels: np.ndarray) -> np.ndarray:
        return 255 * (process(pixels)[0] - black[0]) * std[0]

    colours: Any = "bgr" if np.argmax((red - black) * std) == 2 else "rgb"
    return ImageProcessing(_framing(brightness), colours, _rounded(-black * std), _rounded(std))


def _framing(brightness: Process) -> Framing:
    noise = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
    expected = brightness(noise)
    size = len(expected), expected.shape[1]
    (height, width), (_, wider) = (_scaled_size(brightness, photo) for photo in (_SQUARE, _WIDE))
    near = range(-2, 3)  # the ramps' own rounding leaves that much doubt
    if wider > 1.2 * width:  # it keeps a photo's proportions
        resizes: list[Any] = [height + step for step in near]
    else:
        resizes = [None, *product((height + step for step in near), (width + step for step in near))]

    def error(framing: Framing) -> float:
        """timm rounds the place of its cut the other way."""
        ours = np.asarray(framing.apply(Image.fromarray(noise)))
        theirs, in_place, shifted = expected[:-1, :-1], ours[:-1, :-1], ours[1:, 1:]
        errors = [float(np.abs(cut - theirs).mean()) for cut in (in_place, shifted)]
        return min(errors)

    resize = min((Framing(size, resize) for resize in resizes), key=error).resize
    return min((Framing(size, resize, interpolation) for interpolation in get_args(Interpolation)), key=error)


def _scaled_size(brightness: Process, photo: Size) -> Size:
    """A ramp from black to white rises by 255 over a side, so its slope tells how many pixels that side now has."""
    sides = []
    for axis, places in enumerate(np.indices(photo)):
        ramp = brightness(255 * (places + 0.5) / photo[axis])
        ramp = np.median(ramp, axis=1 - axis)
        ramp = ramp[len(ramp) // 5 : -len(ramp) // 5]  # without any black border
        sides.append(round(255 / np.polyfit(np.arange(len(ramp)), ramp, 1)[0]))
    return sides[0], sides[1]


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.6g}") + 0.0 for value in values]
