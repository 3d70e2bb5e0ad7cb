"""Seconds for each feature through each interface, on random 32×32 colour images, at three sizes."""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from races import seconds
from sklearn.model_selection import GridSearchCV

from xilskorch import WithMasks, XILClassifier, audit, counterfactual_scorer, reliance_scorer, wr_scorer
from xilskorch.explainers import LIME
from xilskorch.models import ConvNet

SIZES = 10, 500, 5000


def command(*arguments):
    subprocess.run([sys.executable, "-m", "xilskorch", *arguments], check=True, capture_output=True)


def interfaces():
    rng = np.random.default_rng(0)
    X, y = rng.integers(256, size=(max(SIZES), 3, 32, 32), dtype=np.uint8), np.arange(max(SIZES)) % 2
    masks = np.zeros((len(X), 32, 32), bool)
    masks[:, :6, :9] = True
    new = partial(XILClassifier, ConvNet, max_epochs=1, verbose=0)
    net = new().fit(X[:500], y[:500], masks[:500])
    search = GridSearchCV(new(), {"xil__ce__lam": [0, 1]}, scoring=counterfactual_scorer(), cv=2)
    features = {
        "fit, auto": lambda *data: new().fit(*data),
        "fit, the triple": lambda *data: new(xil=["rrr", "rrr_g", "rbr"]).fit(*data),
        "fit, auto, mixed precision": lambda *data: new(mixed_precision=True).fit(*data),
        "predict": lambda X, *_: net.predict(X),
        "explain, input_gradient": lambda X, *_: net.explain(X),
        "explain, grad_cam": lambda X, *_: net.explain(X, "grad_cam"),
        "explain, integrated_gradients (a tenth of the rows)": lambda X, *_: net.explain(
            X[::10], "integrated_gradients"
        ),
        "explain, lime on 3×3 cells (a tenth of the rows)": lambda X, *_: net.explain(X[::10], LIME(segments=3)),
        "wr_scorer": partial(wr_scorer(), net),
        "reliance_scorer": partial(reliance_scorer(), net),
        "counterfactual_scorer": partial(counterfactual_scorer(), net),
        "audit": partial(audit, net),
        "grid search, 2 × 2 fits and a refit": lambda X, y, masks: search.fit(WithMasks(X, masks), y),
    }
    for name, feature in features.items():
        times = {n: min(seconds(feature, X[:n], y[:n], masks[:n]) for _ in range(2)) for n in SIZES}
        yield {"work": name} | {f"{n} rows": value for n, value in times.items()}
    with tempfile.TemporaryDirectory() as folder:
        for arguments in (["--help"], ["list"], ["run", "quickstart", "--out", folder]):
            yield {"work": " ".join(["xilskorch", *arguments[:2]]), "once": seconds(command, *arguments)}
