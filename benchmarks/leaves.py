"""A fine-tuned ResNet-18 on the apple leaves, revised with ten marks, against a loop that swaps the backgrounds."""

import copy
import time

import numpy as np
import torch
import torch.nn.functional as F
from common import arguments, report
from leaves_data import load, on_black, on_other_backgrounds, ten_marks
from tasks import resnet

from xilskorch import XILClassifier, compare, spread_masks

SCHEDULE = {"max_epochs": 3, "batch_size": 32, "verbose": 0}
MARKS = {
    "exact": lambda train, seed: ten_marks(train, "exact", seed),
    "boxes": lambda train, seed: ten_marks(train, "boxes", seed),
    "strokes": lambda train, seed: ten_marks(train, "strokes", seed),
    "one_class": lambda train, seed: ten_marks(train, "exact", seed, np.unique(train.y)[seed % 4]),
    "all_marked": lambda train, seed: train.backgrounds,
}


def swapping_epochs(net, train, seed):
    """What a user would write, given a mask for every photo. It trains the module in place, an epoch at a time."""
    torch.manual_seed(seed)
    arrays = train.X, train.backgrounds, np.searchsorted(net.classes_, train.y)
    X, masks, y = (torch.from_numpy(array).to(net.device) for array in arrays)
    optimizer = torch.optim.Adam(net.module_.parameters(), 3e-4)
    while True:
        net.module_.train()
        for rows in torch.randperm(len(X)).split(SCHEDULE["batch_size"]):
            swapped = torch.where(masks[rows], X[torch.randint(len(X), rows.shape)], X[rows])
            optimizer.zero_grad()
            F.cross_entropy(net.module_(swapped).logits, y[rows]).backward()
            optimizer.step()
        yield


def swapping_loop(plain, train, seed):
    revised = copy.deepcopy(plain)
    epochs = swapping_epochs(revised, train, seed)
    for _ in range(SCHEDULE["max_epochs"]):
        next(epochs)
    return revised


def time_spreading(train):
    for copies in (1, 4, 16):
        X, start = np.tile(train.X, (copies, 1, 1, 1)), time.perf_counter()
        spread_masks(X, ten_marks(train, "exact", seed=100 + copies))
        print(f"Spreading ten marks to {len(X)} photos takes {time.perf_counter() - start:.1f} s.", flush=True)


if __name__ == "__main__":
    options, records = arguments(__doc__, ["loop", *MARKS, "spreading"]), []
    train, judged = load(options.validation)
    versions = {"as they are": judged.X, "other background": on_other_backgrounds(judged), "black": on_black(judged)}
    revisions = [name for name in options.parts if name != "spreading"]
    for seed in options.seeds if revisions else ():
        nets = {}
        for name in ["plain", *revisions]:
            start = time.perf_counter()
            if name == "plain":
                net = XILClassifier(resnet, random_state=seed, **SCHEDULE).fit(train.X, train.y)
            elif name == "loop":
                net = swapping_loop(nets["plain"], train, seed)
            else:
                net = XILClassifier(nets["plain"].module_, random_state=seed, **SCHEDULE)
                net.fit(train.X, train.y, MARKS[name](train, seed))
            nets[name], seconds = net, time.perf_counter() - start
            scores = {version: net.score(X, judged.y) for version, X in versions.items()}
            records.append({"training": name, "seed": seed, **scores, "seconds": seconds / 100})
            proof = compare(nets["plain"], net, judged.X, judged.y, judged.backgrounds)
            print(f"{name}, seed {seed}:", *map("{:.1%}".format, scores.values()), proof.attrs["summary"], flush=True)
    if records:
        report(records, "training")
    if "spreading" in options.parts:
        time_spreading(train)
