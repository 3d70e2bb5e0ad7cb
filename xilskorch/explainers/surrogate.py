"""Explainers that fit a simple model to the network's answers."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from ..probe import Layout, Probe, sweep
from ..rows import chunks
from .base import Explainer

_SERIES_WINDOWS = 32
_SMALL_IMAGE = 64


@dataclass(frozen=True)
class LIME(Explainer):
    """A linear model of a class's probability as segments of the input are set to zero.

    Each feature gets its segment's weight (Ribeiro et al. 2016). Samples, kernel and ridge fit are those of
    the lime package's image explainer, but each distinct input is run only once.

    Parameters
    ----------
    n_samples
        How many random sets of segments are hidden.
    segments
        By default, quickshift superpixels for images, up to 32 windows for series, and single columns or
        tokens. An integer asks for a grid with that many cells along each axis. A callable gets one row, an
        image as `(H, W, C)` scaled to [0, 1], and returns an integer label per position.
    kernel_width
        Of the exponential kernel on the cosine distance between a sample and the whole row.
    random_state
        The seed of the samples. Every row starts from it, so a map does not depend on its batch.
    """

    n_samples: int = 2000
    segments: int | Callable[[np.ndarray], np.ndarray] | None = None
    kernel_width: float = 0.25
    random_state: int = 0

    trainable = False

    @torch.no_grad()
    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        inputs = probe.inputs.detach()
        # Superpixels are found outside the interpreter's lock. A user's function may not stand threads.
        with ThreadPoolExecutor(1 if callable(self.segments) else torch.get_num_threads()) as pool:
            segments = list(pool.map(partial(self._numbered_segments, layout=probe.layout), inputs))
        fits = []

        def copies() -> Iterator[tuple[int, Tensor]]:
            for row, (x, labels) in enumerate(zip(inputs, segments, strict=True)):
                count = int(labels.max()) + 1
                samples, solver = _design(count, self.n_samples, self.kernel_width, self.random_state)
                # Hiding a segment that is zero anyway gives no new input.
                matters = np.bincount(labels.expand_as(x)[x != 0].cpu(), minlength=count) > 0
                packed = np.packbits(samples & matters, axis=1)
                _, distinct, repeats = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
                fits.append((solver, repeats))
                for kept in chunks(samples[distinct], probe.layout.rows_per_pass):
                    yield row, x * torch.from_numpy(kept).to(x)[:, labels]

        answers = sweep(probe, copies(), lambda logits, rows: logits.softmax(1).gather(1, target[rows, None])[:, 0])
        return torch.stack(
            [
                torch.from_numpy(solver @ own.double().cpu().numpy()[repeats]).to(inputs)[labels]
                for own, labels, (solver, repeats) in zip(answers, segments, fits, strict=True)
            ]
        )

    def _numbered_segments(self, x: Tensor, layout: Layout) -> Tensor:
        return torch.from_numpy(np.unique(self.segment(x, layout), return_inverse=True)[1]).to(x.device)

    def segment(self, x: Tensor, layout: Layout) -> np.ndarray:
        """An integer label per position, in a shape that broadcasts to one row."""
        row = x.detach().double().cpu().numpy()
        axis = layout.channel_axis if layout.channel_axis < 0 else 0
        has_channels = layout.is_image or layout.is_tokens
        positions = np.delete(row.shape, axis) if has_channels else row.shape
        if layout.is_image:
            row = np.moveaxis((row - row.min()) / (np.ptp(row) or 1), axis, -1)
        if callable(self.segments):
            labels = np.asarray(self.segments(row))
        elif self.segments is None and layout.is_image:
            labels = superpixels(row)
        else:
            cells = self.segments or (max(positions) if len(positions) == 1 else _SERIES_WINDOWS)
            labels = _grid(tuple(positions), cells)
        if labels.shape != tuple(positions):
            raise ValueError(f"segments must return labels of shape {tuple(positions)}, not {labels.shape}.")
        return np.expand_dims(labels, axis) if has_channels else labels


def superpixels(image: np.ndarray) -> np.ndarray:
    from skimage.segmentation import quickshift

    if image.shape[-1] != 3:
        image = image.mean(-1, keepdims=True).repeat(3, axis=-1)
    # On images as small as the paper's, lime's settings find more than two segments only at 0 to 255.
    scale = 255 if max(image.shape) < _SMALL_IMAGE else 1
    return quickshift(image * scale, kernel_size=4, max_dist=200, ratio=0.2)


def _grid(shape: tuple[int, ...], cells: int) -> np.ndarray:
    coordinates = [index * cells // size for index, size in zip(np.indices(shape), shape, strict=True)]
    return np.ravel_multi_index(coordinates, [cells] * len(shape))


@lru_cache(maxsize=32)
def _design(n_segments: int, n_samples: int, width: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct samples, and the matrix that turns their answers into the ridge fit's weights."""
    rng = np.random.RandomState(seed)
    rng.randint(0, 1000)  # lime spends its first draw on the segmentation
    drawn = rng.randint(0, 2, (n_samples, n_segments)).astype(bool)
    drawn[0] = True
    samples, counts = np.unique(drawn, axis=0, return_counts=True)
    distance = 1 - np.sqrt(samples.mean(1))
    weights = counts * np.exp(-0.5 * (distance / width) ** 2)
    centred = samples - np.average(samples, axis=0, weights=weights)
    weighted = centred.T * weights
    return samples, np.linalg.solve(weighted @ centred + np.eye(n_segments), weighted)
