"""Every example in the README, the docs and the docstrings runs."""

import doctest
import pkgutil
import re
import runpy
import shlex
from importlib import import_module
from pathlib import Path

import pytest

import immpnn

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(immpnn.__path__, "immpnn.")]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_page(page, cli, monkeypatch):
    """Blocks share a namespace. One that opens with the line `# NAME.ext` is that file."""
    namespace = {"__name__": "__main__"}
    for language, code in blocks(page):
        if named := re.match(r"# ([\w-]+\.\w+)\n", code):
            Path(named[1]).write_text(code[named.end() :], "utf-8")
            if language == "python":
                monkeypatch.syspath_prepend(Path.cwd())
                import_module(Path(named[1]).stem)
        elif language == "python":
            exec(compile(code, str(page), "exec"), namespace)
            for name, test in list(namespace.items()):
                if name.startswith("test_"):
                    [mark] = namespace.pop(name).pytestmark
                    for case in mark.args[1]:
                        test(*case.values)
        for line in code.splitlines() if language == "sh" else []:
            if line.startswith("immpnn "):
                words = shlex.split(line, comments=True)[1:]
                brief = {"train": ["train.epochs=1"], "check": ["--examples", "2"]}.get(
                    words[0], []
                )
                done = cli(*words, *brief)
                assert done.exit_code == 0, done.output


def test_docstrings():
    results = [doctest.testmod(import_module(name)) for name in MODULES if "triton" not in name]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_page_of_options_is_that_of_the_code():
    written = runpy.run_path(str(ROOT / "docs" / "options.py"))["page"]()
    assert (ROOT / "docs" / "options.md").read_text("utf-8") == written
