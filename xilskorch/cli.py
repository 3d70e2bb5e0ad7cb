"""The `xilskorch` command. Heavy imports wait until a command needs them."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from .experiments.results import Results
    from .experiments.runner import Experiment

app = typer.Typer(
    help="Train classifiers to be right for the right reasons.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def run(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A YAML file, or the name of a bundled spec.")],
    out: Annotated[Path | None, typer.Option(help="The folder for the results.", show_default="results/SPEC")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting: train.max_epochs=2.")
    ] = None,
) -> None:
    """Train and score every run of a spec."""
    from rich.console import Console

    from .experiments.files import SpecError, find_spec, read_spec
    from .experiments.spec import Spec

    try:
        path = find_spec(spec)
        checked = Spec.check(read_spec(path, overrides or ()))

        from .experiments.results import Results
        from .experiments.runner import Experiment

        experiment = Experiment(checked, path.parent)
        experiment.check()
        results = Results(out or Path("results", path.stem), checked)
    except SpecError as error:
        _fail(str(error), status=2)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}. Check SPEC and --out.", status=2)
    failures = _run_jobs(experiment, results)
    if results.outcomes:
        files = results.draw()
        Console().print(results.table())
        typer.echo(f"Wrote {', '.join(files)} to {results.folder}")
    if results.earlier:
        typer.echo(f"The files that were there are now in {results.earlier}")
    if failures:
        _fail("\n".join(failures), status=1)


def _run_jobs(experiment: "Experiment", results: "Results") -> list[str]:
    """Run everything under a progress bar, and return the messages of the jobs that failed."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    failures = []
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=len(experiment.jobs))
        for done, (name, seed) in enumerate(experiment.jobs, start=1):
            job = f"{name}, seed {seed}"

            def report(stage: str, share: float, job: str = job) -> None:
                bar.update(task, advance=share, description=f"{job}: {stage}")

            try:
                results.add(outcome := experiment.run(name, seed, report))
                bar.console.print(f"{job}: {outcome.scores['test_accuracy']:.1%}", markup=False, highlight=False)
            except (FloatingPointError, ValueError) as error:
                failures.append(f"{job}: {error}")
            bar.update(task, completed=done)
    return failures


@app.command("list")
def list_() -> None:
    """Show the methods, explainers, data sets, models and bundled specs."""
    from rich.console import Console
    from rich.table import Table

    from .datasets import DATASETS
    from .experiments.files import bundled_specs
    from .explainers import EXPLAINERS
    from .methods import METHODS
    from .models import MODELS
    from .names import summary

    tables: dict[str, Mapping[str, object]] = {
        "Methods": METHODS,
        "Explainers": EXPLAINERS,
        "Data sets": DATASETS,
        "Models": MODELS,
    }
    sections = {title: {name: summary(thing) for name, thing in table.items()} for title, table in tables.items()}
    sections["Bundled specs"] = {
        name: path.read_text("utf-8").partition("\n")[0].lstrip("# ") for name, path in bundled_specs().items()
    }
    listing = Table.grid(padding=(0, 2))
    listing.add_column(no_wrap=True)
    for title, entries in sections.items():
        listing.add_row(title, style="bold")
        for name, description in entries.items():
            listing.add_row(f"  [cyan]{name}[/]", description)
        listing.add_row()
    Console().print(listing)


def _fail(message: str, status: int) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(status)
