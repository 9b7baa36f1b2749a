"""`immpnn train`."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from immpnn.cli.terminal import Overrides, Traceback, explained, progress_bar

if TYPE_CHECKING:
    from immpnn.experiments.train import Run


def train(
    source: Annotated[
        str, typer.Argument(metavar="PRESET|FILE.yaml|DATASET", help="See `immpnn list`.")
    ],
    overrides: Overrides = None,
    traceback: Traceback = False,
) -> None:
    """Train a model, and write its config, metrics, checkpoints and result to a run folder."""
    from immpnn.experiments.sources import load_config

    with explained(traceback):
        config = load_config(source, overrides or [])
        from immpnn.experiments.train import Run

        run = Run(config)
        speaks = run.ranks.rank == 0
        if speaks:
            print(*filter(None, [run.splits.summary, _header(run), run.scales_reason]), sep="\n")
        result = _fit(run, speaks)
    if speaks:
        print(
            f"{result['metric']}: val {result['val']:.4f}, test {result['test']:.4f} "
            f"(epoch {result['best_epoch']} of {result['epochs']}, {result['seconds']:.1f} s). "
            f"The run is in {result['out']}"
        )


def _header(run: "Run") -> str:
    from immpnn.experiments.config import name_of

    model = run.config.model
    return (
        f"{run.config.data.name}: {name_of(model.backbone)}, {model.num_layers} layers of width "
        f"{model.hidden_channels}, scales={model.scales}, {run.parameters:,} parameters, "
        f"on {run.ranks.fabric.device.type}"
    )


def _fit(run: "Run", speaks: bool) -> dict[str, Any]:
    settings = run.config.train
    try:
        with progress_bar(settings.epochs, speaks) as advance:

            def report(epoch: int, loss: float, best: float | None) -> None:
                score = "" if best is None else f", best val {settings.metric} {best:.4f}"
                advance(epoch, f"loss {loss:.4f}{score}")

            return run.fit(report)
    except KeyboardInterrupt:
        if speaks and run.path is not None:
            words = shlex.join(["train", str(run.path / "config.yaml"), f"out={run.path}"])
            print(f"Interrupted. To resume: immpnn {words}", file=sys.stderr)
        raise typer.Exit(130) from None
