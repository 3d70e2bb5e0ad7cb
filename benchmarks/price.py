"""What a fix and its proof cost beside plain training and predicting. Each pair is timed in turns."""

import copy
import time
from functools import partial

import leaves
import leaves_data
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from common import arguments
from races import kernel_seconds, seconds
from tasks import BERT, TASKS, bert, resnet
from transformers import AutoTokenizer

from xilskorch import XILClassifier, XILLoss, audit, compare
from xilskorch.datasets import load_decoy_fashion_mnist
from xilskorch.models import MLP, ConvNet

BATCHES, ROUNDS = (16, 32, 256), 3


def images():
    train, _ = load_decoy_fashion_mnist()
    return partial(ConvNet, 10), train.X[:2048].astype(np.float32), train.y[:2048], train.masks[:2048]


def photos():
    train = leaves_data.load(validation=False)[0]
    X, y, masks = train.take(np.random.default_rng(0).permutation(len(train.y))[:256])
    return resnet, X, np.unique(y, return_inverse=True)[1], masks


def photos_for_a_revision():
    """A fine-tuned module's backgrounds take a pass of their own."""
    _, X, y, masks = photos()
    fine_tuned = XILClassifier(resnet, max_epochs=2, batch_size=32, verbose=0, random_state=0).fit(X, y).module_
    return partial(copy.deepcopy, fine_tuned), X, y, masks


def texts():
    X, y, words = TASKS["word"].data(0)["train"]
    return bert, X[:512], y[:512], words


def table():
    X = np.random.default_rng(0).standard_normal((4096, 100), dtype=np.float32)
    return partial(MLP, 4, hidden=[512, 512]), X, np.arange(len(X)) % 4, np.tile(np.arange(100) < 5, (len(X), 1))


MODELS = {"ConvNet": images, "ResNet-18": photos, "revision": photos_for_a_revision, "BERT": texts, "MLP": table}


def through_the_estimator(module, X, y, masks, batch_size):
    """Each call trains one epoch, and gives its seconds without the set-up of the fit."""
    params = {"tokenizer": BERT if X.dtype == object else None, "device": options.device}
    net = XILClassifier(module, max_epochs=1, batch_size=batch_size, lr=1e-4, verbose=0, random_state=0, **params)
    return lambda: net.fit(X, y, masks=masks).history[-1, "dur"]


def in_a_loop(module, X, y, masks, batch_size):
    """Without masks, it is a user's own loop with no xilskorch in it."""
    model, tokenizer = module().to(options.device), AutoTokenizer.from_pretrained(BERT) if X.dtype == object else None

    def batch(rows):
        if tokenizer is None:
            x, marks = torch.from_numpy(X[rows]), None if masks is None else torch.from_numpy(masks[rows])
        else:
            x, marks = tokenizer([*X[rows]], padding=True, return_tensors="pt"), masks
        return x.to(options.device), torch.from_numpy(y[rows]).long().to(options.device), marks

    def logits(x):
        output = model(x) if tokenizer is None else model(**x)
        return getattr(output, "logits", output)

    logits(batch(np.arange(2))[0])  # this sizes lazy layers
    criterion, optimizer = XILLoss(model.train(), tokenizer=tokenizer), torch.optim.Adam(model.parameters(), 1e-4)

    def epoch():
        for x, labels, marks in map(batch, np.arange(len(y)).reshape(-1, batch_size)):
            loss = F.cross_entropy(logits(x), labels) if masks is None else criterion(x, labels, marks).loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return partial(seconds, epoch)


def in_turns(*sides):
    """The median seconds of the first side, and the median ratio of each other side to it. One round warms up."""
    times = np.array([[side() for side in sides] for _ in range(ROUNDS + 1)])[1:]
    return np.median(times[:, 0]), *np.median(times[:, 1:] / times[:, :1], axis=0)


def epochs(name):
    """An epoch with the default terms over a plain one."""
    module, X, y, masks = MODELS[name]()
    for size in BATCHES:
        fit, loop = (partial(way, module, X, y, batch_size=size) for way in (through_the_estimator, in_a_loop))
        (plain, default), (_, with_loss) = in_turns(fit(None), fit(masks)), in_turns(loop(None), loop(masks))
        yield {"batch": size, "plain ms": 1000 * plain * size / len(y), "estimator": default, "XILLoss": with_loss}


def profiles():
    """Where the milliseconds of a step in a loop go, at batch 32."""
    for name, make in MODELS.items():
        module, X, y, masks = make()
        sides = [in_a_loop(module, X, y, given, 32) for given in (None, masks)]
        plain, ratio = in_turns(*sides)
        spent = np.array([plain, kernel_seconds(sides[0]), plain * ratio, kernel_seconds(sides[1])])
        columns = ["plain ms", "of them in kernels", "XILLoss ms", "in kernels"]
        yield {"model": name} | dict(zip(columns, 1000 * spent * 32 / len(y), strict=True))


def race_on_leaves():
    """Whole revisions of one epoch more each, until one gets 94 % of the leaves on other backgrounds."""
    train, judged = leaves_data.load(options.validation)
    moved = leaves_data.on_other_backgrounds(judged)
    for seed in options.seeds:
        params = leaves.SCHEDULE | {"random_state": seed, "device": options.device}
        plain = XILClassifier(resnet, **params).fit(train.X, train.y)
        for n_epochs in range(1, 7):
            net = XILClassifier(plain.module_, **params | {"max_epochs": n_epochs})
            spent, score = seconds(net.fit, train.X, train.y, train.backgrounds), net.score(moved, judged.y)
            if score >= 0.94:
                break
        yield {"seed": seed, "way": "xilskorch", "epochs": n_epochs, "s": spent, "accuracy": score}

        net, spent = copy.deepcopy(plain), 0.0
        loop = leaves.swapping_epochs(net, train, seed)
        for n_epochs in range(1, 7):  # noqa: B007
            start = time.perf_counter()
            next(loop)
            spent, score = spent + time.perf_counter() - start, net.score(moved, judged.y)
            if score >= 0.94:
                break
        yield {"seed": seed, "way": "swapping loop", "epochs": n_epochs, "s": spent, "accuracy": score}


def proof():
    """The default audit and compare over predict, on 2,000 rows that the models have not seen."""
    for name, task in {"images": TASKS["a255"], "texts": TASKS["word"]}.items():
        data = task.data(0)
        X, y, masks = data["train"]
        parts = [
            (X[rows], y[rows], masks[rows] if name == "images" else masks) for rows in np.split(np.arange(4000), 2)
        ]
        new = partial(task.on(options.device).net, 0, max_epochs=1, batch_size=128)
        before, after, held_out = new().fit(*parts[0][:2]), new().fit(*parts[0]), parts[1]
        works = [(after.predict, held_out[0]), (audit, after, *held_out), (compare, before, after, *held_out)]
        times = in_turns(*(partial(seconds, *work) for work in works))
        yield {"rows": name} | dict(zip(["predict s", "audit", "compare"], times, strict=True))


PARTS = {**{name: partial(epochs, name) for name in MODELS}, "leaves": race_on_leaves}
PARTS |= {"profiles": profiles, "proof": proof}
options = arguments(__doc__, PARTS)
for part in options.parts:
    print(part, pd.DataFrame(PARTS[part]()).to_markdown(index=False, floatfmt=".3g"), sep="\n", end="\n\n", flush=True)
