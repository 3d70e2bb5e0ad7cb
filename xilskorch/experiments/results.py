"""What a run of a spec leaves behind: a folder of files and a table in the terminal."""

import itertools
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from rich import box
from rich.table import Table
from rich.text import Text

from ..feedback import is_text
from ..plot import Page, compare_runs
from .runner import Outcome
from .spec import Spec

FILES = ("results.csv", "spec.yaml", "explanations.png", "explanations.html")


class Results:
    """A folder that is brought up to date after each job, so that an interruption loses only that job."""

    def __init__(self, folder: Path, spec: Spec) -> None:
        self.folder, self.spec = folder, spec
        self.outcomes: list[Outcome] = []
        folder.mkdir(parents=True, exist_ok=True)
        self.earlier = self._set_aside()
        with (folder / "spec.yaml").open("w", encoding="utf-8") as file:
            yaml.safe_dump(_resolved(spec), file, sort_keys=False, default_flow_style=None, allow_unicode=True)

    def _set_aside(self) -> Path | None:
        """Move the files of an earlier run into a folder of their own."""
        existing = [self.folder / name for name in FILES if (self.folder / name).exists()]
        if not existing:
            return None
        target = next(path for n in itertools.count(1) if not (path := self.folder / f"earlier-{n}").exists())
        target.mkdir()
        for path in existing:
            path.rename(target / path.name)
        return target

    @property
    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame([outcome.scores for outcome in self.outcomes])
        return frame[[*frame.columns.drop("fit_seconds"), "fit_seconds"]]

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        partial = self.folder / "results.csv.part"
        self.frame.map(_as_text).to_csv(partial, index=False)
        partial.replace(self.folder / "results.csv")

    def draw(self) -> list[str]:
        """The pictures of each run's first seed. It returns the names of all files."""
        firsts: dict[str, Outcome] = {}
        for outcome in self.outcomes:
            firsts.setdefault(outcome.scores["run"], outcome)
        titled = [(f"{run}: {o.scores['test_accuracy']:.1%} on the test set", o) for run, o in firsts.items()]
        if panels := [(title, o.shown, o.predictions, o.maps) for title, o in titled if not is_text(o.shown.X)]:
            compare_runs(panels).savefig(self.folder / "explanations.png", dpi=110)
        if pages := [(title, o.page) for title, o in titled if o.page]:
            Page.of(pages).save(self.folder / "explanations.html")
        return [name for name in FILES if (self.folder / name).exists()]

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


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def _resolved(spec: Spec) -> dict[str, Any]:
    """The spec with its overrides and defaults written out. It runs as it is."""
    contents = spec.model_dump()
    contents["runs"] = {
        name: {key: value for key, value in (run | {"xil": spec.settings(name).xil}).items() if value not in (None, {})}
        for name, run in contents["runs"].items()
    }
    return contents
