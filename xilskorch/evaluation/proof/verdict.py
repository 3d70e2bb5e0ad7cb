"""From the measures of two models to one word, and a sentence that gives the reason and the cost."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, cast

import numpy as np

from .estimates import AnyMeasure, Estimate, Measure, OverOutputs, estimate

FEWEST_ROWS = 30
_LEAST_SKILL = 0.1  # as a share of the way from chance to no errors
_KEPT_SKILL = 0.75
_STEERED = 0.1  # a model at chance that the marks steer this much is a cheat on shifted rows, not a wreck
_WORTH_SAYING = 0.005
_WORST_FIRST = "damaged", "remains", "reduced", "unproven", "gone"

Measures = Mapping[str, Measure]


class Verdict(NamedTuple):
    word: Literal["gone", "reduced", "remains", "unproven", "damaged"]
    summary: str


class _Yardstick(NamedTuple):
    """How classes are judged, or numbers."""

    score: str
    title: str
    skill: str  # the score that is held against chance
    skill_title: str
    tolerated: float  # what may hang on the marked part
    tolerated_at_worst: float  # the upper end of its interval
    hanging: str
    fallen: str


_FOR_CLASSES = _Yardstick(
    *("accuracy", "accuracy", "balanced_accuracy", "balanced accuracy", 0.03, 0.07),
    hanging="{:.1%} of the answers hang on the marked part",
    fallen="it gets {:.1%} of the marked rows right",
)
_FOR_NUMBERS = _Yardstick(
    *("r2", "R²", "r2", "R²", 0.05, 0.1),
    hanging="{:.1%} of the predictions' spread hangs on the marked part",
    fallen="it gets an R² of {:.1%} on the marked rows",
)


def judge(
    before: Mapping[str, AnyMeasure] | None, after: Mapping[str, AnyMeasure], rng: np.random.Generator, doubt: str = ""
) -> Verdict:
    """Without a model `before`, nothing can be "reduced". `doubt` may say why there are few rows or marks."""
    yardstick = _FOR_NUMBERS if "r2" in after else _FOR_CLASSES
    skill = after[yardstick.skill]
    n_rows = estimate(skill, rng).rows
    if n_rows < FEWEST_ROWS:
        return Verdict("unproven", f"Unproven: it takes {FEWEST_ROWS} unseen rows, and there are {n_rows}.{doubt}")
    if isinstance(skill, OverOutputs):
        by_output = {name: (_part(before or {}, name), _part(after, name)) for name in skill.parts}
        word, reason = _of_worst_output(by_output, yardstick, rng, doubt)
    else:
        word, reason = _of_one_output(cast(Measures, before or {}), cast(Measures, after), yardstick, rng, doubt)
    return Verdict(word, f"{reason} {_cost(before, after, yardstick)}" if before else reason)


def _part(measures: Mapping[str, AnyMeasure], output: str) -> Measures:
    combined = {name: measure for name, measure in measures.items() if isinstance(measure, OverOutputs)}
    return {name: measure.parts[output] for name, measure in combined.items() if output in measure.parts}


def _of_worst_output(
    by_output: dict[str, tuple[Measures, Measures]], yardstick: _Yardstick, rng: np.random.Generator, doubt: str
) -> Verdict:
    """An output that neither model has learned, as a rare label may be, is no damage. Nor does it prove anything."""
    has_marks = any("reliance" in after for _, after in by_output.values())
    has_any_skill = not all(_is_at_chance(after, yardstick) for _, after in by_output.values())
    found: list[tuple[Verdict, float, str]] = []
    for name, (before, after) in by_output.items():
        is_judged = "reliance" in after or not has_marks
        if has_any_skill and _is_at_chance(after, yardstick) and (not before or _is_at_chance(before, yardstick)):
            verdict = Verdict("unproven", "Unproven: its answers are at chance.") if is_judged else None
        elif is_judged:
            verdict = _of_one_output(before, after, yardstick, rng, doubt)
        else:
            verdict = _damage(before, after, yardstick, rng)
        if verdict:
            found.append((verdict, after["directed_reliance"].value if "reliance" in after else 0, name))
    (word, reason), _, name = min(found, key=lambda one: (_WORST_FIRST.index(one[0].word), -one[1]))
    return Verdict(word, f"{reason} That is for the output {name}{', the worst' if len(found) > 1 else ''}.")


def _of_one_output(
    before: Measures, after: Measures, yardstick: _Yardstick, rng: np.random.Generator, doubt: str
) -> Verdict:
    return _damage(before, after, yardstick, rng) or _reliance(before, after, yardstick, rng, doubt)


def _chance(measures: Measures, yardstick: _Yardstick) -> float:
    return 0.0 if yardstick is _FOR_NUMBERS else 1 / len(np.unique(measures[yardstick.skill].strata))


def _is_at_chance(measures: Measures, yardstick: _Yardstick) -> bool:
    chance = _chance(measures, yardstick)
    is_steered = "directed_reliance" in measures and measures["directed_reliance"].value > _STEERED
    has_skill = chance < 1 and measures[yardstick.skill].value - chance >= _LEAST_SKILL * (1 - chance)
    return not (has_skill or is_steered)


def _damage(before: Measures, after: Measures, yardstick: _Yardstick, rng: np.random.Generator) -> Verdict | None:
    """The score may fall by what the shortcut gave, but not to chance, nor far below the old model's without it."""
    chance, now = _chance(after, yardstick), after[yardstick.skill].value
    if _is_at_chance(after, yardstick):
        return Verdict(
            "damaged", f"The model is damaged: its {yardstick.skill_title} is {now:.1%}, and chance {chance:.1%}."
        )
    without_help = before.get(f"counterfactual_{yardstick.score}")
    if without_help is None:
        return None
    fair, loss = without_help.value, estimate(after[f"factual_{yardstick.score}"], rng, minus=without_help)
    if loss.high < 0 and -loss.value > (1 - _KEPT_SKILL) * (fair - chance) > 0:
        return Verdict(
            "damaged",
            f"The model is damaged: {yardstick.fallen.format(fair + loss.value)}, where the old one got {fair:.1%} "
            "without the shortcut's help.",
        )
    return None


def _reliance(
    before: Measures, after: Measures, yardstick: _Yardstick, rng: np.random.Generator, doubt: str
) -> Verdict:
    if "reliance" not in after:
        return Verdict("unproven", f"Unproven: no unseen row has a mark.{doubt}")
    ways = _ways_to_rely(after, yardstick)
    stakes = [estimate(way, rng) for way in ways]
    now, n_rows = max(stake.value for stake in stakes), stakes[0].rows
    if n_rows < FEWEST_ROWS:
        return Verdict("unproven", f"Unproven: it takes {FEWEST_ROWS} unseen rows with marks, not {n_rows}.{doubt}")
    was = max(_ways_to_rely(before, yardstick), key=lambda way: way.value) if before else None
    earlier = "" if was is None else f", where {_as_share(was.value):.1%} did"
    shares = f"{yardstick.hanging.format(_as_share(now))}{earlier}."
    if now <= yardstick.tolerated:
        at_worst = max(map(_upper_end, ways, stakes, strict=True))
        if at_worst <= yardstick.tolerated_at_worst:
            return Verdict("gone", f"The shortcut is gone: {shares}")
        return Verdict("unproven", f"Unproven: {shares} With so few rows it may be {at_worst:.0%}.{doubt}")
    if was is not None and all(estimate(way, rng, minus=was).high < 0 for way in ways):
        return Verdict("reduced", f"The shortcut is reduced, but not gone: {shares}")
    return Verdict("remains", f"The shortcut remains: {shares}")


def _as_share(value: float) -> float:
    """Noise can take a gap below 0, and a refill can cost R² more than 1."""
    return min(max(value, 0), 1)


def _ways_to_rely(measures: Measures, yardstick: _Yardstick) -> list[Measure]:
    """Answers hang on the marked part if they follow what is put there, or need what was there to be right."""
    factual, counterfactual = (measures[f"{rows}_{yardstick.score}"] for rows in ("factual", "counterfactual"))
    return [measures["directed_reliance"], factual._replace(values=factual.values - counterfactual.values)]


def _upper_end(measure: Measure, found: Estimate) -> float:
    """A bootstrap sees no doubt in a class whose few rows all agree, so one more row of each is taken to differ."""
    counts = np.unique(measure.strata[~np.isnan(measure.values)], return_counts=True)[1]
    return found.value + float(np.hypot(found.high - found.value, np.linalg.norm(1 / counts) / len(counts)))


def _cost(before: Mapping[str, AnyMeasure], after: Mapping[str, AnyMeasure], yardstick: _Yardstick) -> str:
    """The score, and the falls in AUC, in the class or number that lost most and in the worst group."""
    prefix, of_one = ("r2_", "R² of") if yardstick is _FOR_NUMBERS else ("recall_", "recall on")
    singles, worst_group = [name for name in after if name.startswith(prefix)], f"worst_group_{yardstick.score}"
    values = {
        name: [measures[name].value for measures in (before, after)]
        for name in (yardstick.score, "auc", worst_group, *singles)
        if name in after
    }
    weakened = max(singles, key=lambda name: values[name][0] - values[name][1], default="")
    titles = {"auc": "AUC", weakened: f"{of_one} {weakened.removeprefix(prefix)}"}
    titles[worst_group] = f"the worst group's {yardstick.title}"
    falls = [
        f"{title} from {values[name][0]:.1%} to {values[name][1]:.1%}"
        for name, title in titles.items()
        if name in values and values[name][0] - values[name][1] >= _WORTH_SAYING
    ]
    score = "{} went from {:.1%} to {:.1%}.".format(yardstick.title.capitalize(), *values[yardstick.score])
    return f"{score} The cost: {', '.join(falls)}." if falls else score
