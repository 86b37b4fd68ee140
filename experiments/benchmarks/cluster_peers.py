"""`cluster` beside MMseqs2 all-against-all with MCL: accuracy and CPU time.

    python experiments/benchmarks/cluster_peers.py DATA WORK NAME...

DATA has NAME.fa (or .fa.gz) and NAME.labels.tsv for each set. WORK keeps the peers' results, which
are computed once. A sequence's label is right if the other sequences give it its own: for the peer,
its best hit. A sequence that is in no cluster counts as a cluster of its own.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from somcore.sequences import read_fasta


def cpu_seconds(*command: object) -> float:
    """Run a program, and return the CPU time of it and its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def agreement(labels: pd.Series, groups: pd.Series) -> float:
    alone = pd.Series(-1 - np.arange(len(labels)), labels.index)
    return adjusted_mutual_info_score(
        labels, groups[groups >= 0].reindex(labels.index).fillna(alone).astype(int)
    )


def read_hits(path: Path) -> pd.DataFrame:
    names = ["query", "target", "e", "bits"]
    return pd.read_csv(path, sep="\t", names=names, dtype={"query": str, "target": str})


def run_peers(fasta: Path, stem: Path) -> None:
    """Edges have E under 0.001 and weigh -log10 E, up to 200, as in TRIBE-MCL."""
    is_dna, hits = read_fasta(fasta, alphabet="auto").alphabet == "dna", stem.with_suffix(".hits")
    with tempfile.TemporaryDirectory() as scratch:
        seconds = cpu_seconds(
            "mmseqs", "easy-search", fasta, fasta, hits, scratch, "-s", 7.5, "-e", 10,
            "--threads", 1, "--format-output", "query,target,evalue,bits",
            *["--search-type", 3] * is_dna,
        )  # fmt: skip
        edges, graph = read_hits(hits).query("e < 1e-3"), Path(scratch, "graph")
        edges = edges[["query", "target"]].assign(weight=-np.log10(edges["e"].clip(lower=1e-200)))
        edges.to_csv(graph, sep="\t", header=False, index=False)
        seconds += cpu_seconds("mcl", graph, "--abc", "-o", stem.with_suffix(".mcl"))
    stem.with_suffix(".time").write_text(str(seconds))


def peers(fasta: Path, labels: pd.Series, stem: Path) -> dict[str, Any]:
    if not stem.with_suffix(".time").exists():
        run_peers(fasta, stem)
    lines = stem.with_suffix(".mcl").read_text().splitlines()
    clusters = pd.Series({item: n for n, line in enumerate(lines) for item in line.split()})
    hits = read_hits(stem.with_suffix(".hits")).query("query != target and target in @labels.index")
    called = hits.sort_values("bits", kind="stable").groupby("query")["target"].last().map(labels)
    return {
        "AMI": agreement(labels, clusters),
        "clusters": sum(len(line.split()) > 1 for line in lines),
        "labels right": (called.reindex(labels.index) == labels).mean(),
        "CPU s": sum(map(float, stem.with_suffix(".time").read_text().split())),
    }


def somsweep(fasta: Path, labels: pd.Series, labels_file: Path, out: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "somsweep", "cluster", fasta, "--labels", labels_file]
    seconds = cpu_seconds(*command, "-o", out)
    found = pd.read_csv(out / "assignments.tsv", sep="\t", dtype={"id": str}).set_index("id")
    return {
        "AMI": agreement(labels, found["cluster"]),
        "clusters": found["cluster"].max() + 1,
        "labels right": (found["label"] == found["given_label"])[labels.index].mean(),
        "CPU s": seconds,
        "subfamily AMI": agreement(labels, found["subfamily"]),
        "subfamilies": found["subfamily"].max() + 1,
        "maps": (out / "sweep").exists(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--peers-only", action="store_true")
    options, rows = parser.parse_args(), {}
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        fasta, labels_file = (
            next(options.data.glob(f"{name}.fa*")),
            options.data / f"{name}.labels.tsv",
        )
        labels = pd.read_csv(labels_file, sep="\t", dtype=str).set_index("id")["label"]
        rows[name, "MMseqs2, MCL"] = peers(fasta, labels, options.work / name)
        if not options.peers_only:
            with tempfile.TemporaryDirectory() as out:
                rows[name, "somsweep"] = somsweep(fasta, labels, labels_file, Path(out))
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())


if __name__ == "__main__":
    main()
