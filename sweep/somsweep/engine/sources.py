"""The user's source in the log: what the cells ran, to show an edit as a diff and to export it."""

import hashlib
import pprint
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import packages_distributions, version
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from somcore.errors import InputError
from somsweep.digests import reading
from somsweep.engine.folder import Folder
from somsweep.engine.history import History
from somsweep.engine.log import Record
from somsweep.engine.plan import Plan
from somsweep.engine.provenance import Surroundings, records_of, used_by
from somsweep.outputs import write_outputs

SPEC, SCRIPT = "spec", "live __main__"  # Names among a run's sources.
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".r", ".pl", ".jl", ".awk")
_LONGEST_SCRIPT = 1 << 20


class Source(NamedTuple):
    path: str  # Where it belongs in an exported folder. Empty for one function of a file.
    text: bytes

    @property
    def key(self) -> str:
        return hashlib.sha256(self.text).hexdigest()


def module_source(module: str, file: str, text: bytes) -> Source:
    packages = module.split(".")[: None if Path(file).stem == "__init__" else -1]
    return Source(str(PurePosixPath(*packages, Path(file).name)), text)


def script_source(name: str, surroundings: Surroundings) -> Source | None:
    """A file among the dependencies, if it is a script of the project. Data is never kept."""
    path, project = surroundings.path(name), surroundings.shipped.folder
    with suppress(OSError):
        if path.is_relative_to(project) and path.stat().st_size < _LONGEST_SCRIPT:
            with reading(path) as file:
                start = file.read(2)
                if start == b"#!" or path.suffix.lower() in _SCRIPT_SUFFIXES:
                    return Source(path.relative_to(project).as_posix(), start + file.read())
    return None


def git_commit(folder: Path) -> str | None:
    if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        with suppress(OSError, subprocess.SubprocessError):
            command = ["git", "-C", str(folder), "rev-parse", "HEAD"]
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return None


def export_code(out: str | PathLike[str], to: str | PathLike[str]) -> list[Path]:
    """Write the spec and your source as they were when the cells ran, ready to run.

    A ``README.md`` gives the command, the git commit and the data files to bring, with their
    digests. ``requirements.txt`` has the packages. Data and variables' values are never exported.

    Parameters
    ----------
    out
        A results folder with its log.
    to
        The folder to write. No file that somsweep did not write is replaced.

    Returns
    -------
    list of pathlib.Path
        The files.

    Examples
    --------
    >>> import somsweep
    >>> from pathlib import Path
    >>> _ = Path("model.py").write_text("def double(x): return 2 * x")
    >>> _ = somsweep.run({"axes": {"algorithm": "model:double", "x": [1, 2]}}, "results")
    >>> sorted(file.name for file in somsweep.export_code("results", "code"))
    ['README.md', 'model.py', 'requirements.txt', 'run_sweep.py']
    """
    plan, history = Folder(out).read()
    state = history.state(plan.cells.keys, plan.outdated)
    ran = {history.batches[batch].run for batch in np.unique(state.batch[state.batch >= 0])}
    runs = [run for run in history.runs if run["id"] in ran and "sources" in run]
    if not runs:
        raise InputError(f"{out} has no cells whose source was kept; somsweep 0.3 began to keep it")
    ids = np.unique(state.dependencies).tolist()
    records = [states[0] for states in records_of(history.dependencies, ids)]
    versions: dict[str, list[str]] = {}  # Per path, its sources' keys, the latest last.
    for record in [*records, *runs]:
        for name, (path, key) in record.get("sources", {}).items():
            is_inside = path and not (path.startswith("/") or ".." in PurePosixPath(path).parts)
            if is_inside and (name not in (SPEC, SCRIPT) or record is runs[-1]):
                versions.setdefault(path, []).append(key)
    files: dict[str, bytes | str] = {path: history.source(k[-1]) for path, k in versions.items()}
    entry = runs[-1]["sources"]
    if SPEC in entry:
        paths = "".join(f" --path {name}=FOLDER" for name in runs[-1]["paths"])
        command = f"somsweep run {entry[SPEC][0]} -o results{paths}"
    else:
        command = f"python {entry[SCRIPT][0] if SCRIPT in entry else 'run_sweep.py'}"
        files |= {} if SCRIPT in entry else {"run_sweep.py": _script(plan, runs[-1], history)}
    used = used_by(history.dependencies, ids)
    inputs = {
        plan.spec["datasets"][name].get(key, file["name"]): file["sha256"] or "(a folder or a pipe)"
        for name, dataset in plan.datasets.items()
        for key, file in dataset["files"].items()
    }
    inputs |= {path: digest for path, digest in used["files"].items() if path not in files}
    sections = {
        "To run it": ["pip install -r requirements.txt", command],
        "The git commit, to which the files may have had edits": [runs[-1].get("commit")],
        "Files that the cells read, with their SHA-256": [f"{d}  {p}" for p, d in inputs.items()],
        "Environment variables that were set": used["variables"],
        "Some cells ran an earlier version of": [p for p, k in versions.items() if len({*k}) > 1],
    }
    files["README.md"] = "# The code of a parameter sweep\n" + "".join(
        f"\n{title}:\n\n" + "".join(f"    {line}\n" for line in lines)
        for title, lines in sections.items()
        if any(lines)
    )
    files["requirements.txt"] = "".join(f"{line}\n" for line in _requirements(used["packages"]))
    write_outputs(folder := Path(to).expanduser(), files)
    for path, text in files.items():
        if text[:2] == b"#!":
            (folder / path).chmod(0o755)
    return [folder / path for path in files]


def _requirements(packages: dict[str, str]) -> Iterable[str]:
    names = packages_distributions()
    pins = {f"{names[m][0]}=={v.partition('+')[0]}" for m, v in packages.items() if m in names}
    return [f"# and somsweep {version('somsweep')}", *sorted(pin for pin in pins if "," not in pin)]


def _script(plan: Plan, run: Record, history: History) -> str:
    """For a spec that was given from Python, but not by a script: from a notebook, say."""
    parts = ["import pkgutil\n\nimport somsweep" if run["functions"] else "import somsweep"]
    if any(place.startswith("__main__:") for place in run["functions"].values()):
        parts += (history.source(key).decode() for path, key in run["sources"].values() if not path)
    parts.append(f"spec = {pprint.pformat(recorded_spec(plan), sort_dicts=False)}")
    parts += (
        f'spec["axes"]["algorithm"][{label!r}] = pkgutil.resolve_name({place!r})'
        for label, place in run["functions"].items()
    )
    return "\n\n".join([*parts, 'somsweep.run(spec, "results")\n'])


def recorded_spec(plan: Plan) -> dict[str, Any]:
    """The spec as plain data, with its methods in a table by their labels."""
    given = plan.spec["axes"]["algorithm"]
    labels = given if isinstance(given, dict) else dict(zip(given, given, strict=True))
    return plan.spec | {"axes": plan.spec["axes"] | {"algorithm": dict(labels)}}
