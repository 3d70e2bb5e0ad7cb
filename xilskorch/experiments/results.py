"""What a run of a spec leaves behind: a folder of files and a table in the terminal."""

import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from rich import box
from rich.table import Table
from rich.text import Text

from ..classifier import XILClassifier
from ..plot import Page, Panel, compare_runs
from ..writing import as_csv, set_aside, write_whole
from .runner import Outcome
from .spec import Spec

FILES = ("results.csv", "spec.yaml", "explanations.png", "explanations.html")


class Results:
    """A folder that is brought up to date after each job, so that an interruption loses only that job."""

    def __init__(self, folder: Path, spec: Spec) -> None:
        self.folder, self.spec = folder, spec
        self.outcomes: list[Outcome] = []
        folder.mkdir(parents=True, exist_ok=True)
        spec.refuse_weights_in(folder / "models")
        models = [f"models/{path.name}" for path in folder.glob("models/*-[0-9]*.safetensors")]
        self.earlier = set_aside(folder, [*FILES, *models])
        with (folder / "spec.yaml").open("w", encoding="utf-8") as file:
            yaml.safe_dump(_resolved(spec), file, sort_keys=False, default_flow_style=None, allow_unicode=True)

    @property
    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame([outcome.scores for outcome in self.outcomes])
        return frame[[*frame.columns.drop("fit_seconds"), "fit_seconds"]]

    def add(self, outcome: Outcome, net: XILClassifier) -> None:
        (models := self.folder / "models").mkdir(exist_ok=True)
        name = re.sub(r"[^\w+=.-]|^\.", lambda odd: f"%{ord(odd[0]):02X}", outcome.scores["run"])
        try:
            net.save(models / f"{name}-{outcome.scores['seed']}.safetensors")
        except TypeError as error:
            warnings.warn(f"The model of {outcome.scores['run']} is not saved. {error}", stacklevel=2)
        self.outcomes.append(outcome)
        write_whole(self.folder / "results.csv", as_csv(self.frame).encode())

    def draw(self) -> list[str]:
        """The pictures of each run's first seed. It returns the names of all files."""
        firsts: dict[str, Outcome] = {}
        for outcome in self.outcomes:
            firsts.setdefault(outcome.scores["run"], outcome)
        titled = [(f"{run}: {o.scores['test_accuracy']:.1%} on the test set", o.picture) for run, o in firsts.items()]
        if panels := [(title, picture) for title, picture in titled if isinstance(picture, Panel)]:
            compare_runs(panels).savefig(self.folder / "explanations.png", dpi=110)
        if pages := [(title, picture) for title, picture in titled if isinstance(picture, Page)]:
            Page.of(pages).save(self.folder / "explanations.html")
        return [name for name in (*FILES, "models") if (self.folder / name).exists()]

    def table(self) -> Table:
        """Scores in per cent, as the mean over seeds. Runs are the columns while they are few."""
        frame = self.frame
        scores = frame.drop(columns="seed").filter(regex="^(?!lam_|blank_|chosen$)").groupby("run", sort=False)
        cells = scores.agg(lambda values: _cell(values, percent=values.name != "fit_seconds"))
        cells.columns = [name.replace("_", " ") + " %" * (name != "fit_seconds") for name in cells.columns]
        cells = cells.T if len(cells) <= 4 else cells
        table = Table(box=box.SIMPLE_HEAD)
        table.add_column(no_wrap=True)
        for name in cells.columns:
            table.add_column(Text(name), justify="right", overflow="fold")
        for name, row in cells.iterrows():
            table.add_row(*map(Text, [name, *row]))
        return table


def _cell(values: pd.Series, percent: bool) -> str:
    values = values * (100 if percent else 1)
    if values.isna().all():
        return ""
    return f"{values.mean():.1f}" + (f" ± {values.std():.1f}" if len(values) > 1 else "")


def _resolved(spec: Spec) -> dict[str, Any]:
    """The spec with its overrides and defaults written out. It runs as it is."""
    contents = spec.model_dump()
    contents["runs"] = {
        name: {key: value for key, value in (run | {"xil": spec.settings(name).xil}).items() if value not in (None, {})}
        for name, run in contents["runs"].items()
    }
    return contents
