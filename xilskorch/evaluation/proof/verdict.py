"""From the measures of two models to one word, and a sentence that gives the reason and the cost."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from .measures import Estimate, Measure, estimate

FEWEST_ROWS = 30
_TOLERATED, _TOLERATED_AT_WORST = 0.03, 0.07  # what may hang on the marked part, and the upper end of its interval
_LEAST_SKILL = 0.1  # as a share of the way from chance to no errors
_KEPT_SKILL = 0.75
_STEERED = 0.1  # a model at chance that the marks steer this much is a cheat on shifted rows, not a wreck
_WORTH_SAYING = 0.005

Measures = Mapping[str, Measure]


class Verdict(NamedTuple):
    word: Literal["gone", "reduced", "remains", "unproven", "damaged"]
    summary: str


def judge(before: Measures | None, after: Measures, rng: np.random.Generator, doubt: str = "") -> Verdict:
    """Without a model `before`, nothing can be "reduced". `doubt` may say why there are few rows or marks."""
    accuracy = estimate(after["balanced_accuracy"], rng)
    if accuracy.rows < FEWEST_ROWS:
        return Verdict(
            "unproven", f"Unproven: it takes {FEWEST_ROWS} unseen rows, and there are {accuracy.rows}.{doubt}"
        )
    word, reason = _damage(before or {}, after, rng) or _reliance(before, after, rng, doubt)
    return Verdict(word, f"{reason} {_cost(before, after)}" if before else reason)


def _damage(before: Measures, after: Measures, rng: np.random.Generator) -> Verdict | None:
    """Accuracy may fall by what the shortcut gave, but not to chance, nor far below the old model's without it."""
    chance = 1 / len(np.unique(after["balanced_accuracy"].strata))
    now = after["balanced_accuracy"].value
    is_steered = "directed_reliance" in after and after["directed_reliance"].value > _STEERED
    if now - chance < _LEAST_SKILL * (1 - chance) and not is_steered:
        return Verdict("damaged", f"The model is damaged: its balanced accuracy is {now:.1%}, and chance {chance:.1%}.")
    if "counterfactual_accuracy" not in before:
        return None
    fair = before["counterfactual_accuracy"].value
    loss = estimate(after["factual_accuracy"], rng, minus=before["counterfactual_accuracy"])
    if loss.high < 0 and -loss.value > (1 - _KEPT_SKILL) * (fair - chance) > 0:
        return Verdict(
            "damaged",
            f"The model is damaged: it gets {fair + loss.value:.1%} of the marked rows right, where the old one got "
            f"{fair:.1%} without the shortcut's help.",
        )
    return None


def _reliance(before: Measures | None, after: Measures, rng: np.random.Generator, doubt: str) -> Verdict:
    if "reliance" not in after:
        return Verdict("unproven", f"Unproven: no unseen row has a mark.{doubt}")
    ways = _ways_to_rely(after)
    stakes = [estimate(way, rng) for way in ways]
    now, n_rows = max(stake.value for stake in stakes), stakes[0].rows
    if n_rows < FEWEST_ROWS:
        return Verdict("unproven", f"Unproven: it takes {FEWEST_ROWS} unseen rows with marks, not {n_rows}.{doubt}")
    was = max(_ways_to_rely(before), key=lambda way: way.value) if before else None
    earlier = "" if was is None else f", where {max(was.value, 0):.1%} did"
    shares = f"{max(now, 0):.1%} of the answers hang on the marked part{earlier}."
    if now <= _TOLERATED:
        at_worst = max(map(_upper_end, ways, stakes, strict=True))
        if at_worst <= _TOLERATED_AT_WORST:
            return Verdict("gone", f"The shortcut is gone: {shares}")
        return Verdict("unproven", f"Unproven: {shares} With so few rows it may be {at_worst:.0%}.{doubt}")
    if was is not None and all(estimate(way, rng, minus=was).high < 0 for way in ways):
        return Verdict("reduced", f"The shortcut is reduced, but not gone: {shares}")
    return Verdict("remains", f"The shortcut remains: {shares}")


def _ways_to_rely(measures: Measures) -> list[Measure]:
    """Answers hang on the marked part if they follow what is put there, or need what was there to be right."""
    factual, counterfactual = measures["factual_accuracy"], measures["counterfactual_accuracy"]
    return [measures["directed_reliance"], factual._replace(values=factual.values - counterfactual.values)]


def _upper_end(measure: Measure, found: Estimate) -> float:
    """A bootstrap sees no doubt in a class whose few rows all agree, so one more row of each is taken to differ."""
    counts = np.unique(measure.strata[~np.isnan(measure.values)], return_counts=True)[1]
    return found.value + float(np.hypot(found.high - found.value, np.linalg.norm(1 / counts) / len(counts)))


def _cost(before: Measures, after: Measures) -> str:
    """Accuracy, and the falls in AUC, in the class that lost most and in the worst group."""
    recalls = [name for name in after if name.startswith("recall_")]
    values = {
        name: [measures[name].value for measures in (before, after)]
        for name in ("accuracy", "auc", "worst_group_accuracy", *recalls)
        if name in after
    }
    weakened = max(recalls, key=lambda name: values[name][0] - values[name][1])
    titles = {"auc": "AUC", weakened: f"recall on {weakened.removeprefix('recall_')}"}
    titles["worst_group_accuracy"] = "the worst group's accuracy"
    falls = [
        f"{title} from {values[name][0]:.1%} to {values[name][1]:.1%}"
        for name, title in titles.items()
        if name in values and values[name][0] - values[name][1] >= _WORTH_SAYING
    ]
    accuracy = "Accuracy went from {:.1%} to {:.1%}.".format(*values["accuracy"])
    return f"{accuracy} The cost: {', '.join(falls)}." if falls else accuracy
