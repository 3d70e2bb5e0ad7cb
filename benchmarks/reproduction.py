"""The paper's tables and claims, from folders that `xilskorch run paper` or `paper_short` wrote."""

import argparse
from pathlib import Path

import pandas as pd

from xilskorch.experiments.files import find_spec
from xilskorch.experiments.spec import Spec

WR = ["wr_input_gradient", "wr_grad_cam", "wr_integrated_gradients", "wr_lime"]
OWN = {"rrr": "wr_input_gradient", "rrr_g": "wr_grad_cam", "hint": "wr_grad_cam"}  # no wr uses rbr's or cdep's


def claims(scores):
    """One figure for each claim, from one data set's means by run."""
    accuracy, wr = scores.test_accuracy.dropna(), scores[WR].dropna()
    revised = accuracy.drop(["vanilla", "no_decoy"])
    sets = {run: run.split("+") for run in wr.index if "+" in run and {*run.split("+")} <= {*wr.index}}
    without_ce = {run: terms for run, terms in sets.items() if "ce" not in terms}
    means = wr.mean(axis=1)
    lower = [means[run] < means[terms].min() for run, terms in without_ce.items()]
    change = pd.concat([wr.loc[run] - wr.loc[terms[0]] for run, terms in sets.items() if "ce" in terms])
    left = wr / wr.loc["vanilla"]
    return {
        "Within two points of the accuracy without a decoy": share(revised >= accuracy["no_decoy"] - 2),
        "Close half of the gap to it": share(revised >= accuracy[["vanilla", "no_decoy"]].mean()),
        **{
            f"wr left by `{method}`: its own, the others": f"{left.loc[method, own]:.0%}, "
            f"{left.loc[method].drop(own).mean():.0%}"
            for method, own in OWN.items()
        },
        "Combinations with a lower mean wr than each of their terms": share(pd.Series(lower)),
        "wr with `ce` added: lower, within a point, higher": ", ".join(
            str(part.sum()) for part in (change < -1, change.abs() <= 1, change > 1)
        ),
    }


def share(flags):
    return f"{flags.sum()} of {len(flags)}"


def of_data(name, scores):
    return scores.filter(regex=f"^{name}/", axis=0).rename(lambda run: run.partition("/")[2])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", nargs="+", type=Path)
runs = Spec.read(find_spec("paper")).runs
sources = {"paper": 100 * pd.DataFrame({name: run.published for name, run in runs.items()}).T}
for folder in parser.parse_args().folders:
    sources[folder.name] = 100 * pd.read_csv(folder / "results.csv").groupby("run").mean(numeric_only=True)
verdicts = {}
for data in ("mnist", "fashion"):
    order = of_data(data, sources["paper"]).index
    parts = {name: of_data(data, scores).reindex(order) for name, scores in sources.items()}
    cells = [part.reindex(columns=["test_accuracy", *WR]).map("{:.1f}".format) for part in parts.values()]
    table = cells[0]
    for own in cells[1:]:
        table = table + " / " + own
    table = table.replace("nan", "–", regex=True).rename(lambda run: f"`{run}`")
    print(f"{data}: {' / '.join(parts)}", table.to_markdown(), sep="\n\n", end="\n\n")
    verdicts |= {f"{data}, {name}": claims(part) for name, part in parts.items()}
print(pd.DataFrame(verdicts).to_markdown())
