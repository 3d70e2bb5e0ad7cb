"""What `scan` finds where nobody planted a shortcut, and in noise.

`newsgroups` needs the folder 20_newsgroups (Lang 1995), and `caltech` needs 101_ObjectCategories (Fei-Fei et al. 2004).
"""

import os
import time
from functools import partial
from pathlib import Path

import hate_speech
import leaves_data
import numpy as np
from common import arguments
from PIL import Image
from tasks import BERT, quietly_pretrained

from xilskorch import XILClassifier, scan

DATA = Path(os.environ["XILSKORCH_DATA"])
GROUPS = "alt.atheism", "soc.religion.christian"  # the pair in which Ribeiro et al. (2016) found the headers
ROTATED, UPRIGHT = ("accordion", "minaret", "pagoda", "trilobite"), ("chair", "cup", "lamp", "ferry", "laptop", "watch")


def leaves(seed):
    train = leaves_data.load(validation=False)[0]
    return train.X, train.y, "microsoft/resnet-18"


def hate(seed):
    train = hate_speech.forum(seed, validation=False)[0]
    return train.text.tolist(), train.label.to_numpy(), BERT


def newsgroups(seed):
    """The first 600 characters, without the lines that name the group outright or the path to it."""
    paths = [path for group in GROUPS for path in sorted((DATA / "20_newsgroups" / group).iterdir())]
    left_out = "Newsgroups:", "Xref:", "Path:", "Followup-To:"
    posts = [path.read_text("latin-1").splitlines() for path in paths]
    texts = ["\n".join(line for line in lines if not line.startswith(left_out))[:600] for lines in posts]
    return texts, np.array([path.parent.name for path in paths]), BERT


def caltech(seed):
    """The photos of some classes were turned upright, which left black corners."""
    folders = (DATA / "101_ObjectCategories" / name for name in (*ROTATED, *UPRIGHT))
    paths = [path for folder in folders for path in sorted(folder.glob("*.jpg"))[:80]]
    photos = np.stack([Image.open(path).convert("RGB").resize((64, 64)) for path in paths]).transpose(0, 3, 1, 2)
    X = (photos / np.float32(255) - leaves_data.MEAN) / leaves_data.STD
    return X, np.array([path.parent.name for path in paths]), "microsoft/resnet-18"


def noise(kind, seed):
    rng = np.random.default_rng(seed)
    n_rows, odds = rng.choice([100, 400, 1500]), 1 / np.arange(1, 501)
    y = rng.integers(rng.choice([2, 3, 10]), size=n_rows)
    if kind == "texts":
        return [" ".join(f"w{word}" for word in rng.choice(500, 15, p=odds / odds.sum())) for _ in y], y
    return rng.normal(size=(n_rows, *{"tables": (30,), "series": (2, 64), "images": (3, 24, 24)}[kind])), y


SETS = {"leaves": leaves, "hate": hate, "newsgroups": newsgroups, "caltech": caltech}

if __name__ == "__main__":
    options = arguments(__doc__, [*SETS, "noise"])
    for name in filter(SETS.get, options.parts):
        for seed in options.seeds:
            X, y, model = SETS[name](seed)
            module, tokenizer = partial(quietly_pretrained, model, len({*y})), BERT if model == BERT else None
            net = XILClassifier(module, tokenizer=tokenizer, max_epochs=3, batch_size=32, random_state=seed, verbose=0)
            epoch, start = np.mean(net.fit(X, y).history[:, "dur"]), time.perf_counter()
            suspects = scan(net, X, y, random_state=seed)
            print(f"{name}, seed {seed}: {time.perf_counter() - start:.1f} s, and {2 * epoch:.1f} s for two epochs")
            print(suspects[:10], flush=True)
    for kind in ("tables", "texts", "series", "images") if "noise" in options.parts else ():
        alarms = sum(len(scan(None, *noise(kind, seed))) > 0 for seed in range(40))
        print(f"Noise as {kind}: {alarms} of 40 scans report something", flush=True)
