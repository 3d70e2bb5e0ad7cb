"""The paper's tables and claims, from a folder that `xilskorch run paper` or `paper_short` wrote."""

import argparse
from pathlib import Path

import pandas as pd

from xilskorch.experiments.spec import Spec
from xilskorch.experiments.spec_file import find_spec

TITLES = {
    "train_accuracy": "Training accuracy",
    "test_accuracy": "Test accuracy",
    "reliance": "Reliance",
    "wr_input_gradient": "wr input gradient",
    "wr_grad_cam": "wr Grad-CAM",
    "wr_integrated_gradients": "wr integrated gradients",
    "wr_lime": "wr LIME",
}
WR = [name for name in TITLES if name.startswith("wr_")]
OWN = {"rrr": "wr_input_gradient", "rrr_g": "wr_grad_cam", "hint": "wr_grad_cam"}  # no wr uses rbr's or cdep's


def claims(scores):
    """One figure for each claim, from one data set's means by run."""
    accuracy, wr = scores.test_accuracy.dropna(), scores[WR].dropna()
    revised = accuracy.drop(["vanilla", "no_decoy"])
    sets = {run: run.split("+") for run in wr.index if "+" in run and {*run.split("+")} <= {*wr.index}}
    without_ce = {run: terms for run, terms in sets.items() if "ce" not in terms}
    means = wr.mean(axis=1)
    lower = [means[run] < means[terms].min() for run, terms in without_ce.items()]
    change = pd.DataFrame([wr.loc[run] - wr.loc[terms[0]] for run, terms in sets.items() if "ce" in terms], dtype=float)
    change = change.to_numpy()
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
            str(part.sum()) for part in (change < -1, abs(change) <= 1, change > 1)
        ),
    }


def share(flags):
    return f"{flags.sum()} of {len(flags)}"


def of_data(name, scores):
    return scores.filter(regex=f"^{name}/", axis=0).rename(lambda run: run.partition("/")[2])


def text(values, pattern):
    return values.map(lambda value: "" if pd.isna(value) else pattern.format(value))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
runs = Spec.read(find_spec("paper")).runs
published = 100 * pd.DataFrame({name: run.published for name, run in runs.items()}).T.reindex(columns=[*TITLES])
scores = (100 * pd.read_csv(parser.parse_args().folder / "results.csv", index_col="run")[[*TITLES]]).groupby("run")
verdicts = {}
for data in ("mnist", "fashion"):
    theirs, ours, spread = (
        of_data(data, part.reindex(published.index)) for part in (published, scores.mean(), scores.std())
    )
    table = text(ours, "{:.1f}") + text(spread, " ± {:.1f}") + text(theirs, " ({:.1f})")
    print(table.rename(index="`{}`".format, columns=TITLES).to_markdown(disable_numparse=True), end="\n\n")
    verdicts |= {f"{data}, ours": claims(ours), f"{data}, the paper": claims(theirs)}
print(pd.DataFrame(verdicts).to_markdown())
