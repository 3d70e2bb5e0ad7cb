"""Images with a small square that gives the class away in training, and is random at test."""

import os

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from ..data.split import Split
from .downloads import read_idx

SIDE = 4
CORNERS = np.array([(0, 0), (0, 24), (24, 0), (24, 24)])
BORDER = np.array([(0, 0), (0, 8), (0, 16), (0, 24), (12, 0), (12, 24), (24, 0), (24, 8), (24, 16), (24, 24)])


def load_decoy_digits(decoy: bool = True, random_state: int | None = 0) -> tuple[Split, Split]:
    """scikit-learn's 1,797 digits with a white square whose place gives the class. Needs no download.

    Parameters
    ----------
    decoy : bool, default=True
        Whether the rows have the shortcut.
    random_state : int or None, default=0

    Returns
    -------
    train, test : Split
        Each has `X`, `y`, `masks` and `reward_masks`. X is `(N, 1, 28, 28)`, from 0 to 255.

    Examples
    --------
    >>> train, test = load_decoy_digits()
    >>> train.X.shape, int(train.masks[0].sum())
    ((1347, 1, 28, 28), 16)
    """
    digits = load_digits()
    enlarged = ndimage.zoom(digits.images * (255 / 16), (1, 2.5, 2.5), order=1, grid_mode=True, mode="nearest")
    images = np.pad(enlarged, ((0, 0), (SIDE, SIDE), (SIDE, SIDE)))
    train, test, y_train, y_test = train_test_split(
        images, digits.target, test_size=0.25, stratify=digits.target, random_state=random_state
    )
    places = np.random.default_rng(random_state).integers(10, size=len(test))
    return (
        _stamp(train, y_train, BORDER[y_train], np.full(len(train), 255), decoy),
        _stamp(test, y_test, BORDER[places], np.full(len(test), 255), decoy),
    )


def load_decoy_mnist(
    decoy: bool = True, random_state: int | None = 0, data_home: str | os.PathLike[str] | None = None
) -> tuple[Split, Split]:
    """MNIST with a square in a corner whose grey level gives the class.

    Parameters
    ----------
    decoy : bool, default=True
        Whether the rows have the shortcut.
    random_state : int or None, default=0
    data_home : str or path, default=None
        The folder of the files. By default `XILSKORCH_DATA`, or else a cache that they are downloaded to.

    Returns
    -------
    train, test : Split
        Each has `X`, `y`, `masks` and `reward_masks`. X is `(N, 1, 28, 28)`, from 0 to 255.

    Examples
    --------
    >>> train, test = load_decoy_mnist()  # doctest: +SKIP
    >>> train.X.shape  # doctest: +SKIP
    (60000, 1, 28, 28)
    """
    return _load_with_corners("mnist", decoy, random_state, data_home)


def load_decoy_fashion_mnist(
    decoy: bool = True, random_state: int | None = 0, data_home: str | os.PathLike[str] | None = None
) -> tuple[Split, Split]:
    """Fashion-MNIST with a square in a corner whose grey level gives the class.

    Parameters
    ----------
    decoy : bool, default=True
        Whether the rows have the shortcut.
    random_state : int or None, default=0
    data_home : str or path, default=None
        The folder of the files. By default `XILSKORCH_DATA`, or else a cache that they are downloaded to.

    Returns
    -------
    train, test : Split
        Each has `X`, `y`, `masks` and `reward_masks`. X is `(N, 1, 28, 28)`, from 0 to 255.

    Examples
    --------
    >>> train, test = load_decoy_fashion_mnist()  # doctest: +SKIP
    >>> train.X.shape  # doctest: +SKIP
    (60000, 1, 28, 28)
    """
    return _load_with_corners("fashion-mnist", decoy, random_state, data_home)


def _load_with_corners(
    name: str, decoy: bool, random_state: int | None, data_home: str | os.PathLike[str] | None
) -> tuple[Split, Split]:
    rng = np.random.default_rng(random_state)

    def load(part: str) -> Split:
        images, y = read_idx(name, part, data_home)
        shown = y if part == "train" else rng.integers(10, size=len(y))
        return _stamp(images, y, CORNERS[rng.integers(4, size=len(y))], 255 - 25 * shown, decoy)

    return load("train"), load("t10k")


def _stamp(images: np.ndarray, y: np.ndarray, origins: np.ndarray, levels: np.ndarray, decoy: bool) -> Split:
    offsets = np.arange(28) - origins[:, :, None]
    inside = (offsets >= 0) & (offsets < SIDE)
    masks = (inside[:, 0, :, None] & inside[:, 1, None, :])[:, None]
    X = images[:, None].astype(np.float32)
    subject = X > 1
    if decoy:
        X[masks] = np.repeat(levels, SIDE**2)
    return Split(X, y.astype(np.int64), masks, subject)
