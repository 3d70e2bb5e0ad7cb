"""The measures that need no explainer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .estimates import AnyMeasure, Measure, OverOutputs
from .evidence import Evidence


def measures_of(evidence: Evidence, groups: np.ndarray | None = None) -> Mapping[str, AnyMeasure]:
    """All of them, by their name in a table."""
    if evidence.task == "classification":
        return _of_classes(evidence, groups)
    of_one = _of_numbers if evidence.task == "regression" else _of_classes
    by_output = {name: of_one(own, groups) for name, own in evidence.by_output().items()}
    return by_output.popitem()[1] if len(by_output) == 1 else _over_outputs(by_output)


def _over_outputs(by_output: dict[str, dict[str, Measure]]) -> dict[str, AnyMeasure]:
    """Scores are means over the outputs. Reliance is that of the worst, which a mean would hide."""
    names = dict.fromkeys(name for own in by_output.values() for name in own if not name.startswith("recall_"))
    measures: dict[str, AnyMeasure] = {}
    for name in names:
        parts = {output: own[name] for output, own in by_output.items() if name in own}
        measures[name] = OverOutputs(parts, takes_largest=name.endswith("reliance"))
    for name in ("r2", "auc", "reliance"):
        measures |= {f"{name}_{output}": own[name] for output, own in by_output.items() if name in own}
    for output, own in by_output.items():
        measures |= {name: measure for name, measure in own.items() if name == f"recall_{output}"}
    return measures


def _of_numbers(evidence: Evidence, groups: np.ndarray | None) -> dict[str, Measure]:
    """Each R² is against the variance of all rows, so that those of parts can be compared."""
    errors, one_stratum = evidence.probabilities - evidence.targets, np.zeros(len(evidence.targets))
    variance = evidence.targets.var() or np.nan
    r2 = Measure(1 - np.square(errors) / variance, one_stratum)
    measures = {"r2": r2, "mean_absolute_error": Measure(np.abs(errors), one_stratum, unit=np.abs(errors).mean() or 1)}
    if groups is not None:
        measures |= {f"group_r2_{name}": r2.only(groups == name) for name in np.unique(groups)}
        measures["worst_group_r2"] = Measure(r2.values, groups, takes_worst=True)
    if evidence.is_tested.any():
        deviation = deviation_of(evidence.probabilities)
        measures |= {
            "factual_r2": r2.only(evidence.is_tested),
            "counterfactual_r2": Measure(1 - evidence.right_when_refilled / variance, one_stratum),
            "reliance": Measure(evidence.changed / deviation, one_stratum),
            "directed_reliance": Measure(evidence.directed / deviation, one_stratum),
        }
    return measures


def deviation_of(predictions: np.ndarray) -> np.ndarray:
    """What a change in a number is set against. The rounding of a constant prediction must not count as one."""
    return np.maximum(predictions.std(0), 1e-12 * np.abs(predictions).max(0) + 1e-300)


def _of_classes(evidence: Evidence, groups: np.ndarray | None) -> dict[str, Measure]:
    labels, one_stratum = evidence.labels, np.zeros(len(evidence.targets))
    right = (evidence.probabilities.argmax(1) == evidence.targets).astype(float)
    measures = {
        "accuracy": Measure(right, one_stratum),
        "balanced_accuracy": Measure(right, labels),
        "worst_class_accuracy": Measure(right, labels, takes_worst=True),
    }
    seen = np.unique(labels)
    if len(seen) > 1:
        measures["auc"] = Measure(_auc_by_row(evidence), labels)
    measures |= {f"recall_{label}": measures["accuracy"].only(labels == label) for label in seen}
    if groups is not None:
        measures |= {f"group_accuracy_{name}": measures["accuracy"].only(groups == name) for name in np.unique(groups)}
        measures["worst_group_accuracy"] = Measure(right, groups, takes_worst=True)
    if evidence.is_tested.any():
        measures |= {
            "factual_accuracy": measures["balanced_accuracy"].only(evidence.is_tested),
            "counterfactual_accuracy": Measure(evidence.right_when_refilled, labels),
            "reliance": Measure(evidence.changed, labels),
            "directed_reliance": Measure(evidence.directed, labels),
        }
    return measures


def check_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's group as text. Several columns make one group of each combination."""
    if groups is None:
        return None
    table = np.asarray(groups, object)
    if table.ndim not in (1, 2) or len(table) != n_rows:
        raise ValueError(f"groups must name a group for each of the {n_rows} rows, but has shape {table.shape}.")
    return np.array([", ".join(map(str, row)) for row in table.reshape(n_rows, -1)])


def _auc_by_row(evidence: Evidence) -> np.ndarray:
    """The mean one-against-the-rest AUC, plus each row's influence on it, which averages to zero."""
    outputs, counts = np.unique(evidence.targets, return_counts=True)
    aucs, influence = [], np.zeros(len(evidence.targets))
    for output in outputs:
        scores, is_own = evidence.probabilities[:, output], evidence.targets == output
        ranks, n_own, n_rest = rankdata(scores), is_own.sum(), (~is_own).sum()
        beats = (ranks[is_own] - rankdata(scores[is_own])) / n_rest
        is_beaten = 1 - (ranks[~is_own] - rankdata(scores[~is_own])) / n_own
        aucs.append(beats.mean())
        influence[is_own] += (beats - aucs[-1]) / n_own
        influence[~is_own] += (is_beaten - aucs[-1]) / n_rest
    return np.mean(aucs) + influence * counts[np.searchsorted(outputs, evidence.targets)]
