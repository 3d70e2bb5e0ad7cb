"""How much a spec's default table model overfits, against the same model after a fixed number of steps."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn import datasets
from sklearn.metrics import log_loss
from typer.testing import CliRunner

from xilskorch import XILClassifier, load_data
from xilskorch.cli import app


def tables(seed):
    rng = np.random.default_rng(seed)
    for name in ("breast_cancer", "wine", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    X, y = datasets.load_diabetes(return_X_y=True)
    yield "diabetes", X, y > 140
    X = rng.normal(size=(800, 25))
    yield "one weak column", X, X[:, 0] + rng.normal(size=800) > 0
    yield "noise", X, rng.integers(2, size=800)
    X = rng.normal(size=(1600, 8))
    yield "xor", X, X[:, 0] * X[:, 1] + 0.2 * rng.normal(size=1600) > 0
    codes = rng.integers(60, size=1600)
    yield (
        "categories",
        pd.DataFrame(X).assign(code=[f"c{code}" for code in codes]),
        X[:, 0] + codes % 2 + rng.normal(size=1600) > 0.5,
    )
    yield (
        "large",
        *datasets.make_classification(9000, 30, n_informative=10, n_classes=4, flip_y=0.15, random_state=seed),
    )


def scores(X, y, seed, folder):
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(folder / "t.csv", index=False)
    fixed = {"max_epochs": int(np.clip(400 * 32 // (len(y) // 2), 10, 100))}
    runs = {"default": {}, "400 steps": {"train": fixed}}
    spec = {"data": {"table": "t.csv", "test": 0.5}, "model": "mlp", "runs": runs, "seeds": [seed]}
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec))
    CliRunner().invoke(app, ["run", str(folder / "spec.yaml"), "--out", str(folder)], catch_exceptions=False)
    test = load_data(folder / "spec.yaml")[1]
    for job in pd.read_csv(folder / "results.csv").itertuples():
        net = XILClassifier.load(folder / "models" / f"{job.run.replace(' ', '%20')}-{seed}.safetensors")
        gap, loss = job.train_accuracy - job.test_accuracy, log_loss(test.y, net.predict_proba(test.X))
        yield {"run": job.run, "accuracy": 100 * job.test_accuracy, "training less test": 100 * gap, "log loss": loss}


if __name__ == "__main__":
    rows = []
    for seed in range(3):
        for name, X, y in tables(seed):
            with tempfile.TemporaryDirectory() as folder:
                rows += [row | {"table": name} for row in scores(X, y, seed, Path(folder))]
    frame = pd.DataFrame(rows)
    print(
        frame.groupby(["table", "run"]).mean().round(2), frame.groupby("run").mean(numeric_only=True).round(3), sep="\n"
    )
