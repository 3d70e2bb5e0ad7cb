"""The time and peak memory of `xilskorch check` as the data grows: python benchmarks/growth.py texts|classes ROWS"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

WORDS = np.array(["the", "a", "film", "plot", "story", "good", "bad", "long", "dull", "end", "was", "and", "not"])


def texts(n_rows, rng):
    """Twelve words each, but for three of 600. Half of them have the marked word."""
    y = np.arange(n_rows) % 2
    rows = [
        " ".join(words) + " spielberg" * label for words, label in zip(rng.choice(WORDS, (n_rows, 12)), y, strict=True)
    ]
    rows[:6:2] = (" ".join(rng.choice(WORDS, 600)) for _ in range(3))
    spec = "{data: {texts: t.csv, irrelevant: spielberg}, model: {pretrained: google/bert_uncased_L-2_H-128_A-2}}"
    return {"text": rows, "label": y}, spec


def classes(n_rows, rng):
    columns = {"x": rng.normal(size=n_rows).round(6), "site": rng.choice([*"abc"], n_rows)}
    return columns | {"label": rng.integers(1000, size=n_rows)}, "{data: {table: t.csv, irrelevant: site}, model: mlp}"


if __name__ == "__main__":
    columns, spec = {"texts": texts, "classes": classes}[sys.argv[1]](int(sys.argv[2]), np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(columns).to_csv(Path(folder, "t.csv"), index=False)
        Path(folder, "spec.yaml").write_text(spec)
        del columns
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "xilskorch", "check", "spec.yaml"], cwd=folder, check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"{time.perf_counter() - start:.0f} s, {peak:.2f} GB")
