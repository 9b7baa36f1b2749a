"""`immpnn compare`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer

from immpnn.cli.sweep import Jobs, how_far, print_table, reporting
from immpnn.cli.terminal import Overrides, Traceback, explained


def compare(
    source: Annotated[
        str, typer.Argument(metavar="PRESET|FILE.yaml|DATASET", help="See `immpnn list`.")
    ],
    overrides: Overrides = None,
    repeats: Annotated[int, typer.Option(help="Runs of each model, paired by seed and split.")] = 5,
    jobs: Jobs = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")] = False,
    traceback: Traceback = False,
) -> None:
    """Tell whether multiscale helps on this data, against plain networks of equal size and time."""
    with explained(traceback), _stdout_to_stderr():
        from immpnn.experiments.compare import Comparison

        print("Checking the models and their time per step.", flush=True)
        runs = Comparison(source, overrides or [], repeats, jobs)
        print(f"'deep' has {runs.timing.depth} layers. {how_far(runs)}", flush=True)
        try:
            with reporting(runs) as report:
                outcome = runs.run(report)
        except KeyboardInterrupt:
            print(f"Interrupted. The same command resumes, in {runs.out}")
            raise typer.Exit(130) from None
    if not as_json:
        print_table(outcome.entries)
    elif outcome.judgement.verdict is not None:
        print(json.dumps(outcome.as_json()))
    notes = [f"Note: {note}" for note in outcome.notes()]
    lines = outcome.sentence(), *notes, f"The runs, tables and plot are in {runs.out}"
    print(*lines, sep="\n", file=sys.stderr if as_json else sys.stdout)
    if runs.errors:
        first = runs.errors[min(runs.errors)]
        print(f"Error: {len(runs.errors)} runs failed. See results.csv. {first}", file=sys.stderr)
        raise typer.Exit(1)


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keep stdout for the answer: datasets and plug-ins may print, here or in a worker."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
