"""Wall time of every command and its Python twin, on inputs of three sizes.

    uv run python experiments/benchmarks/commands.py [small|medium|large]...

Each is a fresh process with compiled kernels, on generated data.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

from somcore.motifs.planted import markov_sequences, plant, random_matrix

# Promoters of 200 bases, proteins, and megabases to scan.
SIZES = {"small": (12, 60, 0.15), "medium": (120, 600, 6), "large": (900, 4000, 80)}
SPEC = """
[datasets.planted]
sequences = "a.fa"
sites = "a.bed"
[axes]
algorithm = ["read_s", "read_f"]
map_size = ["10x10", "15x15"]
k = [10, 12]
seed = { count = 4 }
"""
CELL = {"algorithm": "read_s", "map_size": "10x10", "k": 12, "seed": 0}
# The command's arguments, and its twin. {} is a folder of its own for each.
JOBS = [
    ("init a.fa a.bed -o {}.toml", "init(['a.fa', 'a.bed'], '{}.toml')"),
    ("run spec.toml -o {}", "run('spec.toml', '{}')"),
    ("status {}", "status('{}')"),
    ("run spec.toml -o {}-race --race f_measure", "run('spec.toml', '{}-race', race='f_measure')"),
    ("show {} " + " ".join(f"--sel {a}={label}" for a, label in CELL.items()), "show('{}', CELL)"),
    ("compact {} --yes", "compact('{}')"),
    ("merge {0} -o {0}-merged", "merge(['{0}'], '{0}-merged')"),
    ("query {} f_measure --pick top", "query('{}', 'f_measure', pick='top')"),
    ("table robustness {}", "robustness_table('{}')"),
    ("table best {}", "best_table('{}')"),
    ("table repeats {}", "repeats_table('{}')"),
    ("export cells {0} -o {0}.parquet", "export_file('{0}', '{0}.parquet', 'cells')"),
    ("export sites {}", "export('{}', 'sites').to_csv('sites.csv')"),
    ("report {}", "report('{}')"),
    ("discover a.fa -o {}-motifs", "discover('a.fa', '{}-motifs')"),
    ("scan {}-motifs/motifs.meme genome.fa", "scan('{}-motifs/motifs.meme', 'genome.fa')"),
    ("cluster proteins.fa -o {}-map", "cluster('proteins.fa', '{}-map')"),
    ("classify {}-map proteins.fa", "classify('{}-map', 'proteins.fa')"),
]


def generate(promoters: int, proteins: int, megabases: float) -> None:
    random = np.random.default_rng(0)
    plant(markov_sequences(promoters, 200), {"a": random_matrix(12)}).write("a.fa", "a.bed")
    Path("spec.toml").write_text(SPEC)
    bases = np.frombuffer(b"ACGT", np.uint8)[
        random.integers(4, size=int(megabases * 1e6), dtype="u1")
    ]
    Path("genome.fa").write_bytes(b">chr1\n" + bases.tobytes())
    write_proteins(proteins)


def write_proteins(count: int) -> None:
    """Eight families, in proteins.fa."""
    random, letters = np.random.default_rng(0), list("ACDEFGHIKLMNPQRSTVWY")
    roots = random.choice(letters, (8, 150))
    with Path("proteins.fa").open("w") as file:
        for number in range(count):
            member = np.where(
                random.random(150) < 0.4, random.choice(letters, 150), roots[number % 8]
            )
            print(f">p{number}\n{''.join(member[number % 9 :])}", file=file)


def wall(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    for size in sys.argv[1:] or SIZES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            generate(*SIZES[size])
            for command, twin in JOBS:
                shell = wall("-m", "somsweep", *command.format("shell").split())
                program = f"import somsweep; CELL = {CELL}; somsweep.{twin.format('python')}"
                python = wall("-c", program)
                title = command.format("DIR")[:42]
                print(
                    f"{size:6} {title:42} {shell:5.1f} s, from Python {python:5.1f} s", flush=True
                )


if __name__ == "__main__":
    main()
