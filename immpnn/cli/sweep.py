"""`immpnn sweep`, and the display of runs that `immpnn compare` shares with it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from immpnn.cli.terminal import Traceback, explained, progress_bar

if TYPE_CHECKING:
    from immpnn.experiments.sweep.runs import Report, Runs
    from immpnn.experiments.sweep.tables import Entries

Jobs = Annotated[
    int | None, typer.Option(help="Runs at a time. By default one per GPU, or per core up to 4.")
]


def sweep(
    file: Annotated[
        Path, typer.Argument(metavar="FILE.yaml", help="With base, set, grid and out.")
    ],
    jobs: Jobs = None,
    check: Annotated[bool, typer.Option("--check", help="Check every run, and stop.")] = False,
    traceback: Traceback = False,
) -> None:
    """Train a grid of runs, or what is left of it, and write the tables that compare them."""
    from immpnn.experiments.sweep import Sweep, tables

    with explained(traceback):
        runs = Sweep(file)
        print(how_far(runs), flush=True)
        if check:
            return
        with reporting(runs) as report:
            rows = runs.run(jobs, report)
    print_table(partial(tables.entries, rows))
    print(f"The runs, tables and plot are in {runs.plan.out}")
    if runs.errors:
        print(f"Error: {len(runs.errors)} runs failed. See results.csv.", file=sys.stderr)
        raise typer.Exit(1)


def how_far(runs: "Runs") -> str:
    return f"{len(runs.cells)} runs, of which {sum(map(bool, runs.results()))} are finished."


@contextmanager
def reporting(runs: "Runs") -> Iterator["Report"]:
    """A progress bar on stderr, and the function that moves it and gives each run a line."""
    from immpnn.experiments.sweep.plan import Cell, describe

    done = sum(map(bool, runs.results()))
    with progress_bar(len(runs.cells)) as advance:

        def report(cell: Cell, result: dict[str, Any] | None, error: str | None) -> None:
            nonlocal done
            advance(done := done + 1, "")
            outcome = f"val {result['val']:.4f}" if result else f"failed. {error}"
            print(f"{describe(cell)}: {outcome}", file=sys.stderr)

        advance(done, "")
        yield report


def print_table(entries: "Entries") -> None:
    head, *body = entries(escape, "[bold]{}[/bold]")
    table = Table(*head, box=None)
    for line in body:
        table.add_row(*line)
    Console(highlight=False, emoji=False, width=1000).print(table)
