import socket

import pytest
import torch
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from immpnn import ops
from immpnn.cli import app
from immpnn.experiments.registries import REGISTRIES
from tests.raw_files import write_heterophilous

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="run the tests on this device, such as cuda")


def pytest_configure(config):
    if config.getoption("device") != "cpu" and not torch.cuda.is_available():
        raise pytest.UsageError(f"--device {config.getoption('device')}: torch sees no GPU")


@pytest.fixture(scope="session")
def device(pytestconfig):
    return torch.empty(0, device=pytestconfig.getoption("device")).device


@pytest.fixture(params=["auto", "reference"])
def backend(request):
    with ops.backend(request.param):
        yield request.param


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """Each test has the same seed, and what it registers is forgotten after it."""
    torch.manual_seed(0)
    for registry in REGISTRIES:
        monkeypatch.setattr(registry, "_plugins", dict(registry._plugins))


@pytest.fixture
def workdir(tmp_path, tmp_path_factory, monkeypatch):
    """A working folder with Minesweeper's raw file in `data/`, its own cache, and no network."""

    def offline(*arguments, **options):
        raise OSError("no network in tests")

    monkeypatch.setattr(socket, "getaddrinfo", offline)
    monkeypatch.setenv("IMMPNN_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "unused")  # restores sys.path, which the CLI extends
    write_heterophilous(tmp_path / "data", "minesweeper")
    return tmp_path


@pytest.fixture
def cli(workdir):
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
