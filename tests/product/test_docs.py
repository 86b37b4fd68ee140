"""Runs each page's examples, in order, beside a finished demo."""

import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import somsweep

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LINKED = [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("experiments/*.md"))]
BLOCK = re.compile(r"^( *)```(sh|python|toml)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def step_of(command):
    """Most commands spend their time starting, so those that need no shell share the process."""
    program, *arguments = shlex.split(command, comments=True)
    if program == "somsweep" and not re.search("[<>|$*]", command):
        main = "__import__('pkgutil').resolve_name('somsweep.cli.main:main')"
        return f"assert not {main}({arguments!r}, standalone_mode=False)"
    return f"__import__('subprocess').run(['bash', '-ec', {command!r}], check=True)"


def script_of(page):
    steps = []
    for _, language, block in BLOCK.findall(page.read_text("utf-8")):
        block = textwrap.dedent(block)
        if named := re.match(r"# (\S+\.\w+)\n", block):
            steps.append(f"__import__('pathlib').Path({named[1]!r}).write_text({block!r}, 'utf-8')")
        elif language == "sh":
            steps += map(step_of, block.replace("\\\n", "").splitlines())
        elif language == "python":
            steps.append(block)
    return "\n".join(steps)


@pytest.fixture(scope="module")
def demo(tmp_path_factory, worker_id):
    """Made once for all of pytest's workers."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "demo"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "report.html").exists():
            somsweep.demo(folder)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name
)
def test_examples_run(page, demo, here):
    shutil.copytree(demo, "demo")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-c", script_of(page)]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", LINKED, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
