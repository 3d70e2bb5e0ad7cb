"""What a whole image or series is like. No mask can cover that, but it can be exchanged with another row's."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ...files import ImageFiles
from ..candidates import Change
from .canvas import blurred

_AXES = 2, 3


class Property(NamedTuple):
    name: str
    values: np.ndarray  # one for each row of the sample
    change: Change  # on planes


def properties_of(planes: Tensor, counts: Tensor, is_series: bool) -> Iterator[Property]:
    """Of the positions where `counts` is true."""

    def mean(values: Tensor) -> Tensor:
        return (values * counts).sum(_AXES) / counts.sum(_AXES).clamp_min(1)

    colour = mean(planes)
    spread = mean((planes - colour[..., None, None]).square()).mean(1).sqrt()
    yield Property("the level" if is_series else "the brightness", colour.mean(1).numpy(), _with_their_level)
    yield Property("the amplitude" if is_series else "the contrast", spread.numpy(), _with_their_spread)
    if planes.shape[1] == 3 and not is_series:
        for name, tint in (
            ("warm or cold", colour[:, 0] - colour[:, 2]),
            ("green or purple", 2 * colour[:, 1] - colour[:, 0] - colour[:, 2]),
        ):
            yield Property(f"the tint, {name}", tint.numpy().round(4), _with_their_tint)


def sharpness(planes: Tensor) -> Tensor:
    """The size of the finest details against that of coarser ones, for planes that were not reduced."""
    smooth = blurred(planes, 1)
    return (planes - smooth).abs().mean((1, 2, 3)) / (smooth - blurred(smooth, 2)).abs().mean((1, 2, 3)).clamp_min(1e-9)


def with_their_sharpness(x: Tensor, theirs: Tensor, *places: np.ndarray) -> Tensor:
    smooth = blurred(x, 1)
    return smooth + (x - smooth) * (sharpness(theirs) / sharpness(x).clamp_min(1e-9)).square().clamp_max(4).view(
        -1, 1, 1, 1
    )


def properties_of_files(photos: ImageFiles) -> Iterator[Property]:
    sizes = np.array([photos.frames[row].size for row in photos.index])
    is_jpeg = np.array([photos.frames[row].format == "JPEG" for row in photos.index])

    def with_their_size(x: Tensor, theirs: Tensor, own: np.ndarray, donors: np.ndarray) -> Tensor:
        """A model sees no more of a photo's size than the detail that a smaller one lacks."""
        their_sizes, own_sizes = sizes[donors], sizes[own]
        least = np.minimum(their_sizes, own_sizes)
        smaller = least.clip(max=np.array(x.shape[2:])).tolist()
        shrunk = (
            F.interpolate(row[None], size, mode="bilinear", antialias=True)
            for row, size in zip(x, smaller, strict=True)
        )
        return torch.cat([F.interpolate(row, x.shape[2:], mode="bilinear") for row in shrunk])

    def with_their_format(x: Tensor, theirs: Tensor, own: np.ndarray, donors: np.ndarray) -> Tensor:
        return torch.stack(
            [_as_jpeg(row) if turns else row for row, turns in zip(x, is_jpeg[donors] & ~is_jpeg[own], strict=True)]
        )

    yield Property("the size of the photo", sizes.prod(1), with_their_size)
    yield Property("the proportions of the photo", (sizes[:, 1] / sizes[:, 0]).round(2), with_their_size)
    yield Property(
        "the file type", np.array([photos.frames[row].format for row in photos.index], object), with_their_format
    )


def _with_their_level(x: Tensor, theirs: Tensor, *places: np.ndarray) -> Tensor:
    return x + (theirs - x).mean((1, 2, 3), keepdim=True)


def _with_their_tint(x: Tensor, theirs: Tensor, *places: np.ndarray) -> Tensor:
    shift = (theirs - x).mean(_AXES, keepdim=True)
    return x + shift - shift.mean(1, keepdim=True)


def _with_their_spread(x: Tensor, theirs: Tensor, *places: np.ndarray) -> Tensor:
    own, other = (values.var(_AXES, keepdim=True).mean(1, keepdim=True).sqrt() for values in (x, theirs))
    mean = x.mean(_AXES, keepdim=True)
    return mean + (x - mean) * other / own.clamp_min(1e-9)


def _as_jpeg(row: Tensor) -> Tensor:
    low, high = row.aminmax()
    pixels = (255 * (row - low) / (high - low).clamp_min(1e-9)).round().byte().movedim(0, -1).squeeze(-1)
    Image.fromarray(pixels.numpy()).save(buffer := io.BytesIO(), "JPEG", quality=75)
    return low + (high - low) * torch.tensor(np.atleast_3d(np.asarray(Image.open(buffer)))).movedim(-1, 0) / 255
