"""Random changes to training batches that move the masks along."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from pydantic import NonNegativeInt
from torch import Tensor

from ._utils.devices import to_device
from ._utils.names import Named, look_up
from .data.batch import Batch
from .data.masks import KINDS
from .data.modality import Modality

Augment = Callable[[Tensor, Tensor], tuple[Any, Any]]


class Augmentation(Named):
    """A built-in `augment`, for images `(N, C, H, W)`."""

    def __call__(self, x: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        if x.ndim != 4:
            raise ValueError(f"{self.name} takes images (N, C, H, W), but rows have shape {tuple(x.shape[1:])}.")
        for axis in (2, 3):
            sources = to_device(self.sources(axis, len(x), x.shape[axis]), x.device).unsqueeze(1).unsqueeze(5 - axis)
            x, masks = (values.gather(axis, sources.expand_as(values)) for values in (x, masks))
        return x, masks

    def sources(self, axis: int, n_rows: int, size: int) -> Tensor:
        """Where each position along an axis comes from, `(n_rows, size)`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Flip(Augmentation):
    """Mirror half of the images.

    Parameters
    ----------
    horizontal : bool, default=True
    vertical : bool, default=False

    Examples
    --------
    >>> x, masks = Flip(vertical=True)(torch.rand(2, 3, 8, 8), torch.zeros(2, 1, 8, 8))
    >>> x.shape
    torch.Size([2, 3, 8, 8])
    """

    horizontal: bool = True
    vertical: bool = False

    def sources(self, axis: int, n_rows: int, size: int) -> Tensor:
        mirrored = torch.rand(n_rows, 1) < 0.5 * (self.horizontal if axis == 3 else self.vertical)
        return torch.where(mirrored, torch.arange(size).flip(0), torch.arange(size))


@dataclass(frozen=True, eq=False)
class Crop(Augmentation):
    """Repeat the edge of each image, and cut out a random window of the old size.

    Parameters
    ----------
    padding : int, default=None
        The number of pixels to repeat. By default a sixteenth of the side.

    Examples
    --------
    >>> x, masks = Crop(padding=2)(torch.rand(2, 3, 8, 8), torch.zeros(2, 1, 8, 8))
    >>> x.shape
    torch.Size([2, 3, 8, 8])
    """

    padding: NonNegativeInt | None = None

    def sources(self, axis: int, n_rows: int, size: int) -> Tensor:
        reach = -(-size // 16) if self.padding is None else self.padding
        return (torch.arange(size) + torch.randint(-reach, reach + 1, (n_rows, 1))).clamp(0, size - 1)


AUGMENTATIONS = Augmentation.catalogue()


def as_steps(augment: Any) -> list[Augment]:
    """The callables that the `augment` parameter stands for."""
    given = [] if augment is None else augment if isinstance(augment, list | tuple) else [augment]
    steps = [look_up("augmentation", step, AUGMENTATIONS)() if isinstance(step, str) else step for step in given]
    if not all(callable(step) and not isinstance(step, type) for step in steps):
        raise TypeError(
            f"augment must be a callable (x, masks) -> (x, masks), 'crop', 'flip' or a list of those, not {augment!r}."
        )
    return steps


def augmented(batch: Batch, steps: list[Augment], modality: Modality) -> Batch:
    """A prepared batch after the steps. Two kinds of masks go through them as one, joined on the channel axis."""
    if not steps:
        return batch
    x, kinds = batch.x.clone(), [kind for kind in KINDS if getattr(batch, kind) is not None]
    axis = modality.channel_axis or 1
    if not modality.is_grid:  # there is no channel axis, and nothing can move
        kinds = kinds[:1]
    elif modality.channel_axis is None and len(kinds) > 1:
        raise ValueError("augment joins both kinds of masks on the channel axis. Give X one with X[:, None].")
    parts = [getattr(batch, kind) for kind in kinds]
    if not parts:
        has_colours = modality.kind in ("image", "volume") and modality.channel_axis is not None
        parts = [torch.zeros_like(x.narrow(axis, 0, 1) if has_colours else x)]
    masks = torch.cat(torch.broadcast_tensors(*parts), axis)
    for step in steps:
        x, masks = _applied(step, x, masks, modality)
    moved: dict[str, Any] = dict(zip(kinds, masks.clamp(0, 1).chunk(len(parts), axis), strict=False))
    if len(x) != len(batch) or not all(_broadcasts_against(masks_of_kind, x) for masks_of_kind in moved.values()):
        raise ValueError(
            f"augment got x of shape {tuple(batch.x.shape)}, and returned x of shape {tuple(x.shape)} with masks "
            f"of shape {tuple(masks.shape)}. It must keep the rows, and crop or resize the masks along with x."
        )
    return replace(batch, x=x, **moved)


def _applied(step: Augment, x: Tensor, masks: Tensor, modality: Modality) -> tuple[Tensor, Tensor]:
    if isinstance(step, Augmentation) and modality.kind == "image":
        x, masks = step(modality.to_channels_first(x), modality.to_channels_first(masks))
        return modality.from_channels_first(x), modality.from_channels_first(masks)
    result = step(x, masks)
    if not (isinstance(result, list | tuple) and len(result) == 2):
        raise TypeError(f"augment must return the pair (x, masks), but gave a {type(result).__name__}.")
    return torch.as_tensor(result[0]).to(x), torch.as_tensor(result[1]).to(masks)


def _broadcasts_against(masks: Tensor, x: Tensor) -> bool:
    return masks.ndim == x.ndim and all(extent in (1, size) for extent, size in zip(masks.shape, x.shape, strict=True))
