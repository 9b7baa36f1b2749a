"""Kernels of an install in which neither the package's folder nor the home folder is writable."""

import os
import runpy
import tempfile

import numba
import pytest

from immpnn.ops.cpu.caching import warn_uncached
from immpnn.ops.cpu.launch import compiled

pytestmark = pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs POSIX permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where the fallback goes. Files block the usual folders: permissions do not bind root."""
    (tmp_path / "kernel.py").write_text("def double(x):\n    return 2 * x\n")
    (tmp_path / "__pycache__").touch()
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp").chmod(0o1777)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    warn_uncached.cache_clear()
    return tmp_path / "tmp" / f"immpnn-kernels-{os.geteuid()}"


def is_cached(tmp_path):
    """Make the kernel anew, as another process would."""
    function = runpy.run_path(str(tmp_path / "kernel.py"))["double"]
    function.__module__ = __name__
    kernel = compiled(function)
    assert kernel(2) == 4
    return bool(kernel.stats.cache_hits)


def test_they_compile_once_into_a_private_folder(folder, tmp_path, caplog):
    assert [is_cached(tmp_path), is_cached(tmp_path)] == [False, True]
    assert folder.stat().st_mode & 0o777 == 0o700
    assert list(folder.rglob("*.nbc"))
    assert not numba.config.CACHE_DIR
    assert not caplog.text


@pytest.mark.parametrize("fault", ["open", "link", "file", "open parent", "another owner"])
def test_a_folder_that_others_could_fill_is_not_used(fault, folder, tmp_path, caplog):
    if fault == "link":
        (tmp_path / "elsewhere").mkdir(0o700)
        folder.symlink_to(tmp_path / "elsewhere")
    elif fault == "file":
        folder.touch(0o600)
    else:
        folder.mkdir(0o700)
    if fault.startswith("open"):
        (folder if fault == "open" else folder.parent).chmod(0o777)
    if fault == "another owner":
        if os.geteuid():
            pytest.skip("only root can give a folder away")
        os.chown(folder, 12345, -1)
    assert [is_cached(tmp_path), is_cached(tmp_path)] == [False, False]
    assert not list(tmp_path.rglob("*.nb?"))
    assert caplog.text.count("Set NUMBA_CACHE_DIR") == 1
