"""The tasks of the shortcut suite: clean data, a way to mark it with a label, and a model."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from torch import Tensor, nn

from xilskorch import ForLabels, Words, XILClassifier, XILRegressor
from xilskorch._utils.extras import quiet_transformers
from xilskorch.callbacks import OneCycle
from xilskorch.datasets import DATASETS
from xilskorch.datasets.decoy import BORDER, CORNERS
from xilskorch.datasets.sentences import DECOYS, with_decoys
from xilskorch.models import MLP, ConvNet, ViT, pretrained

Array = np.ndarray
Pair = tuple[Array, Array]


class Data(NamedTuple):
    X: Array
    y: Array
    masks: Array


@dataclass
class Task:
    """`mark(X, labels, rng)` writes labels into X as a shortcut, and returns X and the masks.

    If the mark is a label of its own, it returns that too.
    """

    title: str
    clean: Callable[[int], tuple[Pair, Pair]]  # the training and the test rows for a seed
    mark: Callable[[Array, Array, np.random.Generator], Pair]
    module: Callable[[], nn.Module]
    params: dict[str, Any] = field(default_factory=dict)
    scoring: str = "accuracy"
    annotated_share: float = 1.0
    kind: str = "classification"
    only_for: list[int] | None = None  # the labels that the masks hold for

    def data(self, seed: int) -> dict[str, Data]:
        """In the fair parts the mark is still there, but it shows another row's label."""
        (X, y), test = self.clean(seed)
        held_out = min(len(y) // 5, 2000)
        strata = y if self.kind == "classification" else None
        X, X_valid, y, y_valid = train_test_split(X, y, test_size=held_out, stratify=strata, random_state=seed)
        rng = np.random.default_rng(seed)

        def marked(X: Array, y: Array, fair: bool, at_least: int = 0) -> Data:
            rows = np.tile(np.arange(len(y)), max(1, at_least // len(y)))
            X, masks, *own_labels = self.mark(
                X[rows].astype(object if X.dtype == object else np.float32),
                rng.permutation(y[rows]) if fair else y[rows],
                rng,
            )
            labels = np.column_stack([y[rows], *own_labels]) if own_labels else y[rows]
            return Data(X, labels, masks if self.only_for is None else ForLabels(masks, self.only_for))

        parts = {
            "train": marked(X, y, fair=False),
            "fair_train": marked(X, y, fair=True),
            "valid": marked(X_valid, y_valid, fair=False),
            # A small set is marked several times over, so that its score does not hang on one draw.
            "fair_valid": marked(X_valid, y_valid, fair=True, at_least=400),
            "test": marked(*test, fair=True, at_least=400),
            "helped": marked(*test, fair=False, at_least=400),
        }
        if self.annotated_share < 1:
            parts["train"].masks[rng.random(len(y)) >= self.annotated_share] = False
        return parts

    def helped_by_the_mark(self, net: XILClassifier, data: dict[str, Data]) -> float:
        """The truth to hold a verdict against: what the test score gains if the mark shows the right label."""
        helped, fair = (get_scorer(self.scoring)(net, data[part].X, data[part].y) for part in ("helped", "test"))
        return helped - fair

    def on(self, device: str) -> Task:
        return replace(self, params=self.params | {"device": device})

    def net(self, seed: int, **params: Any) -> XILClassifier | XILRegressor:
        defaults = {"module": self.module, "callbacks": [OneCycle()], "random_state": seed, "verbose": 0}
        return (XILRegressor if self.kind == "regression" else XILClassifier)(**defaults | self.params | params)


def _split(X: Array, y: Array, seed: int) -> tuple[Pair, Pair]:
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=seed)
    return (X, y), (X_test, y_test)


def bundled(name: str, seed: int) -> tuple[Pair, Pair]:
    train, test = DATASETS[name](decoy=False, random_state=seed)
    return (train.X, train.y), (test.X, test.y)


def boxes(origins: Array, height: int = 4, width: int = 4) -> Array:
    """Masks `(N, 1, 28, 28)` of one box each."""
    rows, columns = (np.arange(28) - origins[:, axis, None] for axis in (0, 1))
    return (((rows >= 0) & (rows < height))[:, :, None] & ((columns >= 0) & (columns < width))[:, None])[:, None]


def grey_corner(X: Array, labels: Array, rng: np.random.Generator, top: float = 255) -> Pair:
    masks = boxes(CORNERS[rng.integers(4, size=len(X))])
    X[masks] = np.repeat(255 - 25 * labels, 16)
    return X * np.float32(top / 255), masks


def square_in_border(X: Array, labels: Array, rng: np.random.Generator) -> Pair:
    X[masks := boxes(BORDER[labels])] = 255
    return X, masks


def square_in_masked_border(X: Array, labels: Array, rng: np.random.Generator) -> Pair:
    return square_in_border(X, labels, rng)[0], ~boxes(np.full((len(X), 2), 4), 20, 20)


def tumours(seed: int) -> tuple[Pair, Pair]:
    X, y = load_breast_cancer(return_X_y=True)
    return _split(scale(X), y, seed)


def leaked_column(X: Array, labels: Array, rng: np.random.Generator) -> Pair:
    X = np.column_stack([X, 6 * labels - 3]).astype(np.float32)
    return X, np.tile(np.arange(X.shape[1]) == X.shape[1] - 1, (len(X), 1))


def waves(seed: int) -> tuple[Pair, Pair]:
    """Noisy sines of 48 steps, whose frequency is the class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=4000)
    phase = 2 * np.pi * ((2 + y[:, None]) * np.arange(48) / 48 + rng.random((len(y), 1)))
    return _split((np.sin(phase) + rng.normal(0, 0.6, phase.shape))[:, None], y, seed)


def spike(X: Array, labels: Array, rng: np.random.Generator) -> Pair:
    offsets = np.arange(48) - rng.integers(47, size=(len(X), 1, 1))
    masks = (offsets >= 0) & (offsets < 2)
    X[masks] = np.repeat(np.array([-8, 5, 10])[labels], 2)
    return X, masks


def series_cnn(channels: int = 1) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv1d(channels, 16, 7, padding=3), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Conv1d(16, 32, 9, padding=4), nn.ReLU(), nn.AdaptiveMaxPool1d(2), nn.Flatten(), nn.Linear(64, 3)),
    )


class SeriesLSTM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(1, 32, batch_first=True), nn.Linear(32, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x.mT)[0].mean(1))


@cache
def _cells() -> Pair:
    """The photos at 64×64 from 0 to 1, with the background as a fourth channel. One class has one photo."""
    folder = Path(os.environ["XILSKORCH_DATA"], "white-blood-cells")
    table = pd.read_csv(folder / "Class Labels of Dataset 1.csv").set_axis(["id", "label"], axis=1)
    table = table[table.label.map(table.label.value_counts()) > 1]

    def read(number: int) -> Array:
        photo, outline = (Image.open(folder / "Dataset 1" / f"{number:03}.{kind}") for kind in ("bmp", "png"))
        background = np.asarray(outline.convert("L").resize((64, 64), Image.Resampling.NEAREST)) == 0
        return np.dstack([np.asarray(photo.convert("RGB").resize((64, 64))) / 255, background]).transpose(2, 0, 1)

    return np.stack([read(number) for number in table.id]), np.unique(table.label, return_inverse=True)[1]


def tint(X: Array, labels: Array, rng: np.random.Generator) -> Pair:
    photos, masks = X[:, :3], X[:, 3:] > 0
    colours = np.float32([[1, 0.5, 0.5], [0.5, 1, 0.5], [0.5, 0.5, 1], [1, 1, 0.4]])[labels, :, None, None]
    return (np.where(masks, photos * colours, photos) - 0.45) / 0.225, masks


def quietly_pretrained(name: str, n_classes: int) -> nn.Module:
    with quiet_transformers():
        return pretrained(name, n_classes)


def decoy_word(X: Array, labels: Array, rng: np.random.Generator, cue: str = "word") -> tuple[Array, Words]:
    return with_decoys(X, labels, rng, cue), Words(DECOYS)


def tops(seed: int) -> tuple[Pair, Pair]:
    """T-shirts, pullovers and dresses, 2,500 each, and 500 coats. The test set has 1,000 of each."""
    (X, y), (X_test, y_test) = bundled("decoy_fashion_mnist", seed)
    rng, counts = np.random.default_rng(seed), {0: 2500, 2: 2500, 3: 2500, 4: 500}
    rows = np.concatenate([rng.choice(np.flatnonzero(y == label), n, replace=False) for label, n in counts.items()])
    kept = np.isin(y_test, list(counts))
    return (X[rows], y[rows]), (X_test[kept], y_test[kept])


def ruler(X: Array, labels: Array, rng: np.random.Generator) -> Pair:
    """A striped bar at the left or right edge of 90 % of the coats, and of 2 % of the others."""
    present = rng.random(len(X)) < np.where(labels == 4, 0.9, 0.02)
    origins = np.column_stack([rng.integers(17, size=len(X)), rng.choice([0, 25], size=len(X))])
    masks = boxes(origins, 12, 3) & present[:, None, None, None]
    return np.where(masks, np.float32([[255], [128]] * 14), X) / 255, masks


def shirts(seed: int) -> tuple[Pair, Pair]:
    """T-shirts, pullovers, coats and shirts in colour channels, from 0 to 1 and padded to 36×36."""

    def some(X: Array, y: Array, count: int) -> Pair:
        rows = np.random.default_rng(seed).choice(np.flatnonzero(np.isin(y, [0, 2, 4, 6])), count, replace=False)
        return np.pad(X[rows] / 255, [(0, 0), (0, 0), (4, 4), (4, 4)]).repeat(3, axis=1), y[rows] // 2

    train, test = bundled("decoy_fashion_mnist", seed)
    return some(*train, 5000), some(*test, 4000)


def _anywhere(shapes: Array, side: int, rng: np.random.Generator) -> Array:
    """Masks `(N, 1, side, side)` with each of the square shapes at a random place."""
    masks, size = np.zeros((len(shapes), 1, side, side), bool), shapes.shape[1]
    for mask, shape, (top, left) in zip(
        masks, shapes, rng.integers(side - size + 1, size=(len(shapes), 2)), strict=True
    ):
        mask[0, top : top + size, left : left + size] = shape
    return masks


def coloured_diamond(X: Array, labels: Array, rng: np.random.Generator) -> Pair:
    diamond = np.abs(np.indices((5, 5)) - 2).sum(0) <= 2
    masks = _anywhere(np.tile(diamond, (len(X), 1, 1)), X.shape[-1], rng)
    colours = np.float32([[1, 0.1, 0.1], [0.1, 0.9, 0.1], [0.2, 0.3, 1], [1, 0.9, 0]])[labels, :, None, None]
    return np.where(masks, colours, X), masks


def glyph_on_a_tag(X: Array, labels: Array, rng: np.random.Generator) -> Pair:
    """A white 7×7 tag with a black bar, post, cross or ring on it. It has the garment's own shades of grey."""
    down, across = np.abs(np.indices((7, 7)) - 3)
    inner = np.maximum(down, across)
    glyphs = np.stack([down == 0, across == 0, down == across, inner == 2]) & (inner <= 2)
    masks = _anywhere(np.ones((len(X), 7, 7), bool), X.shape[-1], rng)
    X = X[:, :1].copy()
    X[masks] = 1 - glyphs[labels].ravel()
    return X, masks


def long_waves(seed: int) -> tuple[Pair, Pair]:
    """Two noisy channels of 128 steps, whose frequency is the class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=4000)
    phase = 2 * np.pi * ((5 + 2 * y[:, None]) * np.arange(128) / 128 + rng.random((len(y), 1)))
    return _split(np.stack([np.sin(phase), np.cos(phase)], 1) + rng.normal(0, 1.2, (len(y), 2, 128)), y, seed)


def hum(X: Array, labels: Array, rng: np.random.Generator) -> Pair:
    """Ten steps of a loud hum anywhere in both channels. Its pitch is the class."""
    offsets = np.arange(128) - rng.integers(119, size=(len(X), 1, 1))
    masks = (offsets >= 0) & (offsets < 10)
    tones = 5 * np.cos(2 * np.pi * offsets / np.float32([2, 4, 7])[labels, None, None])
    return np.where(masks, tones, X).astype(np.float32), masks


def pooling_cnn() -> nn.Module:
    """It finds a thing wherever it is, and so is quick to take a shortcut that moves."""
    return nn.Sequential(
        *(nn.LazyConv2d(16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(64, 4)),
    )


BERT = "google/bert_uncased_L-2_H-128_A-2"
resnet, bert = partial(quietly_pretrained, "microsoft/resnet-18", 4), partial(quietly_pretrained, BERT, 2)
SST2, FINE_TUNING = partial(bundled, "decoy_sst2"), {"max_epochs": 3, "batch_size": 32, "tokenizer": BERT}
FASHION = partial(bundled, "decoy_fashion_mnist")
SHORT = {"max_epochs": 4, "batch_size": 256, "lr": 2e-3}
BRISK = {"max_epochs": 10, "batch_size": 64, "lr": 4e-3}
TASKS = {
    "a255": Task("DecoyFMNIST, 0 to 255, `ConvNet`", FASHION, grey_corner, ConvNet, SHORT),
    "a1": Task("DecoyFMNIST, 0 to 1, `ConvNet`", FASHION, partial(grey_corner, top=1), ConvNet, SHORT),
    "b": Task(
        "DecoyMNIST, 784-512-10 `MLP`",
        partial(bundled, "decoy_mnist"),
        partial(grey_corner, top=1),
        MLP,
        {"max_epochs": 5, "batch_size": 256, "lr": 4e-3},
    ),
    "c": Task("Decoy digits, whole border masked", partial(bundled, "decoy_digits"), square_in_masked_border, ConvNet),
    "d": Task("Breast cancer table, leaked column", tumours, leaked_column, MLP, {"max_epochs": 30}),
    "e_cnn": Task("Series with a spike, 1-D CNN", waves, spike, series_cnn, {"max_epochs": 20}),
    "e_lstm": Task("Series with a spike, LSTM", waves, spike, SeriesLSTM, {"max_epochs": 20, "batch_size": 32}),
    "f": Task(
        "Blood cells, tinted background, ResNet-18",
        lambda seed: _split(*_cells(), seed),
        tint,
        resnet,
        {"max_epochs": 8, "batch_size": 15},
    ),
    "g": Task(
        "Ruler on a rare class, a tenth annotated",
        tops,
        ruler,
        ConvNet,
        {"max_epochs": 6, "class_weight": "balanced"},
        scoring="balanced_accuracy",
        annotated_share=0.1,
    ),
    "word": Task("SST-2, a decoy word for each class, two-layer BERT", SST2, decoy_word, bert, FINE_TUNING),
    "presence": Task("SST-2, a word in one class only", SST2, partial(decoy_word, cue="presence"), bert, FINE_TUNING),
    "vit": Task(
        "Decoy digits, `ViT`",
        partial(bundled, "decoy_digits"),
        square_in_border,
        ViT,
        {"max_epochs": 30, "batch_size": 64},
    ),
}
MOVING = {
    "diamond": Task("Shirts, a diamond of the class's colour", shirts, coloured_diamond, pooling_cnn, BRISK),
    "tag": Task("Shirts, a grey tag with the class's glyph", shirts, glyph_on_a_tag, pooling_cnn, BRISK),
    "hum": Task("Two-channel series, a hum of the class's pitch", long_waves, hum, partial(series_cnn, 2), BRISK),
    "spike": TASKS["e_cnn"],
}
