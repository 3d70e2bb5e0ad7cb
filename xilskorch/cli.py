"""The `xilskorch` command. Heavy imports wait until a command needs them."""

import errno
import io
import json
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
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
def _set_up_output(context: typer.Context) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a redirected one a code page, which lacks most signs
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
    context.with_resource(warnings.catch_warnings())
    show_once = cache(lambda message: typer.echo(f"Note: {message}", err=True))
    warnings.showwarning = lambda message, *args, **kwargs: show_once(str(message))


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
        if len(sweep.done) < len(sweep.keys):
            _describe(sweep, in_full=False)
        try:
            results = sweep.run(jobs, scheduler)
        except KeyboardInterrupt:
            _fail("Stopped. The finished jobs are kept, and the same command goes on from there.", status=130)

    from .report import for_terminal

    if results.scores:
        with _refusing_bad_input():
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
    """Validate a spec without training anything, show how its data and marks are read, and count its jobs."""
    with _refusing_bad_input():
        sweep = _sweep(spec, out, overrides)
        _describe(sweep, in_full=True)
    counts = f"{len(sweep.spec.runs)} runs, {len(sweep.keys)} jobs"
    typer.echo(f"The spec is valid: {counts}, of which {len(sweep.done)} are finished in {sweep.folder}")


def _describe(sweep: Sweep, in_full: bool) -> None:
    """For `check` this is the result. Before a run it is a note, without the marks."""
    from .experiments.describing import choices_in, draw_marks, marks_in

    for number, (run, train, test) in enumerate(sweep.distinct_data()):
        lines = [*choices_in(sweep.spec.settings(run), train, test), *(marks_in(train) if in_full else ())]
        picture = sweep.folder / ("marks.png" if number == 0 else f"marks-{number + 1}.png")
        if in_full and draw_marks(train, picture):
            lines.append(f"{picture} shows a few.")
        if lines:
            typer.echo("\n".join([f"The run {run} has other data:", *lines] if number else lines), err=not in_full)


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


def _sweep(name: str, out: Path | None, overrides: list[str] | None) -> Sweep:
    from .experiments.spec import Spec
    from .experiments.spec_file import find_spec

    path = find_spec(name)
    spec = Spec.read(path, overrides or ())

    from .experiments.sweep import Sweep

    return Sweep(spec, path, out or Path("results", path.stem))


@app.command()
def scan(
    spec: SpecName,
    out: Out = None,
    overrides: Overrides = None,
    accept: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Mark this suspect in all rows, in the feedback file.")
    ] = None,
) -> None:
    """Find what gives the label away, and whether the model follows it. It needs no masks."""
    from rich.console import Console

    from .experiments.spec import Spec
    from .experiments.spec_file import find_spec

    with _refusing_bad_input():
        path = find_spec(spec)
        checked = Spec.read(path, overrides or ())

        from .workspace.scan_command import ScanCommand

        command = ScanCommand(checked, path, out or Path("results", path.stem))
        for note in command.notes:
            typer.echo(f"Note: {note}", err=True)
        accepted = command.accept(accept) if accept else []
        page = command.write_page()
    Console().print(command.for_terminal())
    if command.suspects:
        typer.echo(f"{page} shows examples." + ("" if accept else " To mark suspect N in all rows, add --accept N."))
    for suspect in accepted:
        typer.echo(f"Marked in {checked.feedback}: {suspect.name}")
    if accepted:
        typer.echo("xilskorch run now trains with and without these marks, and compares the two.")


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
    """Judge the suspects and mark what must not matter on a local page, and revise the model there."""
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
        typer.echo(f"Feedback goes to {checked.feedback}\nModels go to {session.workspace.revisions.folder}")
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
    options: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="How the tables are written: encoding=cp1252."),
    ] = None,
) -> None:
    """Predict with a saved model, through its saved preprocessing."""
    if explain and not out:
        _fail("--explain writes files. Give their folder as --out.", status=2)

    from ._utils.writing import as_csv
    from .experiments.predicting import Predictions

    with _refusing_bad_input():
        predictions = Predictions(model, files, module, explain or [], options or [])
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
        remedy = (
            "Make room, and try again."
            if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
            else "Check the paths."
        )
        _fail(f"{error.filename}: {error.strerror}. {remedy}" if error.filename else str(error), status=2)


def _fail(message: str, status: int) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(status)
