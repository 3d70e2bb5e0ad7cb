"""Images and series as small planes of one scale, on which the searches work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..._utils.pausing import pause
from ...data.lazy import SparseMasks
from ...data.modality import Modality
from ...data.rows import Rows, chunks
from ...refills.refiller import masks_of
from ...refills.spreading.planes import Planes

MOST_POSITIONS = 64 * 64
Outline = Callable[[Tensor], Tensor]  # from scaled planes to flags `(N, 1, H, W)`


@dataclass(frozen=True)
class Canvas:
    planes: Planes
    mean: Tensor
    deviation: Tensor

    @classmethod
    def of(cls, rows: Rows, modality: Modality) -> tuple[Self, Tensor]:
        """The canvas for rows like these, and these on it."""
        positions = Planes(modality).values(rows.batch([0]).x).shape[2:]
        n_axes = 1 if modality.kind == "series" else 2
        planes = Planes(modality, max((positions.numel() / MOST_POSITIONS) ** (1 / n_axes), 1.0))
        values = torch.cat([planes.values(x) for _, x in _batches(rows)])
        deviation, mean = torch.std_mean(values, (0, 2, 3), keepdim=True)
        canvas = cls(planes, mean, deviation.clamp_min(1e-12))
        return canvas, values.sub_(canvas.mean).div_(canvas.deviation)

    @property
    def is_series(self) -> bool:
        return self.planes.modality.kind == "series"

    def without_marked(self, planes: Tensor, rows: Rows) -> Tensor:
        """The planes of these rows, with their marked parts swapped at random, so that those tell nothing."""
        batches = (rows.batch(positions) for positions in _chunks_of(rows))
        shares = (self.planes.values(masks_of(batch).expand_as(batch.x)) for batch in batches)
        marked, donors = torch.cat([own.any(1, keepdim=True) for own in shares]), torch.randperm(len(planes))
        return torch.where(marked | marked[donors], planes[donors], planes)

    def masks(self, outline: Outline, rows: Rows) -> SparseMasks:
        """Every row gets a mask of its own, so a blank one says that the thing is not there."""

        def outlined(x: Tensor) -> np.ndarray:
            return self.planes.masks(outline((self.planes.values(x) - self.mean) / self.deviation), x).numpy()

        pairs = (pair for positions, x in _batches(rows) for pair in zip(positions, outlined(x), strict=True))
        return SparseMasks(pairs, (len(rows), *outlined(rows.batch([0]).x).shape[1:]))

    def shared_masks(self, flags: Tensor, rows: Rows) -> SparseMasks:
        mask = self.planes.masks(flags, rows.batch([0]).x)[0].numpy()
        return SparseMasks([], (len(rows), *mask.shape), mask)


def grown(flags: Tensor, reach: int) -> Tensor:
    kernel = (1 if flags.shape[2] == 1 else 2 * reach + 1, 2 * reach + 1)
    return F.max_pool2d(flags.float(), kernel, 1, (kernel[0] // 2, reach)) > 0


def blurred(values: Tensor, reach: int) -> Tensor:
    kernel = (1 if values.shape[2] == 1 else 2 * reach + 1, 2 * reach + 1)
    return F.avg_pool2d(values, kernel, 1, (kernel[0] // 2, reach), count_include_pad=False)


def _batches(rows: Rows) -> Iterator[tuple[np.ndarray, Tensor]]:
    return ((positions, rows.batch(positions).x) for positions in _chunks_of(rows))


def _chunks_of(rows: Rows) -> Iterator[np.ndarray]:
    for positions in chunks(np.arange(len(rows)), int(np.clip(2**21 // np.prod(rows.shape[1:]), 8, 256))):
        pause()
        yield positions
