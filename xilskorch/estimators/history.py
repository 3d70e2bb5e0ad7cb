"""The terms' columns in skorch's history."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..training.processes import Processes


def record_terms(history: Any, values: dict[str, float], training: bool) -> None:
    for name, value in values.items():
        # An optimizer such as LBFGS calls again, but train_loss is that of the first call.
        history[-1]["batches"][-1].setdefault(name if training else f"valid_{name}", value)


def summarise_epoch(history: Any, names: Iterable[str], processes: Processes) -> None:
    """Give each term its column: the mean over the steps that had feedback.

    The steps are those of all processes, so that a callback that watches a loss stops all of them at once.
    """
    if processes.count > 1:
        history.record("batches", [step for steps in processes.gather(history[-1]["batches"]) for step in steps])
    for name in names:
        history.record(name, _mean_over_steps(history[-1]["batches"], name, "train_batch_size") or 0.0)
        in_validation = _mean_over_steps(history[-1]["batches"], f"valid_{name}", "valid_batch_size")
        if in_validation is not None:
            history.record(f"valid_{name}", in_validation)


def _mean_over_steps(steps: list[dict[str, Any]], column: str, size: str) -> float | None:
    steps = [step for step in steps if column in step]
    if not steps:
        return None
    return float(np.average([step[column] for step in steps], weights=[step[size] for step in steps]))
