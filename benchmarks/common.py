"""What the benchmark scripts share."""

import argparse
from collections.abc import Iterable
from typing import Any

import pandas as pd


def arguments(description: str | None, parts: Iterable[str] = ()) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    if names := list(parts):
        parser.add_argument("parts", nargs="*", default=names, help=f"any of: {' '.join(names)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--validation", action="store_true", help="score held-out training rows, to choose settings")
    parser.add_argument("--device", default="cpu", help="for price.py and the scripts of the planted suite")
    parsed = parser.parse_args()
    parsed.judged_on = "fair_valid" if parsed.validation else "test"
    return parsed


def report(records: list[dict[str, Any]], *keys: str) -> None:
    """Print scores in per cent, as the mean over seeds, with the standard deviation of the first."""
    groups = pd.DataFrame(records).drop(columns="seed").groupby(list(keys), sort=False)
    table = groups.mean() * 100
    table.insert(1, "sd", groups.std().iloc[:, 0] * 100)
    print(table.reset_index().to_markdown(index=False, floatfmt=".1f"), end="\n\n", flush=True)
