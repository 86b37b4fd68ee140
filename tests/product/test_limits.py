"""Past a limit, the refusal is one line, and comes within a cap on memory and on CPU time."""

import gzip
import os
import subprocess
from pathlib import Path

import pytest

import somsweep.methods.motifs.read  # noqa: F401 (compiled here, and not under the cap)
from support.sweeping import SOMSWEEP, write

resource = pytest.importorskip("resource")

READ = '[datasets.d]\nsequences = "a.fa"\n[axes]\nalgorithm = "read"\n'


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (40, 40))

    done = subprocess.run(
        [*SOMSWEEP, *arguments, "-o", "out"],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=cap,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stderr
    assert not Path("out").exists()
    return done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ("seed = { count = 1000000 }\nepochs = { count = 1000000 }", "limit is 10,000,000"),
        ('map_size = "5000x5000"', "10,000 nodes"),
        ("k = 1000000", "k = 1000000"),
    ],
)
def test_a_huge_spec(here, axes, message):
    write("a.fa", ">x\nACGTTGCAACGT\n")
    assert message in capped("run", write("spec.toml", READ + axes))


@pytest.mark.parametrize("line", [b"ACGT" * 15 + b"\n", b"ACGT"], ids=["lines", "one line"])
def test_a_gzip_file_that_unpacks_to_100_gb(here, line):
    ten_megabytes = gzip.compress(line * (10**7 // len(line)))
    with Path("a.fa.gz").open("wb") as file:
        file.write(gzip.compress(b">x\n"))
        file.writelines([ten_megabytes] * 10_000)
    message = capped("discover", "a.fa.gz")
    Path("a.fa.gz").unlink()
    assert "a.fa.gz" in message and "limit" in message
