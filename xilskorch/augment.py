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
    """Mirror half of the images."""

    horizontal: bool = True
    vertical: bool = False

    def sources(self, axis: int, n_rows: int, size: int) -> Tensor:
        mirrored = torch.rand(n_rows, 1) < 0.5 * (self.horizontal if axis == 3 else self.vertical)
        return torch.where(mirrored, torch.arange(size).flip(0), torch.arange(size))


@dataclass(frozen=True, eq=False)
class Crop(Augmentation):
    """Repeat the edge for `padding` pixels, by default a sixteenth of the side, and cut out a random window."""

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


def augmented(batch: Batch, steps: list[Augment]) -> Batch:
    """A prepared batch after the steps. Two kinds of masks go through them as one, joined on the channel axis."""
    if not steps:
        return batch
    x, kinds = batch.x.clone(), [kind for kind in KINDS if getattr(batch, kind) is not None]
    kinds = kinds[:1] if x.ndim == 2 else kinds  # a table has no channel axis, and nothing in it can move
    parts = [getattr(batch, kind) for kind in kinds] or [torch.zeros_like(x[:, :1] if x.ndim > 3 else x)]
    axis = 1 if parts[0].shape[1] <= parts[0].shape[-1] else -1
    masks = torch.cat(torch.broadcast_tensors(*parts), axis)
    for step in steps:
        result = step(x, masks)
        if not (isinstance(result, list | tuple) and len(result) == 2):
            raise TypeError(f"augment must return the pair (x, masks), but gave a {type(result).__name__}.")
        x, masks = (torch.as_tensor(new).to(old) for new, old in zip(result, (x, masks), strict=True))
    moved = dict(zip(kinds, masks.clamp(0, 1).chunk(len(parts), axis), strict=False))
    for own in moved.values():
        if len(x) != len(batch) or own.ndim != x.ndim or any(a not in (1, b) for a, b in zip(own.shape, x.shape)):  # noqa: B905
            raise ValueError(
                f"augment got x of shape {tuple(batch.x.shape)}, and returned x of shape {tuple(x.shape)} with masks "
                f"of shape {tuple(masks.shape)}. It must keep the rows, and crop or resize the masks along with x."
            )
    return replace(batch, x=x, **moved)  # type: ignore[arg-type]
