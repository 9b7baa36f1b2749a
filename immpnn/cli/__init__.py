"""The `immpnn` command. Each subcommand imports what it needs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import immpnn
from immpnn.cli import check, compare, erf, inspect, listing, predict, sweep, train

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(train.train)
app.command()(compare.compare)
app.command()(sweep.sweep)
app.command()(predict.predict)
app.command()(inspect.inspect)
app.command()(erf.erf)
app.command()(check.check)
app.command("list")(listing.list_names)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"immpnn {immpnn.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Interleaved Multiscale Message Passing for PyTorch Geometric."""
    sys.path.append(str(Path.cwd()))  # "module:attr" may name a file here; it shadows nothing
    # With an editable install, a sweep's workers would take a clone in this folder for the package.
    sys.path.append(str(Path(immpnn.__file__).parents[1]))
