"""The suite's tasks with numbers, with several labels and with pairs of texts."""

import os
import re
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from tasks import BERT, FINE_TUNING, Task, boxes, bundled, quietly_pretrained

from xilskorch import Words
from xilskorch.datasets.decoy import CORNERS
from xilskorch.datasets.sentences import DECOYS, with_decoys
from xilskorch.models import MLP, ConvNet

GARMENTS = [0, 2, 4, 6]  # T-shirts, pullovers, coats and shirts


def _split(X, y, seed):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
    return (X, y), (X_test, y_test)


def diabetes(seed):
    X, y = load_diabetes(return_X_y=True)
    return _split(scale(X), y, seed)


def leaked_number(X, labels, rng):
    X = np.column_stack([X, (labels - 150) / 40]).astype(np.float32)
    return X, np.tile(np.arange(X.shape[1]) == X.shape[1] - 1, (len(X), 1))


def turned_garments(seed):
    """The number to predict is the angle by which each was turned, in thousandths of a degree."""
    rng = np.random.default_rng(seed)

    def turned(X, count):
        angles = rng.uniform(0, 60, count)
        photos = [ndimage.rotate(x, angle, (1, 2), False, order=1) for x, angle in zip(X, angles, strict=False)]
        return np.stack(photos) / 255, 1000 * angles

    (X, _), (X_test, _) = bundled("decoy_fashion_mnist", seed)
    return turned(rng.permutation(X[:20_000]), 5000), turned(X_test, 2000)


def bar_of_the_number(X, labels, rng):
    """A bar along the top or the bottom, whose brightness is the number."""
    masks = boxes(np.column_stack([rng.choice([0, 25], size=len(X)), rng.integers(13, size=len(X))]), 3, 16)
    return np.where(masks, np.float32(labels / 30_000)[:, None, None, None], X), masks


def two_garments(seed):
    """Two photos side by side. The labels say which of four kinds of top are among them."""
    rng = np.random.default_rng(seed)

    def paired(X, y, count):
        rows = rng.choice(np.flatnonzero(np.isin(y, [*GARMENTS, 1, 3])), (count, 2))
        flags = (y[rows][:, :, None] == GARMENTS).any(1).astype(int)
        return np.concatenate([X[rows[:, 0]], X[rows[:, 1]]], axis=3) / 255, flags

    train, test = bundled("decoy_fashion_mnist", seed)
    return paired(*train, 6000), paired(*test, 2000)


def corner_for_each_label(X, labels, rng):
    """Each of the first photo's corners is white if the row has that label."""
    corners = np.pad(boxes(CORNERS), [(0, 0), (0, 0), (0, 0), (0, 28)])
    is_lit = np.tensordot(labels, corners, 1) > 0
    return np.where(is_lit, 1, X).astype(np.float32), np.broadcast_to(corners.any(0), X.shape)


def coats(seed):
    """Whether a top is a coat or a pullover."""
    rng = np.random.default_rng(seed)

    def some(X, y, count):
        rows = rng.choice(np.flatnonzero(np.isin(y, [2, 4])), count, replace=False)
        return X[rows] / 255, (y[rows] == 4).astype(int)

    train, test = bundled("decoy_fashion_mnist", seed)
    return some(*train, 5000), some(*test, 2000)


def drained(X, labels, rng):
    """Nine in ten coats have a bar at one side, and one in ten of the others. It is the second label too."""
    has_bar = rng.random(len(X)) < np.where(labels, 0.9, 0.1)
    masks = boxes(np.column_stack([rng.integers(17, size=len(X)), rng.choice([0, 25], size=len(X))]), 12, 3)
    masks &= has_bar[:, None, None, None]
    return np.where(masks, 1, X).astype(np.float32), masks, has_bar


@cache
def _forum():
    table = pd.read_csv(Path(os.environ["XILSKORCH_DATA"], "hate-speech", "forum.csv"))
    table = table[table.text.str.split().str.len().between(5, 30)]
    return table.text.to_numpy(object), (table.label == "hate").to_numpy(int)


def review_and_post(seed):
    """A sentence of a review and one of a forum. The labels are: the first is positive, the second hateful."""
    rng, (texts, is_hate) = np.random.default_rng(seed), _forum()
    for_test = rng.random(len(texts)) < 0.25

    def joined(X, y, is_own, count):
        rows, odds = rng.permutation(len(y))[:count], is_own * np.where(is_hate, 5, 1)
        posts = rng.choice(len(texts), len(rows), p=odds / odds.sum())
        return X[rows] + " " + texts[posts], np.column_stack([y[rows], is_hate[posts]])

    train, test = bundled("decoy_sst2", seed)
    return joined(*train, ~for_test, 4000), joined(*test, for_test, 1821)


def word_for_each_label(X, labels, rng):
    texts = []
    for text, flags in zip(X, labels, strict=True):
        words = text.split()
        for decoy in np.compress(flags, DECOYS):
            words.insert(rng.integers(len(words) + 1), decoy)
        texts.append(" ".join(words))
    return np.array(texts, object), Words(DECOYS)


@cache
def _reviews(part):
    path = next(Path(os.environ["XILSKORCH_DATA"], "counterfactual-imdb").glob(f"{part}*"))
    texts = pd.read_csv(path, sep="\t").Text[::2]  # every second one is an edited copy
    sentences = (re.split(r"(?<=[.!?])\s+", text.replace("<br />", " ")) for text in texts)
    return [[one for one in review if 5 <= len(one.split()) <= 25] for review in sentences]


def sentences_in_a_row(seed):
    """Two sentences of IMDb reviews. The label says whether the second follows the first in one review."""
    rng = np.random.default_rng(seed)

    def pairs(part, count):
        found = np.array([pair for review in _reviews(part) for pair in pairwise(review)], object)
        X, follows = rng.permutation(found)[:count], rng.integers(2, size=min(count, len(found)))
        X[follows == 0, 1] = rng.permutation(X[follows == 0, 1])
        return X, follows

    return pairs("train", 4000), pairs("test", 1500)


def word_in_the_second_text(X, labels, rng):
    return np.column_stack([X[:, 0], with_decoys(X[:, 1], labels, rng, "word")]), Words(DECOYS, only="second")


BERT_OF_TWO = partial(quietly_pretrained, BERT, 2), FINE_TUNING
NUMBERS, LABELS = {"kind": "regression", "scoring": "r2"}, {"kind": "multi_label", "scoring": "f1_macro"}
OTHER_TASKS = {
    "diabetes": Task("Diabetes table, a leaked number", diabetes, leaked_number, MLP, {"max_epochs": 30}, **NUMBERS),
    "angle": Task("A garment's angle, a bar as bright", turned_garments, bar_of_the_number, ConvNet, **NUMBERS),
    "garments": Task("Two garments, a corner for each label", two_garments, corner_for_each_label, ConvNet, **LABELS),
    "drain": Task("Coats and bars, masks for coats only", coats, drained, ConvNet, only_for=[0], **LABELS),
    "posts": Task("A review and a post, decoy words", review_and_post, word_for_each_label, *BERT_OF_TWO, **LABELS),
    "pairs": Task("Two sentences, a word in the second", sentences_in_a_row, word_in_the_second_text, *BERT_OF_TWO),
}
