"""PlantVillage's apple leaves, whose backgrounds give the class away, and the marks that people would make on them."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from sklearn.model_selection import train_test_split

SIDE = 64
MEAN, STD = np.float32([0.485, 0.456, 0.406])[:, None, None], np.float32([0.229, 0.224, 0.225])[:, None, None]


class Leaves(NamedTuple):
    X: np.ndarray  # scaled as ResNet-18 expects
    y: np.ndarray
    backgrounds: np.ndarray  # (N, 1, H, W)

    def take(self, rows):
        return Leaves(*(part[rows] for part in self))


@cache
def _read(part: str) -> Leaves:
    folder = Path(os.environ["XILSKORCH_DATA"], "apple-leaves")
    paths = sorted((folder / part).glob("*/*.jpg"))

    def resized(path, mode):
        return np.asarray(Image.open(path).convert(mode).resize((SIDE, SIDE), Image.Resampling.BILINEAR))

    photos = np.stack([resized(path, "RGB") for path in paths]).transpose(0, 3, 1, 2) / np.float32(255)
    leaves = np.stack([resized(folder / "leaves" / f"{path.stem}.png", "L") for path in paths])
    return Leaves((photos - MEAN) / STD, np.array([path.parent.name for path in paths]), leaves[:, None] < 128)


def load(validation: bool) -> tuple[Leaves, Leaves]:
    """The training photos and those to score. For validation, the second are a quarter of the training folder."""
    train = _read("train")
    if not validation:
        return train, _read("test")
    kept, held_out = train_test_split(np.arange(len(train.y)), test_size=0.25, stratify=train.y, random_state=0)
    return train.take(kept), train.take(held_out)


def on_other_backgrounds(leaves: Leaves, seed: int = 0) -> np.ndarray:
    """Each leaf on the background of a photo of another class. That photo's leaf is mirrored over from outside."""
    rng, X = np.random.default_rng(seed), leaves.X.copy()
    for row, label in enumerate(leaves.y):
        donor = rng.choice(np.flatnonzero(leaves.y != label))
        hole = ndimage.binary_dilation(~leaves.backgrounds[donor, 0], iterations=2)
        nearest = ndimage.distance_transform_edt(hole, return_distances=False, return_indices=True)
        mirrored = np.clip(2 * nearest - np.indices(hole.shape), 0, SIDE - 1)
        source = np.where(hole[tuple(mirrored)], nearest, mirrored)
        X[row] = np.where(leaves.backgrounds[row], leaves.X[donor][:, source[0], source[1]], X[row])
    return X


def on_black(leaves: Leaves) -> np.ndarray:
    return np.where(leaves.backgrounds, -MEAN / STD, leaves.X)


def exact(background: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return background


def outside_a_box(background: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All but a box around the leaf, each of whose sides is off by up to two pixels."""
    places = np.argwhere(ndimage.binary_opening(~background[0], iterations=2))
    corners = np.array([places.min(0), places.max(0) + 1])
    (top, left), (bottom, right) = np.clip(corners + rng.integers(-2, 3, (2, 2)), 0, SIDE)
    mask = np.ones_like(background)
    mask[:, top:bottom, left:right] = False
    return mask


def rough_strokes(background: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Five short strokes of a nine-pixel brush, which miss much of the background and stray onto the leaf."""
    places = np.argwhere(ndimage.binary_erosion(background[0], iterations=2, border_value=1))[:, ::-1]
    pen = ImageDraw.Draw(canvas := Image.new("1", (SIDE, SIDE)))
    for start in rng.choice(places, 5):
        near = places[np.linalg.norm(places - start, axis=1) < SIDE / 2.5]
        pen.line([tuple(start), tuple(rng.choice(near))], fill=1, width=9)
    return np.asarray(canvas)[None]


STYLES = {"exact": exact, "boxes": outside_a_box, "strokes": rough_strokes}


def ten_marks(leaves: Leaves, style: str, seed: int, label: str | None = None) -> dict[int, np.ndarray]:
    """The marks of ten random photos, which are all of one class if `label` is given."""
    rng = np.random.default_rng(seed)
    rows = rng.choice(len(leaves.y) if label is None else np.flatnonzero(leaves.y == label), 10, replace=False)
    return {int(row): STYLES[style](leaves.backgrounds[row], rng) for row in rows}
