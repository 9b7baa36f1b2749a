"""`immpnn check`."""

from typing import Annotated, Literal

import typer

from immpnn.cli.terminal import Traceback, explained


def check(
    kind: Annotated[
        Literal["coarsener", "backbone", "mixer", "pooling"],
        typer.Argument(metavar="coarsener|backbone|mixer|pooling"),
    ],
    name: Annotated[str, typer.Argument(help="A registered name, or module:attr.")],
    options: Annotated[
        list[str] | None, typer.Argument(metavar="[OPTION=VALUE]...", help="The plug-in's options.")
    ] = None,
    matching: Annotated[
        bool, typer.Option("--matching", help="For a coarsener: add the laws of pairs.")
    ] = False,
    like_mean: Annotated[
        bool, typer.Option("--like-mean", help="For a pooling: add the laws of the mean.")
    ] = False,
    device: Annotated[str, typer.Option(help="Where to run, such as cuda.")] = "cpu",
    examples: Annotated[int, typer.Option(help="Random graphs per law.")] = 30,
    traceback: Traceback = False,
) -> None:
    """Test a plug-in against the laws that the engine relies on."""
    from immpnn import testing
    from immpnn.experiments.sources import parse_overrides

    with explained(traceback):
        spec = {**parse_overrides(options or []), "name": name}
        flags = ("--matching", matching, "coarsener"), ("--like-mean", like_mean, "pooling")
        for flag, given, meant_for in flags:
            if given and kind != meant_for:
                raise ValueError(f"Expected a {meant_for} with {flag}, got a {kind}. Leave it out.")
        if kind == "coarsener":
            checks = testing.coarsener_checks(spec, matching, device, examples=examples)
        elif kind == "backbone":
            checks = testing.backbone_checks(spec, device, examples=examples)
        elif kind == "mixer":
            checks = testing.mixer_checks(spec, device, examples=examples)
        else:
            checks = testing.pooling_checks(spec, device, like_mean=like_mean, examples=examples)
        try:
            testing.run_all(checks, lambda law, verdict: print(f"{law:20}{verdict}", flush=True))
        except testing.BrokenLaw as error:
            if traceback:
                raise
            print(f"\n{error}")
            raise typer.Exit(1) from None
