"""Scores as mean ± sd over seeds, for the terminal, Markdown, LaTeX and HTML."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from html import escape

import numpy as np
import pandas as pd
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ..experiments.spec import Spec
from ..plot.figures import FOR

_MOST_IN_TERMINAL, _MOST_SUMMARIES = 60, 8
_DROPPED = "The scores named dropped are the baseline: plain training with the marked columns dropped."
_NO_SHARE = re.compile("loss|error|brier|deviance|likelihood_ratio")  # scikit-learn's scores that are not in per cent
_PUBLISHED = " (published)"
_LATEX = {
    **{special: f"\\{special}" for special in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"},
    **{
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "λ": r"$\lambda$",
    },
}


def measures_of(scores: pd.DataFrame) -> list[str]:
    return [*scores.filter(regex="^(?!lam_|blank_|floor_|chosen$|run$|seed$|verdict$|summary$)")]


def without_damaged(scores: pd.DataFrame) -> pd.DataFrame:
    """A model that no longer does its task relies on nothing. Its wr and reliance must not pass for good ones."""
    if "verdict" not in scores:
        return scores
    scores = scores.copy()
    scores.loc[scores.verdict == "damaged", scores.filter(regex="^(wr_|floor_|reliance$)").columns] = np.nan
    return scores


def notes_on_dropped(scores: pd.DataFrame) -> list[str]:
    return [_DROPPED] if scores.columns.str.startswith("dropped_").any() else []


def verdict_lines(scores: pd.DataFrame) -> list[str]:
    if "summary" not in scores:
        return []
    judged = scores.dropna(subset="summary")
    return [f"{job.run} (seed {job.seed}): {job.summary}" for job in judged.itertuples()]


def summary(scores: pd.DataFrame, measures: list[str], published: Mapping[str, Mapping[str, float]]) -> pd.DataFrame:
    """One row of text for each run, and one below it for figures that were published."""
    rows, has_floor = {}, {name: name.replace("wr_", "floor_", 1) for name in measures if name.startswith("wr_")}
    has_floor = {name: floor for name, floor in has_floor.items() if floor in scores}
    for run, run_scores in scores.groupby("run", sort=False):
        cells = {name: _cell(run_scores[name], name) for name in measures}
        floors = {name: f" ({100 * run_scores[floor].mean():.1f})" for name, floor in has_floor.items() if cells[name]}
        rows[run] = [str(len(run_scores)), *(cells[name] + floors.get(name, "") for name in measures)]
        theirs = published.get(str(run), {})
        if theirs.keys() & measures:
            rows[f"{run}{_PUBLISHED}"] = [
                "",
                *(_cell(pd.Series([theirs.get(name, np.nan)]), name) for name in measures),
            ]
    titles = [_title(name, name in has_floor) for name in measures]
    table = pd.DataFrame.from_dict(rows, "index", columns=["seeds", *titles])
    if "verdict" in scores:
        table["verdict"] = scores.groupby("run").verdict.agg(_verdicts).reindex(table.index, fill_value="")
    return table


def _verdicts(of_seeds: pd.Series) -> str:
    counts = of_seeds.value_counts()
    return counts.index[0] if len(counts) == 1 else ", ".join(f"{count} {word}" for word, count in counts.items())


def tables_of(scores: pd.DataFrame, spec: Spec) -> dict[str, pd.DataFrame]:
    """The spec's tables that have results, or else one of everything."""
    published, measures = {name: run.published for name, run in spec.runs.items()}, measures_of(scores)
    tables = {}
    for title, table in spec.tables.items():
        parts = [scores[scores.run == run] for run in spec.matching(table.runs)]
        chosen = [name for pattern in table.measures for name in measures if fnmatchcase(name, pattern)]
        if any(map(len, parts)):
            tables[title] = summary(pd.concat(parts), [*dict.fromkeys(chosen)], published)
    listed = {run for table in spec.tables.values() for run in spec.matching(table.runs)}
    rest = scores[~scores.run.isin(listed)]
    if len(rest):
        tables["Other runs" if tables else "Scores"] = summary(rest, measures, published)
    return tables


def for_terminal(scores: pd.DataFrame, width: int) -> Group:
    """The first runs, as columns while they are few. The columns that do not fit go on in another table."""
    shown = without_damaged(scores[scores.run.isin(scores.run.unique()[:_MOST_IN_TERMINAL])])
    cells = summary(shown.filter(regex="^(?!floor_)"), measures_of(scores), {}).drop(columns="seeds")
    cells = cells.T if len(cells) <= 4 else cells
    parts: list[list[str]] = []
    room = 0
    for name in cells.columns:
        needed = _width(cells[name]) + 3
        if needed > room:
            parts.append([])
            room = width - cells.index.str.len().max() - 4
        parts[-1].append(name)
        room -= needed
    firsts = shown.drop_duplicates("run")[:_MOST_SUMMARIES]
    legend = notes_on_dropped(scores)
    return Group(*(_as_rich(cells[part]) for part in parts), *map(Text, [*legend, *verdict_lines(firsts)]))


def _width(column: pd.Series) -> int:
    """A title may break between its words, and a number never."""
    return max(map(len, [*str(column.name).split(), *column]))


def _as_rich(cells: pd.DataFrame) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(overflow="fold")
    for name in cells.columns:
        table.add_column(Text(name), justify="right", width=_width(cells[name]))
    for name, *row in cells.itertuples():
        table.add_row(*map(Text, [name, *row]))
    return table


def as_markdown(title: str, table: pd.DataFrame) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]|~$#!]", r"\\\g<0>", escape(" ".join(cell.split()), quote=False))

    head, *body = (f"| {' | '.join(map(text, row))} |" for row in _rows(table))
    return "\n".join([f"## {text(title)}", "", head, "|---" + "|--:" * table.shape[1] + "|", *body, ""])


def as_latex(title: str, table: pd.DataFrame) -> str:
    def text(cell: str) -> str:
        return " ".join(cell.split()).translate(str.maketrans(_LATEX))

    head, *body = (" & ".join(map(text, row)) + r" \\" for row in _rows(table))
    start = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{text(title)}}}",
        rf"\begin{{tabular}}{{l{'r' * table.shape[1]}}}",
    ]
    return "\n".join(
        [*start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    )


def _title(measure: str, has_floor: bool) -> str:
    unit = " %" if _is_share(measure) else ""
    return measure.replace("_", " ") + unit + (" (floor)" if has_floor else "")


def as_html(table: pd.DataFrame, shades: pd.DataFrame | None = None) -> str:
    """`shades`, from 0 to 1, tint the cells."""

    def line(name: str, cells: Iterable[str], tints: Iterable[float]) -> str:
        kind = ' class="published"' if name.endswith(_PUBLISHED) else ""
        styles = (f' style="background:{FOR}{round(160 * tint):02x}"' if tint else "" for tint in tints)
        rest = "".join(f"<td{style}>{escape(cell)}</td>" for cell, style in zip(cells, styles, strict=True))
        return f"<tr{kind}><td><div>{escape(name)}</div></td>{rest}</tr>"

    head = "".join(f"<th>{escape(title)}</th>" for title in ("run", *table.columns))
    tints = np.zeros(table.shape) if shades is None else shades.fillna(0).to_numpy()
    body = "".join(map(line, table.index, table.to_numpy(), tints, strict=True))
    return f'<div class="wide"><table class="scores"><tr>{head}</tr>{body}</table></div>'


def heat_map(scores: pd.DataFrame) -> str:
    """The mean wr of each run under each explainer."""
    means = scores.filter(regex="^wr_").groupby(scores.run, sort=False).mean().dropna(axis=1, how="all")
    if means.empty:
        return ""
    cells = means.map(lambda mean: _cell(pd.Series([mean]), "wr"))
    return as_html(
        cells.rename(columns=lambda name: name[3:].replace("_", " ")), means / max(means.max(axis=None), 0.01)
    )


def lambdas(scores: pd.DataFrame) -> str:
    """Each run's λ as it was given, calibrated or chosen, and what a search chose, seed by seed."""

    def by_seed(values: pd.Series) -> str:
        cells = ["–" if pd.isna(value) else value if isinstance(value, str) else f"{value:.3g}" for value in values]
        return "" if values.isna().all() else "; ".join(cells if len({*cells}) > 1 else cells[:1])

    found = scores.filter(regex="^(lam_|chosen$)").dropna(how="all")
    if found.empty:
        return ""
    cells = found.astype(object).groupby(scores.run, sort=False).agg(by_seed)
    return as_html(
        cells.rename(columns=lambda name: name.replace("lam_", "λ of ").replace("chosen", "the search chose"))
    )


def _rows(table: pd.DataFrame) -> list[Iterable[str]]:
    return [["run", *table.columns], *table.itertuples(name=None)]


def _is_share(measure: str) -> bool:
    return measure != "fit_seconds" and not _NO_SHARE.search(measure)


def _cell(values: pd.Series, measure: str) -> str:
    if values.isna().all():
        return ""
    values, digits = (100 * values, 1) if _is_share(measure) else (values, 1 if measure == "fit_seconds" else 3)
    form = ".3g" if digits == 3 and 0 < abs(values.mean()) < 0.01 else f".{digits}f"  # an error has y's units
    return f"{values.mean():{form}}" + (f" ± {values.std():{form}}" if values.count() > 1 else "")
