"""What the commands share: common arguments, error messages and the progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Traceback = Annotated[bool, typer.Option("--traceback", help="Show where an error came from.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as model.scales=0.")
]


@contextmanager
def explained(traceback: bool) -> Iterator[None]:
    """Show the errors that bad input raises as a message, not as a traceback."""
    try:
        yield
    except (ValueError, TypeError, OSError, FloatingPointError) as error:
        if traceback:
            raise
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None


@contextmanager
def progress_bar(total: int, show: bool = True) -> Iterator[Callable[[int, str], None]]:
    """A bar on stderr, and the function that moves it: `advance(done, status)`."""
    status = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), status
    console = Console(stderr=True)
    with Progress(*columns, console=console, refresh_per_second=2, disable=not show) as progress:
        bar = progress.add_task("", total=total)
        yield lambda done, text: progress.update(bar, completed=done, description=text)
        progress.update(bar, total=progress.tasks[0].completed)  # a run may stop early
