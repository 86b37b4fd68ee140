"""The same edits, tried on somsweep, joblib.Memory and Snakemake.

    uv run python experiments/benchmarks/stale_results.py [--snakemake PROGRAM]

Each tool computes ``work.f(x)`` in a new process, something is edited, and it runs again. Snakemake
gets a `script:` rule, with ``x`` as an input if it names a file or folder, and else as a parameter.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple


class Edit(NamedTuple):
    body: str  # Of f(x), which returns 1 before the edit and 2 after it.
    before: dict[str, str] = {}  # noqa: RUF012
    after: dict[str, str] = {}  # noqa: RUF012
    values: tuple[str, str] = ("0", "0")  # x, as Python, before and after.
    matters: bool = True


def work(body: str) -> str:
    head = "import importlib, sys\nfrom pathlib import Path\n\ndef f(x):\n"
    return f"{head}    open('calls', 'a').write('.')\n    {body}\n"


def library(version: int) -> dict[str, str]:
    return {
        "lib/solver/__init__.py": f"X = {version}",
        "lib/solver.dist-info/METADATA": f"Name: solver\nVersion: {version}",
        "lib/solver.dist-info/RECORD": "solver/__init__.py,,",
    }


def number_in(path: str, text: str = "{}") -> tuple[dict[str, str], dict[str, str]]:
    return {path: text.format(1)}, {path: text.format(2)}


EDITS = {
    "the function": Edit("return 1", after={"work.py": work("return 2")}),
    "a helper module": Edit("import helper; return helper.X", *number_in("helper.py", "X = {}")),
    "a submodule": Edit("import pkg.sub; return pkg.sub.X", *number_in("pkg/sub.py", "X = {}")),
    "a module loaded by name": Edit(
        "return importlib.import_module('helper').X", *number_in("helper.py", "X = {}")
    ),
    "a module on an extended path": Edit(
        "sys.path.append('far'); import helper; return helper.X",
        *number_in("far/helper.py", "X = {}"),
    ),
    "a file that the code opens": Edit("return int(open('n.txt').read())", *number_in("n.txt")),
    "a file that a setting names": Edit(
        "return int(open(x).read())", *number_in("n.txt"), ("'n.txt'",) * 2
    ),
    "a file in a folder that a setting names": Edit(
        "return int(Path(x, 'n.txt').read_text())", *number_in("d/n.txt"), ("Path('d')",) * 2
    ),
    "a file that compiled code reads": Edit(
        "import scipy.io; return int(scipy.io.mmread('n' + '.mtx')[0, 0])",
        *number_in("n.mtx", "%%MatrixMarket matrix array integer general\n1 1\n{}\n"),
    ),
    "a file that a child shell sources": Edit(
        "import os; return int(os.popen('. ./n.conf; echo $N').read())",
        *number_in("n.conf", "N={}"),
    ),
    "a library's version": Edit("import solver; return solver.X", library(1), library(2)),
    "1 to 1.0": Edit("return 1 + isinstance(x, float)", values=("1", "1.0")),
    "a list to a tuple": Edit("return 1 + isinstance(x, tuple)", values=("[1]", "(1,)")),
    "a comment": Edit("return 1", after={"work.py": work("return 1  # One.")}, matters=False),
    "a new function": Edit(
        "return 1", after={"work.py": work("return 1") + "def g(): pass\n"}, matters=False
    ),
    "an input saved again, unchanged": Edit(
        "return int(open(x).read())", *[{"n.txt": "1"}] * 2, ("'n.txt'",) * 2, matters=False
    ),
}

SOMSWEEP = """
import somsweep
from pathlib import Path
spec = dict(axes=dict(algorithm="work:f"), settings=dict(x={x}))
cube = somsweep.run(spec, "out", edited="recompute")
Path("result").write_text(str(int(cube.value.item())))
"""
JOBLIB = """
import joblib, work
from pathlib import Path
Path("result").write_text(str(joblib.Memory("cache", verbose=0).cache(work.f)({x})))
"""
SNAKEFILE = """
from pathlib import Path
x = {x}
rule:
    input: [x] if isinstance(x, str | Path) else []
    params: x=str(x) if isinstance(x, Path) else x
    output: "result"
    script: "script.py"
"""
SCRIPT_END = "\nPath('result').write_text(str(f(snakemake.params.x)))\n"


def run(tool: str, value: str, snakemake: str) -> None:
    if tool == "Snakemake":
        script = Path("work.py").read_text() + SCRIPT_END
        if not Path("script.py").exists() or Path("script.py").read_text() != script:
            Path("script.py").write_text(script)
        Path("Snakefile").write_text(SNAKEFILE.format(x=value))
        command = [snakemake, "--cores", "1"]
    else:
        command = [
            sys.executable,
            "-c",
            (SOMSWEEP if tool == "somsweep" else JOBLIB).format(x=value),
        ]
    paths = os.pathsep.join(str(Path(folder).absolute()) for folder in (".", "lib"))
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run(command, env=environment, check=True, capture_output=True)


def verdict(tool: str, edit: Edit, snakemake: str) -> str:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        stages = ({"work.py": work(edit.body)} | edit.before, edit.after)
        for files, value in zip(stages, edit.values, strict=True):
            for name, text in files.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_text(text)
            run(tool, value, snakemake)
            time.sleep(0.1)
        if edit.matters:
            return "noticed" if Path("result").read_text() == "2" else "**stale**"
        return "kept" if Path("calls").read_text() == "." else "computed again"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snakemake", default=shutil.which("snakemake"))
    program = parser.parse_args().snakemake
    tools = ["somsweep", "joblib.Memory", *["Snakemake"] * bool(program)]
    print(f"| change | {' | '.join(tools)} |\n{'|---' * (1 + len(tools))}|")
    for title, change in EDITS.items():
        print(f"| {title} | {' | '.join(verdict(tool, change, program) for tool in tools)} |")
