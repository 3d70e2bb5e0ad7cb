"""Small tasks whose shortcut may turn up anywhere."""

import numpy as np
from torch import nn

COLOURS = np.float32([[1, 0, 0], [0, 0, 1]])


def striped_images(count=240, seed=0, fair=False, share=1.0, corners=None):
    """X, y and masks. Faint stripes are the true reason. A sticker on `share` of the rows has the class's colour."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    waves = 0.15 * np.sin(np.arange(20) * 2 + rng.random((count, 1)) * 7)
    stripes = np.where(y[:, None, None], waves[:, :, None], waves[:, None])
    X = np.float32(0.5 + stripes[:, None] + rng.normal(0, 0.1, (count, 1, 20, 20))).repeat(3, axis=1)
    masks = np.zeros((count, 1, 20, 20), bool)
    places = rng.integers(17, size=(count, 2)) if corners is None else rng.choice(corners, count)
    for mask, (top, left) in zip(masks, places, strict=True):
        mask[:, top : top + 4, left : left + 4] = rng.random() < share
    return np.where(masks, COLOURS[rng.permutation(y) if fair else y, :, None, None], X), y, masks


def humming_series(count=120):
    """X `(N, 2, 64)`, y and masks `(N, 1, 64)` of a hum of six steps."""
    rng, y = np.random.default_rng(0), np.arange(count) % 2
    offsets = np.arange(64) - rng.integers(59, size=(count, 1, 1))
    masks = (offsets >= 0) & (offsets < 6)
    hum = (5 + 2 * y[:, None, None]) * (-1.0) ** offsets
    return np.float32(np.where(masks, hum, rng.normal(size=(count, 2, 64)))), y, masks


def pooling_cnn(channels=3):
    return nn.Sequential(nn.Conv2d(channels, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2))


def first(count, masks):
    return dict(enumerate(masks[:count]))


def overlap(found, masks):
    found, masks = np.asarray(found, bool), np.asarray(masks, bool)
    return (found & masks).sum() / (found | masks).sum()
