"""Public names are documented in full, their examples run, and the reference is current."""

import ast
import doctest
import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
reference = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/reference/generate.py")))
PUBLIC = [
    (module, name)
    for module in reference.MODULES
    for name in importlib.import_module(module).__all__
]


def examples():
    """Each docstring with an example. The source is parsed, so that collecting imports nothing."""
    for path in sorted([*ROOT.glob("core/**/*.py"), *ROOT.glob("sweep/**/*.py")]):
        if ">>>" in (source := path.read_text("utf-8")):
            for node in ast.walk(ast.parse(source)):
                documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
                if documented and ">>>" in (text := ast.get_docstring(node) or ""):
                    name = f"{path.stem}.{getattr(node, 'name', 'module')}"
                    yield pytest.param(text, path, node.body[0].lineno - 1, id=name)


@pytest.mark.parametrize(("text", "path", "line"), list(examples()))
def test_example_runs_alone_in_an_empty_folder(text, path, line, here):
    namespace, report = {"__name__": "__main__"}, []
    test = doctest.DocTestParser().get_doctest(text, namespace, path.stem, str(path), line)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.FAIL_FAST
    doctest.DocTestRunner(verbose=False, optionflags=flags).run(test, out=report.append)
    if report:
        pytest.fail("".join(report), pytrace=False)


@pytest.mark.parametrize(("module", "name"), PUBLIC)
def test_entry_is_complete(module, name):
    (entry,) = reference.entries(module, {name})
    assert list(entry.gaps()) == []


def test_an_incomplete_entry_is_noticed():
    def area(width, height, unit) -> float:
        """Multiply.

        Parameters
        ----------
        width, depth : float
            In metres.
        unit
        """

    assert list(reference.Entry("area", area).gaps()) == [
        "area does not describe height, unit",
        "area lists as parameters what it does not take: ['depth']",
        "area has no Returns section",
        "area has no Examples section with code",
    ]


def test_names_that_the_manual_imports_are_in_the_reference():
    manual = "\n".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    lines = re.findall(r"^ *from som(?:core|sweep)[\w.]* import (.*)", manual, re.MULTILINE)
    assert {name for line in lines for name in line.split(", ")} <= reference.public_names()


def test_pages_are_current():
    stale = [
        page.name for page, text in reference.pages().items() if page.read_text("utf-8") != text
    ]
    assert not stale, "run: python docs/reference/generate.py"


def test_importing_either_package_loads_no_compiler():
    code = "import sys, somcore, somsweep; somcore.read_fasta; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
