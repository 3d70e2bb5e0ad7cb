"""Our time against that of the paper's way (baseline.py), captum, lime and skorch."""

import argparse
import json
from functools import partial

import baseline
import joblib
import numpy as np
import pandas as pd
import skorch
import torch
import torch.nn.functional as F
from catalogue import explainers
from interfaces import commands, interfaces
from races import race, seconds
from tasks import resnet
from torch import nn
from torch.utils.data import RandomSampler

from xilskorch import XILClassifier, wr_score, wrong_reason
from xilskorch.datasets import load_decoy_fashion_mnist
from xilskorch.experiments.outcome import RECORD
from xilskorch.experiments.runner import Experiment
from xilskorch.experiments.spec import Job, Spec
from xilskorch.experiments.spec_file import find_spec, read_spec
from xilskorch.models import ConvNet

LAMS = {"rrr": 2560, "rbr": 391, "rrr_g": 1, "hint": 1, "cdep": 1}
TRIPLE = ["rrr", "rrr_g", "rbr"]


class Functional(nn.Module):
    """As users write a network."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 32, 3, padding=1)
        self.head = nn.Linear(32 * 8 * 8, 4)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.first(x)), 2)
        x = F.max_pool2d(F.relu(self.second(x)), 2)
        return self.head(x.view(x.size(0), -1))


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = resnet().train()

    def forward(self, x):
        return self.net(x).logits


def mlp():
    return nn.Sequential(nn.Linear(100, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 4))


def noise(n_rows, *shape):
    """Random rows with four classes, and masks on a corner or on the first columns."""
    X = np.random.default_rng(0).standard_normal((n_rows, *shape), dtype=np.float32)
    masks = np.zeros((n_rows, 1, *shape[1:]) if len(shape) > 1 else X.shape, bool)
    masks[..., : shape[-1] // 6] = True
    return X, np.arange(n_rows) % 4, masks, ~masks


def training(module, stock, data, batch_size, steps, singles, triple=TRIPLE):
    """Time per step. `steps` says how many to time: with exact terms, with default settings, and of the baseline."""

    def ours(params, n):
        sampler = RandomSampler(data[1], num_samples=n * batch_size)
        net = XILClassifier(module, lr=1e-3, max_epochs=1, batch_size=batch_size, iterator_train__sampler=sampler)
        return net.set_params(verbose=0, device=options.device, **params).fit(*data).history[0, "dur"]

    def theirs(xil, n):
        rows = np.arange(n * batch_size) % len(data[1])
        return seconds(baseline.train, stock().to(options.device), xil, *(part[rows] for part in data), batch_size)

    if options.device != "cpu":  # a step takes too little time for a few to tell
        steps = [max(n, 50) for n in steps]
    exact = [("exact", names) for names in ([], *([name] for name in singles), triple)]
    for mode, names in [*exact, ("default", ["rrr"]), ("default", triple)]:
        pairs = [(name, LAMS[name]) for name in names]
        params = {"xil": pairs, "feedback_batch_size": "all"} if mode == "exact" else {"xil": names}
        sides, label = (partial(ours, params), partial(theirs, pairs)), f"{mode} {' + '.join(names)}"
        yield race(label if names else "plain", sides, (steps[mode == "default"], steps[2]), options.rounds, 1)


def paper():
    train, _ = load_decoy_fashion_mnist()
    data = train.X, train.y, train.masks, train.reward_masks
    return training(ConvNet, baseline.papers_network, data, 256, (40, 235, 10), LAMS)


def functional():
    singles = ["rrr", "rbr", "rrr_g", "hint"]  # the baseline's cdep knows the paper's layers only
    return training(Functional, Functional, noise(2560, 3, 32, 32), 128, (15, 100, 8), singles)


def table():
    return training(mlp, mlp, noise(12_800, 100), 256, (50, 200, 50), ["rrr", "rbr", "cdep"], ["rrr", "rbr"])


def resnet18():
    return training(ResNet, ResNet, noise(32, 3, 224, 224), 8, (1, 10, 1), ["rrr", "rbr", "rrr_g", "hint"])


def scoring():
    """Time per row of wr, for a network that has taken the shortcut."""
    train, test = load_decoy_fashion_mnist()
    net = XILClassifier(ConvNet, max_epochs=1, verbose=0, random_state=0, device=options.device).fit(train.X, train.y)
    stock = baseline.papers_network().eval().to(options.device)
    stock.load_state_dict(dict(zip(stock.state_dict(), net.module_.state_dict().values(), strict=True)))

    def ours(name, n):
        return seconds(wr_score, net, test.X[:n], test.masks[:n], name)

    def theirs(name, n):
        return seconds(lambda: wrong_reason(baseline.explain(stock, test.X[:n], name), test.masks[:n]))

    for name, n in {"input_gradient": 5000, "grad_cam": 5000, "integrated_gradients": 256, "lime": 40}.items():
        sides = partial(ours, name), partial(theirs, name)
        yield race(f"wr {name}", sides, (n, n), options.rounds, memory_at=1 if name == "lime" else 256)


def to_triple():
    """A whole fit that reaches the figures of the paper's triple, against 50 epochs of the baseline's steps."""
    path, (train, _) = find_spec("best_decoy_fashion_mnist"), load_decoy_fashion_mnist()
    data = [part[:2560] for part in (train.X, train.y, train.masks, train.reward_masks)]

    def step():
        return seconds(baseline.train, baseline.papers_network(), [(n, LAMS[n]) for n in TRIPLE], *data, 256) / 10

    experiment = Experiment(Spec.check(read_spec(path, ["evaluate.rows=1000", "threads=all"])), path.parent)
    before = min(step(), step())
    scores = json.loads(experiment.attempt(Job("best", 0), joblib.cpu_count(), lambda *_: None)[RECORD])["scores"]
    theirs = 50 * len(train) / 256 * min(before, step())
    figures = {name: 100 * value for name, value in scores.items() if name.startswith(("test_", "wr_"))}
    yield figures | {"s": scores["fit_seconds"], "their s": theirs, "ratio": theirs / scores["fit_seconds"]}


def plain():
    """Time per row of a whole fit without terms, against skorch with the same module, optimizer and ten epochs."""
    stock = partial(skorch.NeuralNetClassifier, criterion=nn.CrossEntropyLoss, optimizer=torch.optim.Adam, lr=1e-3)
    classes = XILClassifier, partial(stock, train_split=None, iterator_train__shuffle=True)

    def fit(cls, module, data, n):
        return seconds(cls(module, verbose=0).fit, data[0][:n], data[1][:n])

    for module, shape in ((baseline.papers_network, (1, 28, 28)), (mlp, (100,))):
        for n in (200, 3000):
            sides = [partial(fit, cls, module, noise(n, *shape)) for cls in classes]
            yield race(f"{module.__name__}, {n} rows", sides, (n, n), options.rounds, memory_at=200)


PARTS = {
    part.__name__: part
    for part in (paper, functional, table, resnet18, scoring, to_triple, plain, explainers, interfaces, commands)
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of: {' '.join(PARTS)}")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--device", default="cpu", help="for paper, functional, table, resnet18 and scoring")
options = parser.parse_args()
torch.empty(1, device=options.device)
for part in options.parts:
    print(part, pd.DataFrame(PARTS[part]()).to_markdown(index=False, floatfmt=".3g"), sep="\n", end="\n\n", flush=True)
