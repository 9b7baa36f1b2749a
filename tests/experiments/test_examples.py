import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_poisson_example_trains_both_models_and_draws_them(tmp_path, capsys):
    """How far each gets depends on the clock, so only the report is checked."""
    main = runpy.run_path(str(EXAMPLES / "poisson.py"))["main"]
    errors = main(["--seconds", "0.1", "--meshes", "2", "--out", str(tmp_path / "out.png")])
    printed = capsys.readouterr().out
    assert list(errors) == ["with scales", "plain"]
    assert all(
        f"{name}: relative L2 error {error:.3f}" in printed for name, error in errors.items()
    )
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
