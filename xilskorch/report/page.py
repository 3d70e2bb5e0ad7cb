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
from ..experiments.outcome import headline, is_whole, read_record
from ..experiments.results import INDEX, REPORTS, SCORES, SPEC, pictures
from ..experiments.spec import Job, Spec
from ..experiments.spec_file import read_spec
from ..plot import Page, compare_runs
from ..plot.pages import HEAD
from .figures import curves_of_runs, curves_of_search, draw_curve
from .tables import (
    as_html,
    as_latex,
    as_markdown,
    heat_map,
    lambdas,
    notes_on_dropped,
    tables_of,
    verdict_lines,
    without_damaged,
)

_MOST_PICTURES = 24
_DOTS_PER_INCH = 102  # on the screen, where the smallest text of a figure then has 11 pixels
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
    headlines = [(job, keys[job], headline(record["scores"])) for job, record in records.items()]
    sections = {
        "Jobs without a result": _listed(missing),
        **{name: as_html(table) for name, table in tables.items()},
        "Verdicts and costs": _listed(verdict_lines(scores)),
        "Spread marks": _listed(f"{job}: {text}" for job, own in records.items() for text in own.get("spread", ())),
        "Notes": _listed([*spec.notes, *notes_on_dropped(scores)]),
        "wr by run and explainer, in per cent": heat_map(scores),
        "λ": lambdas(scores) + "".join(_image(draw_curve(own), own.title) for own in _curves(scores, spec, records)),
        "Explanations": "".join(
            f'<div class="wide">{Page.of([(name, picture)]).html}</div>'
            if isinstance(picture, Page)
            else _image(compare_runs([(name, picture)]), name)
            for name, picture in pictures(folder, headlines, _MOST_PICTURES)
        ),
        "Versions": _listed({", ".join(map(" ".join, record["versions"].items())): 0 for record in records.values()}),
    }
    body = "".join(f"<h2>{escape(name)}</h2>{html}" for name, html in sections.items() if html)
    contents = (
        f"{HEAD}<title>{title}</title><h1>{title}</h1><p>{_LEGEND}</p>{body}</html>",
        "\n".join(as_markdown(*entry) for entry in tables.items()),
        "\n".join(["% Needs \\usepackage{booktabs}", *(as_latex(*entry) for entry in tables.items())]),
    )
    for name, text in zip(REPORTS, contents, strict=True):
        write_whole(folder / name, text.encode())
    return [*REPORTS]


def _jobs_in(folder: Path) -> list[dict[str, Any]]:
    try:
        return json.loads((folder / INDEX).read_bytes())["jobs"] if (folder / INDEX).exists() else []
    except ValueError, KeyError:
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
    image = f'<img width="{figure.get_figwidth() * _DOTS_PER_INCH:.0f}" alt="{escape(description)}" src="{source}">'
    return f'<div class="wide figure">{image}</div>'


def _listed(lines: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return items and f"<ul>{items}</ul>"


def _unquoted(name: str) -> str:
    """The CSV file guards a name that looks like a formula."""
    return name[1:] if name.startswith("'") and name[1:].lstrip().startswith((*"=+-@",)) else name
