"""`immpnn predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from immpnn.cli.terminal import Traceback, explained


def predict(
    run: Annotated[Path, typer.Argument(help="The folder of a finished run.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[data.KEY=VALUE]...", help="New files, such as data.edges=E."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            help="The CSV file, the folder for meshes, or - to print. Default: in RUN.",
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace what is there.")] = False,
    allow_imports: Annotated[
        bool, typer.Option("--allow-imports", help="Import the modules that the run names.")
    ] = False,
    traceback: Traceback = False,
) -> None:
    """Write a run's predictions, for the data that it was trained on or for new files."""
    from immpnn.experiments.predict import predict as predictions_of

    with explained(traceback):
        found = predictions_of(run, overrides or [], allow_imports)
        print(found.summary, file=sys.stderr)
        if out == Path("-"):
            sys.stdout.buffer.write(found.csv())
        else:
            path = found.write(out or run.expanduser() / found.name, overwrite)
            print(f"Wrote {len(found.table):,} rows to {path}")
