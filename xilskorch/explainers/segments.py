"""Cutting rows into the parts that perturbations hide."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from ..probe import Layout, Probe

Segments = int | Callable[[np.ndarray], np.ndarray] | None
SERIES_WINDOWS = 32
_SMALL_IMAGE = 64


def segment_rows(probe: Probe, segments: Segments) -> list[Tensor]:
    """For each row, its positions' segments, numbered from 0, on the CPU and in a shape that broadcasts against it."""
    inputs, present = probe.inputs.detach().cpu(), None if probe.present is None else probe.present.cpu()

    def numbered(row: int) -> Tensor:
        x, kept = inputs[row], slice(None) if present is None else present[row].flatten()
        labels = np.unique(segment(x[kept], probe.layout, segments), return_inverse=True)[1]
        whole = torch.zeros(len(labels) if present is None else len(x), *labels.shape[1:], dtype=torch.long)
        whole[kept] = torch.from_numpy(labels)
        return whole

    # Superpixels are found outside the interpreter's lock. A user's function may not stand threads.
    with ThreadPoolExecutor(1 if callable(segments) else torch.get_num_threads()) as pool:
        return list(pool.map(numbered, range(len(probe.batch))))


def segment(x: Tensor, layout: Layout, segments: Segments = None) -> np.ndarray:
    """An integer label per position of one row."""
    row = x.detach().cpu().double().numpy()
    axis = layout.channel_axis if layout.channel_axis < 0 else 0
    has_channels = layout.is_image or layout.is_tokens
    positions = tuple(np.delete(row.shape, axis).tolist()) if has_channels else row.shape
    if layout.is_image:
        row = np.moveaxis((row - row.min()) / (np.ptp(row) or 1), axis, -1)
    if callable(segments):
        labels = np.asarray(segments(row))
    elif segments is None and layout.is_image:
        labels = superpixels(row)
    else:
        labels = _grid(positions, segments or (max(positions) if len(positions) == 1 else SERIES_WINDOWS))
    if labels.shape != positions:
        raise ValueError(f"segments must return labels of shape {positions}, not {labels.shape}.")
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
