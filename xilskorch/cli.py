"""The `xilskorch` command. Heavy imports wait until a command needs them."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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


SpecName = Annotated[str, typer.Argument(metavar="SPEC", help="A YAML file, or the name of a bundled spec.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting: train.max_epochs=2.")
]


@app.callback()
def _show_warnings_as_notes(context: typer.Context) -> None:
    context.with_resource(warnings.catch_warnings())
    warnings.showwarning = lambda message, *args, **kwargs: typer.echo(f"Note: {message}", err=True)


@app.command()
def run(
    spec: SpecName,
    out: Annotated[Path | None, typer.Option(help="The folder for the results.", show_default="results/SPEC")] = None,
    overrides: Overrides = None,
) -> None:
    """Train, score and save every run of a spec."""
    from rich.console import Console

    from .experiments.files import find_spec
    from .experiments.spec import Spec

    with _refusing_bad_input():
        path = find_spec(spec)
        checked = Spec.read(path, overrides or ())

        from .experiments.results import Results
        from .experiments.runner import Experiment

        experiment = Experiment(checked, path.parent)
        experiment.check()
        results = Results(out or Path("results", path.stem), checked)
    if feedback := experiment.data.feedback:
        typer.echo(f"Using {len(feedback)} annotations from {feedback.path}", err=True)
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
                outcome, net = experiment.run(name, seed, report)
                results.add(outcome, net)
                bar.console.print(f"{job}: {outcome.scores['test_accuracy']:.1%}", markup=False, highlight=False)
            except (FloatingPointError, ValueError) as error:
                failures.append(f"{job}: {error}")
            bar.update(task, completed=done)
    return failures


@app.command()
def annotate(
    spec: SpecName,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the models.", show_default="results/SPEC/revisions")
    ] = None,
    overrides: Overrides = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="A port on 127.0.0.1.", show_default="any free one")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Mark what must not matter on a local page, and revise the model there."""
    from .experiments.files import find_spec
    from .experiments.spec import Spec
    from .extras import require_server

    with _refusing_bad_input():
        path = find_spec(spec)
        checked = Spec.read(path, overrides or ())
        require_server()

        from .annotate import Workshop, listen, serve

        listener = listen(port)
        workshop = Workshop(checked, path, out or Path("results", path.stem, "revisions"))

    def announce(address: str) -> None:
        typer.echo(f"Feedback goes to {checked.feedback}\nModels go to {workshop.revisions.folder}")
        typer.echo(f"Open {address}\nCtrl-C ends the server.")
        if browser:
            typer.launch(address)

    serve(workshop, listener, announce)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model that run, annotate or save wrote.")],
    files: Annotated[list[str], typer.Argument(metavar="FILES", help="Images, folders, globs, tables or .txt files.")],
    out: Annotated[
        Path | None, typer.Option(help="A folder for predictions.csv, which is otherwise printed.", show_default=False)
    ] = None,
    explain: Annotated[
        list[str] | None, typer.Option(metavar="EXPLAINER", help="Also write these explanations into --out.")
    ] = None,
    module: Annotated[
        str | None, typer.Option(metavar="mine.Net", help="The model's own class, from the working directory.")
    ] = None,
) -> None:
    """Predict with a saved model, through its saved preprocessing."""
    if explain and not out:
        _fail("--explain writes files. Give their folder as --out.", status=2)

    from .experiments.predicting import Predictions
    from .writing import as_csv

    with _refusing_bad_input():
        predictions = Predictions(model, files, module, explain or [])
        if out is None:
            return typer.echo(as_csv(predictions.frame), nl=False)
        written, earlier = predictions.write(out)
    typer.echo(f"Wrote {', '.join(written)} to {out}")
    return typer.echo(f"The files that were there are now in {earlier}") if earlier else None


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


@contextmanager
def _refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except (ValueError, ImportError) as error:
        _fail(str(error), status=2)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}. Check the paths." if error.filename else str(error), status=2)


def _fail(message: str, status: int) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(status)
