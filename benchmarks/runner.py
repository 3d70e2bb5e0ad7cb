"""The runner's own cost at 1,000 tiny jobs, and the gain of two jobs at a time."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

TINY = {
    "data": {"table": "t.csv"},
    "model": {"name": "mlp", "hidden": 2},
    "train": {"max_epochs": 1},
    "evaluate": {"wr": []},
}
SPECS = {
    "1,000 seeds": TINY | {"runs": {"plain": {}}, "seeds": [*range(1000)]},
    "1,000 runs": TINY | {"runs": {"plain": {"sweep": {"lr": np.linspace(0.001, 0.1, 1000).tolist()}}}},
}


def seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "xilskorch", "run", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    pd.DataFrame({"x": np.arange(40), "label": np.arange(40) % 2}).to_csv(folder / "t.csv", index=False)
    for number, (title, spec) in enumerate(SPECS.items()):
        (path := folder / "spec.yaml").write_text(json.dumps(spec))
        total = seconds(path, "--out", out := folder / str(number))
        own = total - sum(json.loads(record.read_bytes())["seconds"] for record in out.glob("jobs/*/record.json"))
        again = seconds(path, "--out", out)
        print(f"{title}: {own:.1f} ms a job outside the jobs, start-up included; {again:.1f} s to resume", flush=True)
    sweep = ["quickstart", "--set", "seeds=[0, 1]"]
    times = [seconds(*sweep, "--out", folder / f"jobs-{jobs}", "--jobs", jobs) for jobs in "12"]
    print(f"quickstart with two seeds: {times[0]:.0f} s, and {times[1]:.0f} s with --jobs 2")
