"""Small tasks with a shortcut, and the loop that a user would write around `XILLoss`."""

from typing import NamedTuple

import numpy as np
import torch
from stickers import striped_images
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, StackDataset

from xilskorch import XILLoss


class Task(NamedTuple):
    make_model: object
    rows: object  # from whether the shortcut is unrelated to the label, and a seed, to X, y and masks


def leaky_table(fair, seed):
    rng, y = np.random.default_rng(seed), np.arange(512) % 2
    X = np.float32(rng.normal(size=(512, 5)) + y[:, None] * [1.5, 1.5, 0, 0, 0])
    X[:, -1] = 6 * (rng.permutation(y) if fair else y) - 3
    return X, y, np.tile([False] * 4 + [True], (512, 1))


def decoy_sentences(fair, seed):
    """Padded ids. The words 10 to 19 lean towards one class and 20 to 29 towards the other; 1 and 2 are decoys."""
    rng, y = np.random.default_rng(seed), np.arange(512) % 2
    ids = rng.integers(10, 20, (512, 9)) + 10 * (y[:, None] ^ (rng.random((512, 9)) < 0.25))
    ids[np.arange(512), rng.integers(5, size=512)] = 1 + (rng.permutation(y) if fair else y)
    ids *= np.arange(9) < rng.integers(6, 10, (512, 1))
    return ids, y, (ids == 1) | (ids == 2)


class BagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(30, 8, padding_idx=0), nn.Linear(8, 2)

    def forward(self, ids):
        return self.head(self.words(ids).mean(1))


def table_mlp(norm=nn.Identity):
    return nn.Sequential(nn.Linear(5, 16), norm(16), nn.ReLU(), nn.Linear(16, 2))


def stripes_cnn():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(8, 2))


TASKS = {
    "image": Task(stripes_cnn, lambda fair, seed: striped_images(512, seed, fair)),
    "table": Task(table_mlp, leaky_table),
    "text": Task(BagOfWords, decoy_sentences),
}


class Stream(IterableDataset):
    def __init__(self, *columns):
        self.columns = columns

    def __iter__(self):
        return zip(*self.columns, strict=True)


def batches(*columns, size=32, as_stream=False):
    return DataLoader((Stream if as_stream else StackDataset)(*columns), batch_size=size)


def train(criterion, loader, epochs=1, optimizer=None):
    optimizer = optimizer or torch.optim.Adam(criterion.parameters(), 0.01)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            criterion(*batch).loss.backward()
            optimizer.step()
    return criterion


@torch.no_grad()
def accuracy(model, X, y, *_):
    return float((model.eval()(torch.from_numpy(X)).argmax(1).numpy() == y).mean())


def seeded_model(make_model):
    torch.manual_seed(0)
    return make_model()


def gap_closed(model, task, epochs):
    """The share of the way from plain training to training without the shortcut that `model` has gone."""
    test = task.rows(True, 1)
    plain, ceiling = (
        accuracy(train(XILLoss(seeded_model(task.make_model), []), batches(*task.rows(fair, 0)), epochs).model, *test)
        for fair in (False, True)
    )
    assert ceiling - plain > 0.15
    return (accuracy(model, *test) - plain) / (ceiling - plain)
