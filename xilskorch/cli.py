"""The `xilskorch` command. Heavy imports wait until a command needs them."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from .experiments.sweep import Sweep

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


Out = Annotated[Path | None, typer.Option(help="The folder for the results.", show_default="results/SPEC")]


@app.command()
def run(
    spec: SpecName,
    out: Out = None,
    overrides: Overrides = None,
    jobs: Annotated[int, typer.Option(min=1, help="How many jobs to run at a time on this machine.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this Dask cluster instead.")
    ] = None,
) -> None:
    """Train, score and save every run of a spec. The same command goes on where it stopped."""
    from rich.console import Console

    with _refusing_bad_input():
        sweep = _sweep(spec, out, overrides)
        feedback = sweep.experiment.data.feedback
        if feedback:
            typer.echo(f"Using {len(feedback)} annotations from {feedback.path}", err=True)
        try:
            results = sweep.run(jobs, scheduler)
        except KeyboardInterrupt:
            _fail("Stopped. The finished jobs are kept, and the same command goes on from there.", status=130)

    from .report import for_terminal

    if results.scores:
        files = results.draw()
        console = Console()
        console.print(for_terminal(results.frame, console.width))
        typer.echo(f"Wrote {', '.join(files)} to {results.folder}")
    if results.earlier:
        typer.echo(f"The files that were there are now in {results.earlier}")
    if results.failures:
        _fail("\n".join(f"{job}: {failure.message}" for job, failure in results.failures.items()), status=1)


@app.command()
def check(spec: SpecName, out: Out = None, overrides: Overrides = None) -> None:
    """Validate a spec without training anything, and count its jobs."""
    with _refusing_bad_input():
        sweep = _sweep(spec, out, overrides)
    counts = f"{len(sweep.spec.runs)} runs, {len(sweep.keys)} jobs"
    typer.echo(f"The spec is valid: {counts}, of which {len(sweep.done)} are finished in {sweep.folder}")


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that run wrote.")]) -> None:
    """Write one HTML page of a folder's results, and its tables as Markdown and LaTeX."""
    from .report import write_report

    with _refusing_bad_input():
        typer.echo(f"Wrote {', '.join(write_report(folder))} to {folder}")


@app.command()
def schema() -> None:
    """Print the JSON Schema of specs, which gives editors completion."""
    from .experiments.schema import schema

    typer.echo(json.dumps(schema(), indent=1))


def _sweep(name: str, out: Path | None, overrides: list[str] | None) -> "Sweep":
    from .experiments.spec import Spec
    from .experiments.spec_file import find_spec

    path = find_spec(name)
    spec = Spec.read(path, overrides or ())

    from .experiments.sweep import Sweep

    return Sweep(spec, path, out or Path("results", path.stem))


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
    from ._utils.extras import require
    from .experiments.spec import Spec
    from .experiments.spec_file import find_spec

    with _refusing_bad_input():
        path = find_spec(spec)
        checked = Spec.read(path, overrides or ())
        require("annotate", "fastapi", "uvicorn")

        from .annotate import AnnotationSession, listen, serve

        listener = listen(port)
        session = AnnotationSession(checked, path, out or Path("results", path.stem, "revisions"))

    def announce(address: str) -> None:
        typer.echo(f"Feedback goes to {checked.feedback}\nModels go to {session.revisions.folder}")
        typer.echo(f"Open {address}\nCtrl-C ends the server.")
        if browser:
            typer.launch(address)

    serve(session, listener, announce)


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

    from ._utils.writing import as_csv
    from .experiments.predicting import Predictions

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

    from ._utils.names import summary
    from .datasets import DATASETS
    from .experiments.spec_file import bundled_specs
    from .explainers import EXPLAINERS
    from .methods import METHODS
    from .models import MODELS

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
