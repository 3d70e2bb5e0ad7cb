"""The report's λ curves."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from ..experiments.spec import Spec
from ..plot import Picture

_CURVED = "test_accuracy", "test_r2", "counterfactual_accuracy", "counterfactual_r2", "reliance"


class Curve(NamedTuple):
    """Scores by λ, with a row for each seed."""

    title: str
    term: str
    scores: pd.DataFrame


def curves_of_runs(scores: pd.DataFrame, spec: Spec) -> Iterator[Curve]:
    """Runs that differ in nothing but one term's λ."""
    alike = {run: json.dumps(_without_lams(spec.settings(run).model_dump()), default=str) for run in spec.runs}
    for _, runs in scores.groupby(scores.run.map(alike), sort=False):
        lams = runs.filter(regex="^lam_").dropna(axis=1, how="all").fillna(0)  # a term with λ = 0 is dropped
        given = [
            name for name in lams if lams[name].nunique() > 1 and (lams[name].groupby(runs.run).nunique() == 1).all()
        ]
        if len(given) == 1:
            shown = [name for name in runs if name in _CURVED or name.startswith("wr_")]
            yield Curve(runs.run.iloc[0].partition(" (")[0], given[0][4:], runs[shown].set_axis(lams[given[0]]))


def curves_of_search(run: str, candidates: list[dict[str, Any]], measure: str) -> Iterator[Curve]:
    """For each λ of a grid, the best cross-validated score that each of its values reached with each seed."""
    frame = pd.DataFrame(candidates)
    for key in frame.filter(regex="^xil__.*__lam$"):
        best = frame.assign(lam=pd.to_numeric(frame[key], errors="coerce")).groupby(["lam", "seed"]).score
        values = best.max().abs().droplevel("seed")
        if len(values):  # scorers are negated where lower is better
            yield Curve(f"{run}, cross-validated", key.split("__")[1], values.to_frame(measure))


def draw_curve(curve: Curve) -> Picture:
    figure = Picture(figsize=(6.4, 3), layout="constrained")
    axes, groups = figure.subplots(), (100 * curve.scores).groupby(level=0)
    for name, means in groups.mean().items():
        style = "--" if str(name).startswith("wr_") else "-"
        axes.errorbar(
            means.index, means, groups.std()[name], fmt=f"o{style}", markersize=4, label=str(name).replace("_", " ")
        )
    lams = curve.scores.index
    axes.set_xscale("log") if lams.min() > 0 else axes.set_xscale("symlog", linthresh=min(lams[lams > 0], default=1))
    axes.set_title(curve.title, fontsize=11, parse_math=False)
    axes.set_xlabel(f"λ of {curve.term}", parse_math=False)
    axes.set_ylabel("%")
    axes.spines[["top", "right"]].set_visible(False)
    for text in figure.legend(loc="outside right center", frameon=False, fontsize=9).get_texts():
        text.set_parse_math(False)
    return figure


def _without_lams(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_lams(entry, str(name)) for name, entry in value.items()}
    if isinstance(value, list):
        is_pair = key == "xil" and len(value) == 2 and isinstance(value[1], int | float)
        return [value[0], "λ"] if is_pair else [_without_lams(entry, key) for entry in value]
    return "λ" if key.rpartition("__")[2] == "lam" and isinstance(value, int | float) else value
