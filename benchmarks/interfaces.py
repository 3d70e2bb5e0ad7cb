"""Seconds for each feature through each interface, at three sizes."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from races import seconds
from sklearn.model_selection import GridSearchCV

import xilskorch as xs
from xilskorch.models import ConvNet

SIZES = 60, 600, 6000


def stamped_noise(n_rows):
    """32×32 colour images, each with a stamp of its class's colour at any place."""
    rng = np.random.default_rng(0)
    X, y = rng.integers(64, 192, size=(n_rows, 3, 32, 32), dtype=np.uint8), np.arange(n_rows) % 2
    masks = np.zeros((n_rows, 32, 32), bool)
    for row, (top, left) in enumerate(rng.integers(26, size=(n_rows, 2))):
        masks[row, top : top + 6, left : left + 6] = True
        X[row, y[row], masks[row]] = 255
    return X, y, masks


def own_loop(X, y, masks):
    model = ConvNet(2)
    model(torch.zeros(1, *X.shape[1:]))
    criterion, optimizer = xs.XILLoss(model), torch.optim.Adam(model.parameters())
    for batch in zip(*(torch.from_numpy(part).split(128) for part in (X, y, masks)), strict=True):
        optimizer.zero_grad()
        criterion(*batch).loss.backward()
        optimizer.step()


def interfaces():
    data = stamped_noise(max(SIZES) + 600)
    new = partial(xs.XILClassifier, ConvNet, max_epochs=1, verbose=0, random_state=0)
    before, net = (new(xil=xil).fit(*(part[-600:] for part in data)) for xil in ([], "auto"))
    search = GridSearchCV(new(), {"xil__ce__lam": [0, 1]}, scoring=xs.counterfactual_scorer(), cv=2)
    features = {
        "fit, plain": lambda X, y, _: new().fit(X, y),
        "fit": lambda *data: new().fit(*data),
        "fit, ten marks": lambda X, y, masks: new().fit(X, y, dict(enumerate(masks[-10:], len(X) - 10))),
        "fit, the triple": lambda *data: new(xil=["rrr", "rrr_g", "rbr"]).fit(*data),
        "XILLoss": own_loop,
        "predict": lambda X, *_: net.predict(X),
        "explain": lambda X, *_: net.explain(X),
        "wr_scorer": partial(xs.wr_scorer(), net),
        "reliance_scorer": partial(xs.reliance_scorer(), net),
        "audit": partial(xs.audit, net),
        "compare, with groups": lambda X, y, masks: xs.compare(before, net, X, y, masks, groups=np.arange(len(y)) % 3),
        "scan": lambda X, y, _: xs.scan(before, X, y),
        "grid search, five fits": lambda X, y, masks: search.fit(xs.WithMasks(X, masks), y),
    }
    for name, feature in features.items():
        feature(*(part[-60:] for part in data))  # imports and first calls
        yield {"work": name} | {f"{n} rows": seconds(feature, *(part[:n] for part in data)) for n in SIZES}


def command(*arguments):
    subprocess.run([sys.executable, "-m", "xilskorch", *arguments], check=True, capture_output=True)


def write_photos(folder, n_rows):
    for number, (photo, label, _) in enumerate(zip(*stamped_noise(n_rows), strict=True)):
        (folder / f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo.transpose(1, 2, 0)).save(folder / f"photos/{label}/{number}.png")
    return {"data": {"images": "photos"}, "model": "conv_net", "train": {"max_epochs": 1}}, folder / "photos"


def write_table(folder, n_rows):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, 30))).add_prefix("x")
    table.assign(site=np.where(table.x0 > 0, "north", "south"), label=table.x0 > 0).to_csv(
        folder / "table.csv", index=False
    )
    return {"data": {"table": "table.csv"}, "model": "mlp", "train": {"max_epochs": 1}}, folder / "table.csv"


def commands():
    """From files to a prediction, as a user would go. Each command starts a process."""
    for write, n_rows in ((write_photos, 600), (write_photos, 6000), (write_table, 600), (write_table, 60_000)):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            contents, files = write(folder, n_rows)
            (spec := folder / "spec.yaml").write_text(json.dumps(contents))
            out = "--out", folder / "results"
            steps = {
                "check": [spec],
                "scan": [spec, "--accept", "1", *out],
                "run": [spec, *out],
                "predict": [folder / "results/models/auto-0.safetensors", files],
            }
            times = {step: seconds(command, step, *arguments) for step, arguments in steps.items()}
            yield {"files": files.name, "rows": n_rows} | times
