"""Biased Action Recognition (Nam et al. 2020), which ties each action to a place and tests in other places.

It is read from `bar/` under XILSKORCH_DATA, or from BAR_DATA: a copy of github.com/alinlab/BAR.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from leaves_data import MEAN, STD
from PIL import Image

SIDE = 112
# Model-labelled: a rough box around the subject of 30 random training photos: left, top, right, bottom in per cent.
BOXES = {
    "racing_203": (12, 23, 91, 65), "racing_43": (0, 2, 100, 95), "pole vaulting_37": (7, 12, 79, 85),
    "pole vaulting_157": (13, 0, 95, 63), "racing_274": (22, 28, 100, 88), "diving_335": (69, 30, 95, 74),
    "throwing_34": (26, 10, 84, 100), "fishing_62": (5, 19, 95, 100), "throwing_216": (22, 0, 86, 100),
    "diving_492": (12, 5, 100, 100), "racing_106": (0, 7, 85, 62), "diving_27": (0, 5, 100, 100),
    "throwing_261": (4, 6, 86, 100), "climbing_126": (38, 31, 92, 87), "racing_57": (32, 40, 78, 63),
    "pole vaulting_133": (25, 19, 65, 50), "climbing_157": (43, 42, 56, 58), "pole vaulting_162": (12, 6, 61, 44),
    "racing_213": (6, 15, 98, 88), "diving_287": (7, 5, 77, 80), "diving_107": (37, 22, 98, 92),
    "pole vaulting_63": (16, 13, 70, 66), "climbing_228": (32, 41, 58, 53), "pole vaulting_36": (26, 13, 62, 85),
    "pole vaulting_240": (29, 8, 77, 100), "throwing_10": (5, 7, 95, 73), "climbing_102": (15, 49, 46, 92),
    "fishing_71": (3, 2, 87, 100), "climbing_169": (31, 4, 74, 98), "throwing_130": (29, 5, 89, 100),
}  # fmt: skip


class Photos(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    names: list[str]


def _read(paths: list[Path]) -> Photos:
    photos = np.stack(
        [Image.open(path).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR) for path in paths]
    )
    names = [path.stem for path in paths]
    X = (photos.transpose(0, 3, 1, 2) / np.float32(255) - MEAN) / STD
    return Photos(X, np.array([name.rpartition("_")[0] for name in names]), names)


def load(validation: bool) -> tuple[Photos, Photos]:
    """The training photos and those to score. Only the test folder is shifted, so a third of it is for validation."""
    folder = Path(os.environ.get("BAR_DATA") or Path(os.environ["XILSKORCH_DATA"], "bar"))
    train, shifted = (sorted((folder / part).glob("*.jpg")) for part in ("train", "test"))
    return _read(train), _read([path for place, path in enumerate(shifted) if (place % 3 == 0) == validation])


def backgrounds(train: Photos) -> dict[int, np.ndarray]:
    masks = {}
    for name, box in BOXES.items():
        left, top, right, bottom = (round(SIDE * edge / 100) for edge in box)
        masks[row := train.names.index(name)] = np.ones((1, SIDE, SIDE), bool)
        masks[row][:, top:bottom, left:right] = False
    return masks
