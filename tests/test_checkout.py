import shutil
from pathlib import Path

from tests.graphs import python

ROOT = Path(__file__).parents[1]


def test_a_clone_without_symlinks_imports_its_own_plugins(tmp_path):
    """Git writes a symlink's target into a text file where it may not make the link."""
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "immpnn", tmp_path / "immpnn", symlinks=True, ignore=skipped)
    names = [path.name for path in (ROOT / "immpnn").iterdir() if (ROOT / path.name).is_dir()]
    names = [name for name in names if (ROOT / name / "__init__.py").exists()]
    assert "backbones" in names
    for name in names:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=skipped)
        (tmp_path / "immpnn" / name).unlink()
        (tmp_path / "immpnn" / name).write_text(f"../{name}")
    code = f"""
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder)]
import immpnn
immpnn.IMMPNN(3, 4, 2, 2)
for name in {names}:
    print(sys.modules["immpnn." + name].__path__[0])
"""
    found = python(code, cwd=tmp_path).splitlines()
    assert [Path(line).resolve() for line in found] == [tmp_path / name for name in names]
