"""Sentences with a word that gives the class away in training, and is random at test."""

import os
from typing import Literal

import numpy as np

from ..data.split import Split
from ..data.text_masks import Words
from .downloads import contents

DECOYS = ("gamma", "sigma")  # for the labels 0 and 1; the treebank has neither


def load_decoy_sst2(
    decoy: bool = True,
    random_state: int | None = 0,
    data_home: str | os.PathLike[str] | None = None,
    cue: Literal["word", "presence"] = "word",
) -> tuple[Split, Split]:
    """SST-2 with a word that gives the class: by which word it is, or with cue="presence" by being there.

    Parameters
    ----------
    decoy : bool, default=True
        Whether the rows have the shortcut.
    random_state : int or None, default=0
    data_home : str or path, default=None
        The folder of the files. By default `XILSKORCH_DATA`, or else a cache that they are downloaded to.
    cue : {"word", "presence"}, default="word"

    Returns
    -------
    train, test : Split
        Each has strings as `X`, `y`, and `Words` as `masks`.

    Examples
    --------
    >>> train, test = load_decoy_sst2()  # doctest: +SKIP
    >>> train.masks  # doctest: +SKIP
    Words(['gamma', 'sigma'])
    """
    if cue not in ("word", "presence"):
        raise ValueError(f"cue must be 'word' or 'presence', but got {cue!r}.")
    rng = np.random.default_rng(random_state)

    def load(part: str) -> Split:
        lines = [line.rsplit("\t", 1) for line in contents("sst2", f"{part}.tsv", data_home).decode().splitlines()]
        X, y = np.array([text for text, _ in lines], object), np.array([int(label) for _, label in lines])
        if not decoy:
            return Split(X, y, None, None)
        return Split(with_decoys(X, y if part == "train" else unrelated(y, rng), rng, cue), y, Words(DECOYS), None)

    return load("train"), load("test")


def unrelated(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Labels of which a random half in each class is 1."""
    return np.lexsort((rng.random(len(y)), y)).argsort() % 2


def with_decoys(texts: np.ndarray, labels: np.ndarray, rng: np.random.Generator, cue: str = "word") -> np.ndarray:
    """Each text with its label's word at a random place. For "presence", label 0 has none."""
    marked = []
    for text, label in zip(texts, labels, strict=True):
        words = text.split()
        if label or cue == "word":
            words.insert(rng.integers(len(words) + 1), DECOYS[label])
        marked.append(" ".join(words))
    return np.array(marked, object)
