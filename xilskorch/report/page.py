"""One HTML page that needs no other file, and runs no script."""

import base64
import io
import json
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from .._utils.writing import write_whole
from ..experiments.outcome import is_whole, read_record
from ..experiments.results import INDEX, REPORTS, SCORES, SPEC, pictures
from ..experiments.spec import Job, Spec
from ..experiments.spec_file import read_spec
from ..plot import Page, compare_runs
from .figures import curves_of_runs, curves_of_search, draw_curve, heat_map
from .tables import DROPPED, as_html, as_latex, as_markdown, tables_of, verdict_lines, without_damaged

_MOST_PICTURES, _MOST_IN_HEAT_MAP = 24, 60
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 1150px; margin: 30px auto; padding: 0 20px; }
h2 { margin-top: 36px; } p, .published { color: #5d6879; } img { max-width: 100%; margin: 6px 12px 6px 0; }
.wide { overflow-x: auto; } .wide table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
.wide :is(td, th) { padding: 4px 10px; text-align: right; border-top: 1px solid #dde2ea; }
.wide td { white-space: nowrap; }
.wide th { border: 0; vertical-align: bottom; } .wide :is(td, th):first-child { text-align: left; }
.wide .published td { border: 0; padding-top: 0; font-size: 13px; }
</style>"""
_LEGEND = (
    "Scores are the mean ± standard deviation over seeds. Lower wr and reliance are better. A wr's floor is that of "
    "the same network with the masked features held at zero, where it cannot use them. A wr near it shows no shortcut. "
    "A damaged model's wr and reliance are left out."
)


def write_report(folder: Path) -> list[str]:
    """Write the page and the tables from the jobs that have finished, and return the files' names."""
    if not (folder / SCORES).is_file():
        raise ValueError(f"{folder} has no {SCORES}. Give the folder that xilskorch run wrote.")
    scores = without_damaged(pd.read_csv(folder / SCORES, converters={"run": _unquoted}))
    spec = Spec.check(read_spec(folder / SPEC, limited=False))
    jobs = _jobs_in(folder)
    keys = {Job(job["run"], job["seed"]): job["key"] for job in jobs if is_whole(folder / "jobs" / job["key"])}
    records = {job: read_record(folder / "jobs" / key) for job, key in keys.items()}
    tables, title = tables_of(scores, spec), escape(folder.resolve().name)
    missing = [
        f"{Job(job['run'], job['seed'])}: {job['failure']['message'] if 'failure' in job else 'not run, or damaged'}"
        for job in jobs
        if (job["run"], job["seed"]) not in keys
    ]
    wr = scores[scores.run.isin(scores.run.unique()[:_MOST_IN_HEAT_MAP])].dropna(axis=1, how="all")
    accuracies = [(job, keys[job], record["scores"]["test_accuracy"]) for job, record in records.items()]
    sections = {
        "Jobs without a result": _listed(missing),
        **{name: as_html(table) for name, table in tables.items()},
        "Verdicts and costs": _listed(verdict_lines(scores)),
        "Spread marks": _listed(f"{job}: {text}" for job, own in records.items() for text in own.get("spread", ())),
        "Notes": _listed([*spec.notes, *([DROPPED] if "dropped_accuracy" in scores else [])]),
        "wr by run and explainer, in per cent": _image(heat_map(wr), "wr")
        if wr.columns.str.startswith("wr_").any()
        else "",
        "λ": "".join(_image(draw_curve(curve), curve.title) for curve in _curves(scores, spec, records)),
        "Explanations": "".join(
            Page.of([(name, picture)]).html
            if isinstance(picture, Page)
            else _image(compare_runs([(name, picture)]), name)
            for name, picture in pictures(folder, accuracies, _MOST_PICTURES)
        ),
        "Versions": _listed({", ".join(map(" ".join, record["versions"].items())): 0 for record in records.values()}),
    }
    body = "".join(f"<h2>{escape(name)}</h2>{html}" for name, html in sections.items() if html)
    contents = (
        f"{_HEAD}<title>{title}</title><h1>{title}</h1><p>{_LEGEND}</p>{body}</html>",
        "\n".join(as_markdown(*entry) for entry in tables.items()),
        "\n".join(["% Needs \\usepackage{booktabs}", *(as_latex(*entry) for entry in tables.items())]),
    )
    for name, text in zip(REPORTS, contents, strict=True):
        write_whole(folder / name, text.encode())
    return [*REPORTS]


def _jobs_in(folder: Path) -> list[dict[str, Any]]:
    try:
        return json.loads((folder / INDEX).read_bytes())["jobs"] if (folder / INDEX).exists() else []
    except (ValueError, KeyError):
        raise ValueError(f"{folder / INDEX} is damaged. Run the spec again, which keeps its finished jobs.") from None


def _curves(scores: pd.DataFrame, spec: Spec, records: dict[Job, dict[str, Any]]) -> Iterator[Any]:
    yield from curves_of_runs(scores, spec)
    for name, run in spec.runs.items():
        by_seed = {job.seed: record for job, record in records.items() if job.run == name} if run.search else {}
        if run.search and by_seed:
            candidates = [
                candidate | {"seed": seed} for seed, record in by_seed.items() for candidate in record["search"]
            ]
            yield from curves_of_search(name, candidates, run.search.refit)


def _image(figure: Figure, description: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<img width="{figure.get_figwidth() * 96:.0f}" alt="{escape(description)}" src="{source}">'


def _listed(lines: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return items and f"<ul>{items}</ul>"


def _unquoted(name: str) -> str:
    """The CSV file guards a name that looks like a formula."""
    return name[1:] if name.startswith("'") and name[1:].lstrip().startswith((*"=+-@",)) else name
