"""Draws the README's picture: leaves on other backgrounds, and what a plain and a revised ResNet-18 make of them."""

from pathlib import Path

import numpy as np
from leaves import SCHEDULE
from leaves_data import MEAN, STD, load, on_other_backgrounds, ten_marks
from matplotlib.figure import Figure
from tasks import resnet

from xilskorch import XILClassifier, spread_masks

COLUMNS, MARK, RIGHT, WRONG = 8, np.float32([0.8, 0.1, 0.6])[:, None, None], "#17803a", "#c62828"


def photo(x, mask=False):
    return np.where(mask, 0.45 * (x * STD + MEAN) + 0.55 * MARK, x * STD + MEAN).clip(0, 1).transpose(1, 2, 0)


train, test = load(validation=False)
marks, moved = ten_marks(train, "exact", seed=0), on_other_backgrounds(test)
plain = XILClassifier(resnet, random_state=0, **SCHEDULE).fit(train.X, train.y)
revised = XILClassifier(plain.module_, random_state=0, **SCHEDULE).fit(train.X, train.y, marks)
spread, rng = spread_masks(train.X, marks), np.random.default_rng(0)

figure = Figure((10.5, 4.1), layout="constrained")
top, bottom = figure.subfigures(2, height_ratios=(1, 1.25))
marked, others = top.subfigures(1, 2)
marked.suptitle("Mark the background in ten photos")
others.suptitle("The marks spread to all the others")
for part, rows in ((marked, [*marks]), (others, rng.permutation(np.setdiff1d(range(len(train.y)), [*marks])))):
    for axes, row in zip(part.subplots(1, COLUMNS // 2), rows, strict=False):
        axes.imshow(photo(train.X[row], spread[row]), interpolation="lanczos")
        axes.set_axis_off()

answers = {"before": plain.predict(moved), "after": revised.predict(moved)}
before, after = (np.mean(own == test.y) for own in answers.values())
bottom.suptitle(f"Test leaves on another class's background: {before:.0%} right before the revision, {after:.0%} after")
for axes, row in zip(bottom.subplots(1, COLUMNS), rng.permutation(len(test.y)), strict=False):
    axes.imshow(photo(moved[row]), interpolation="lanczos")
    axes.set_axis_off()
    for line, (when, own) in enumerate(answers.items()):
        colour, label = RIGHT if own[row] == test.y[row] else WRONG, own[row].split("_")[-1]
        axes.text(0, -0.14 - 0.16 * line, f"{when}: {label}", color=colour, size=9, transform=axes.transAxes)
figure.savefig(Path(__file__).parent.parent / "docs/leaves.jpg", dpi=110)
