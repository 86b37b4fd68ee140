"""Small projects in which a function gets a number by one of the ways that users' code does.

Each way is written with NAME for a name of its own and VALUE for the number, which stands in the
first of its files, or without any in the environment variable NAME_NUMBER.
"""

import os
import textwrap
from pathlib import Path
from typing import NamedTuple

from support.sweeping import write


class Way(NamedTuple):
    files: dict[str, str]
    body: str  # Of the function that returns the number.
    top: str = ""  # What the module does first.
    setting: str | None = None  # The annotation of a parameter whose value is a path.
    needs_system: bool = False  # Whether Python's audit hook alone cannot tell.


HELPER = {"NAME_helper.py": "def f():\n    return VALUE\n"}
TEXT = {"NAME.txt": "VALUE"}
HIDDEN = '"".join(["NAME", ".", "txt"])'
READ = 'int(open(HERE / "NAME.txt").read())'

WAYS = {
    "helper": Way(HELPER, "return NAME_helper.f()", "import NAME_helper"),
    "submodule": Way(
        {"NAME_pkg/sub.py": "def f():\n    return VALUE\n", "NAME_pkg/__init__.py": ""},
        "return NAME_pkg.sub.f()",
        "import NAME_pkg.sub",
    ),
    "relative": Way(
        {
            "NAME_pkg/deep.py": "X = VALUE\n",
            "NAME_pkg/__init__.py": "def f():\n    from . import deep\n    return deep.X\n",
        },
        "from NAME_pkg import f\nreturn f()",
    ),
    "namespace": Way({"NAME_ns/a.py": "X = VALUE\n"}, "from NAME_ns.a import X\nreturn X"),
    "in_body": Way(HELPER, "import NAME_helper\nreturn NAME_helper.f()"),
    "closure": Way(
        HELPER,
        "return NAME_closed()",
        "def NAME_make():\n    import NAME_helper as h\n    return lambda: h.f()\n"
        "NAME_closed = NAME_make()",
    ),
    "getattr": Way(HELPER, 'return getattr(NAME_helper, "f")()', "import NAME_helper"),
    "import_module": Way(HELPER, 'return importlib.import_module("NAME" + "_helper").f()'),
    "dunder_import": Way(HELPER, 'return __import__("NAME" + "_helper").f()'),
    "kept_module": Way(
        HELPER,
        "return NAME_load().f()",
        '@functools.cache\ndef NAME_load():\n    return importlib.import_module("NAME_helper")',
    ),
    "sys_path": Way(
        {"NAME_lib/NAME_far.py": "X = VALUE\n"},
        'sys.path.insert(0, str(HERE / "NAME_lib"))\nimport NAME_far\nreturn NAME_far.X',
    ),
    "run_path": Way({"NAME_conf.py": "X = VALUE\n"}, 'return runpy.run_path("NAME_conf.py")["X"]'),
    "file": Way(TEXT, f"return {READ}"),
    "relative_file": Way(TEXT, 'return int(Path("NAME.txt").read_text())'),
    "numpy": Way(TEXT, 'return int(np.loadtxt("NAME.txt"))'),
    "at_import": Way(TEXT, "return NAME_X", f"NAME_X = {READ}"),
    "helper_at_import": Way(
        TEXT | {"NAME_helper.py": 'X = int(open("NAME.txt").read())\n'},
        "import NAME_helper\nreturn NAME_helper.X",
    ),
    "cached": Way(
        TEXT, "return NAME_load()", f"@functools.cache\ndef NAME_load():\n    return {READ}"
    ),
    "global": Way(
        TEXT,
        f"if not NAME_kept:\n    NAME_kept.append({READ})\nreturn NAME_kept[0]",
        "NAME_kept = []",
    ),
    "buffer": Way(
        TEXT,
        f"if NAME_kept[0] < 0:\n    NAME_kept[0] = {READ}\nreturn int(NAME_kept[0])",
        "NAME_kept = np.full(3, -1)",
    ),
    "glob": Way(
        {"NAME_dir/VALUE.flag": ""},
        'return int(next((HERE / "NAME_dir").glob("*.flag")).stem)',
    ),
    "listdir": Way({"NAME_dir/VALUE": ""}, 'return int(os.listdir("NAME_dir")[0])'),
    "child": Way(TEXT, 'return int(subprocess.check_output(["cat", "NAME" + ".t" + "xt"]))'),
    "text_setting": Way(TEXT, "return int(from_c(given))", setting="str"),
    "path_setting": Way(TEXT, "return int(from_c(given))", setting="Path"),
    "folder_setting": Way(
        {"NAME_dir/in/x": "VALUE"}, 'return int(from_c(given / "in/x"))', setting="Path"
    ),
    "named_for_c": Way(TEXT, 'return int(from_c("NAME.txt"))'),
    "evicting_cache": Way(
        TEXT,
        "return NAME_load(seed > 1)",
        f"@functools.lru_cache(1)\ndef NAME_load(key):\n    return {READ}",
    ),
    "thread": Way(
        TEXT, f"with ThreadPoolExecutor() as pool:\n    return pool.submit(lambda: {READ}).result()"
    ),
    "variable": Way({}, 'return int(os.environ["NAME_NUMBER"])'),
    "computed_variable": Way({}, 'return int(os.getenv("NAME" + "_number".upper()))'),
    "variable_at_import": Way({}, "return NAME_X", 'NAME_X = int(os.environ.get("NAME_NUMBER"))'),
}
# The names are put together as the cell runs, so that nothing but the system sees them.
SYSTEM_WAYS = {
    "ctypes": Way(TEXT, f"return int(from_c({HIDDEN}))"),
    "cached_ctypes": Way(
        TEXT,
        "return NAME_load()",
        f"@functools.cache\ndef NAME_load():\n    return int(from_c({HIDDEN}))",
    ),
    "descriptor": Way(
        {"NAME_dir/x": "VALUE"},
        'folder = os.open("NAME_dir", os.O_DIRECTORY)\n'
        'return int(os.read(os.open("x", 0, dir_fd=folder), 9))',
    ),
    "size": Way({"NAME.txt": "BYTES"}, f"return os.path.getsize({HIDDEN})"),
    "link_in_tmp": Way(
        TEXT,
        f"link = Path(tempfile.mkdtemp(), 'x')\nlink.symlink_to(HERE / {HIDDEN})\n"
        "return int(link.read_text())",
    ),
    "moved": Way({"NAME_dir/x": "VALUE"}, 'os.chdir("NAME_dir")\nreturn int(from_c("x"))'),
    "sourced": Way(
        {"NAME_conf": "X=VALUE\n", "NAME_run": ". ./NAME_conf; echo $X\n"},
        'return shell("sh NAME_run")',
    ),
    "redirected": Way(TEXT, 'return shell("n=NAME; tr -d x < $n.txt | cat")'),
    "shell_pattern": Way({"NAME_dir/VALUE": ""}, 'return shell("cd NAME_dir; echo *")'),
    "shell_variable": Way({}, 'return shell("echo $NAME_NUMBER")'),
    "tool_on_path": Way(
        {"NAME_bin/NAME_tool": "#!/bin/sh\necho VALUE\n"},
        'os.environ["PATH"] += f":{HERE}/NAME_bin"\nreturn shell("NAME_tool")',
    ),
    "childs_import": Way(
        HELPER | {"NAME_main.py": "import NAME_helper\nprint(NAME_helper.f())\n"},
        'return shell(f"{sys.executable} -S -m NAME_main")',
    ),
    "pool": Way(
        TEXT,
        f'with multiprocessing.get_context("fork").Pool(1) as pool:\n'
        f"    return int(pool.apply(Path.read_text, [Path({HIDDEN})]))",
    ),
    "lasting_child": Way(
        TEXT,
        "NAME_child().stdin.write(b'\\n')\nreturn int(NAME_child().stdout.readline())",
        "@functools.cache\ndef NAME_child():\n"
        '    loop = "n=NAME; x=$(cat $n.txt); while read _; do echo $x; done"\n'
        "    return subprocess.Popen(loop, 0, shell=True, stdin=-1, stdout=-1)",
    ),
}
WAYS |= {name: way._replace(needs_system=True) for name, way in SYSTEM_WAYS.items()}

PREAMBLE = """\
from __future__ import annotations

import ctypes, functools, importlib, multiprocessing, os, runpy, subprocess, sys, tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from somewhere import Choice

HERE = Path(__file__).parent


def from_c(path):
    library, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(9)
    descriptor = library.open(os.fsencode(path), 0)
    library.read(descriptor, buffer, 8)
    library.close(descriptor)
    return buffer.value


def shell(command):
    return int(subprocess.check_output(command, shell=True))


def leave_traces(*cell):
    with open(HERE / "calls.txt", "a+") as file:
        print(0, *cell, file=file)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "x").write_text("x")
        Path(folder, "x").read_text()
    Path("/proc/self/stat").exists() and Path("/proc/self/stat").read_text()
"""


class Project:
    """Its function ``project:main`` takes the name of a way, and returns the number found so."""

    def __init__(self, ways):
        self.ways = {f"W{number}": WAYS[way] for number, way in enumerate(ways)}
        self.values = dict.fromkeys(self.ways, 1)
        self.settings, code, parameters, table = {}, [PREAMBLE], "", ""
        for name, way in self.ways.items():
            for path, text in way.files.items():
                write(self._filled(path, name), self._filled(text, name)).chmod(0o755)
            os.environ[f"{name}_NUMBER"] = "1"
            body = textwrap.indent(way.body, "    ")
            code.append(self._filled(f"{way.top}\ndef NAME(given, seed):\n{body}\n", name))
            if way.setting:
                self.settings[f"{name}_path"] = str(Path(self.first_file(name).parts[0]))
                parameters += f", {name}_path: {way.setting}"
            table += f'"{name}": lambda: {name}({f"{name}_path" if way.setting else None}, seed), '
        code.append(
            f"def main(*, way: Choice, seed: int{parameters}):\n"
            f"    leave_traces(way, seed)\n    return {{{table}}}[way]()\n"
        )
        write("project.py", "\n".join(code))

    def spec(self, method="project:main"):
        axes = {"algorithm": [method], "way": list(self.ways), "seed": [0, 1, 2]}
        return {"axes": axes, "settings": self.settings}

    def first_file(self, name):
        return Path(self._filled(next(iter(self.ways[name].files)), name))

    def edit(self, name, value):
        """Change one number, which leaves the file's size as it was unless that is the number."""
        if not (files := self.ways[name].files):
            self.values[name], os.environ[f"{name}_NUMBER"] = value, str(value)
            return
        self.first_file(name).unlink()
        self.values[name] = value
        write(self.first_file(name), self._filled(next(iter(files.values())), name)).chmod(0o755)

    def _filled(self, text, name):
        value = self.values[name]
        return text.replace("NAME", name).replace("VALUE", str(value)).replace("BYTES", "x" * value)
