"""`cluster` and `classify` beside MMseqs2 all-against-all with MCL: accuracy and CPU time.

    python experiments/benchmarks/cluster_peers.py DATA WORK [--rrna FASTA] [--sets NAME...]

DATA has NAME.fa (or .fa.gz) and NAME.labels.tsv for each set. FASTA is rRNA16S.gold.fasta of
microbiomeutil, from which 1,000 genes are drawn and labelled by phylum. WORK keeps every finished
step, so delete WORK/*/somsweep after a change to somsweep.

Accuracy is on random three-quarter samples, and the other quarter is classified. MMseqs2 searches
each whole set once, and a sample gets the hits among its sequences. MCL gets the E-value cut-off
and inflation that are best on the first sample. Times are of the whole set.
"""

import argparse
import itertools
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score as mutual_information

from somcore.formats.labels import read_labels
from somcore.sequences import read_fasta, write_fasta

SETS = ["globins3", "globins5", "kinases", "scop_superfamilies", "splice", "16S", "scop40"]
CUTOFFS = [1e-3, 1.0]
SEARCHED_LETTERS = 60_000  # hmmsearch is slow where every sequence hits every profile.
INFLATIONS = [1.2, 1.4, 2.0, 4.0, 6.0]


def cpu_seconds(*command: object, output: Path | None = None) -> float:
    """Run a program, and return the CPU time of it and its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(list(map(str, command)), check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if output:
        output.write_bytes(done.stdout)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def kept(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def read_set(name: str, data: Path, rrna: Path) -> pd.DataFrame:
    """Sequences and labels, indexed by number."""
    if name == "16S":
        headers = [line for line in rrna.read_text("latin-1").splitlines() if line[:1] == ">"]
        phyla = [header.split("\t")[-1].split(";")[1].strip() for header in headers]
        genes = pd.DataFrame({"sequence": read_fasta(rrna).sequences, "label": phyla})
        return genes.sample(1000, random_state=0, ignore_index=True)
    records = read_fasta(next(data.glob(f"{name}.fa*")), alphabet="auto")
    labels = read_labels(data / f"{name}.labels.tsv", records.ids, skipped=records.skipped)
    return pd.DataFrame({"sequence": records.sequences, "label": labels})


def sample_of(items: pd.DataFrame, number: int) -> pd.DataFrame:
    return items.sample(frac=0.75, random_state=number).sort_index()


def search(items: pd.DataFrame, hits: Path) -> float:
    is_dna = set("".join(items["sequence"][:20])) <= set("ACGTNRYSWKMBDHV")
    with tempfile.TemporaryDirectory() as scratch:
        fasta = write_fasta(Path(scratch, "in.fa"), items["sequence"].items())
        return cpu_seconds(
            "mmseqs", "easy-search", fasta, fasta, hits, scratch, "-s", 7.5, "-e", 10,
            "--threads", 1, "--format-output", "query,target,evalue,bits",
            *["--search-type", 3] * is_dna,
        )  # fmt: skip


def mcl(hits: pd.DataFrame, items: pd.DataFrame, cutoff: float, inflation: float) -> dict[str, Any]:
    """Edges weigh -log10 E, up to 200, as in TRIBE-MCL. A sequence without one stays alone."""
    edges = hits[hits[["query", "target"]].isin(items.index).all(axis=1) & (hits["e"] < cutoff)]
    edges = edges[["query", "target"]].assign(weight=-np.log10(edges["e"].clip(lower=1e-200)))
    clusters = pd.Series(-1 - np.arange(len(items)), items.index)
    with tempfile.TemporaryDirectory() as scratch:
        graph, found = Path(scratch, "graph"), Path(scratch, "clusters")
        edges.to_csv(graph, sep="\t", header=False, index=False)
        seconds = cpu_seconds("mcl", graph, "--abc", "-I", inflation, "-o", found)
        for number, line in enumerate(found.read_text().splitlines()):
            clusters[list(map(int, line.split()))] = number
    agreement = mutual_information(items["label"], clusters)
    return {"AMI": agreement, "clusters": clusters.tolist(), "seconds": seconds}


def peers(items: pd.DataFrame, folder: Path, samples: int) -> tuple[list[dict[str, Any]], float]:
    seconds = kept(folder / "search.json", lambda: search(items, folder / "hits.tsv"))
    hits = pd.read_csv(folder / "hits.tsv", sep="\t", names=["query", "target", "e", "bits"])
    cutoffs = CUTOFFS if hits["e"].between(*CUTOFFS).mean() > 0.01 else CUTOFFS[:1]

    def run(number: int | None, setting: tuple[float, float]) -> dict[str, Any]:
        chosen = items if number is None else sample_of(items, number)
        path = folder / "mcl-{}-{}-{}.json".format(number, *setting)
        return kept(path, lambda: mcl(hits, chosen, *setting))

    best = max(itertools.product(cutoffs, INFLATIONS), key=lambda setting: run(0, setting)["AMI"])
    runs = []
    for number in range(samples):
        known = sample_of(items, number)["label"]
        usable = hits[hits["target"].isin(known.index)].sort_values("bits", kind="stable")
        called = usable.groupby("query")["target"].last().map(known)
        held_out = items["label"].drop(known.index)
        accuracy = (called.reindex(held_out.index) == held_out).mean()
        runs.append(run(number, best) | {"accuracy": accuracy})
    return runs, seconds + run(None, best)["seconds"]


def somsweep(items: pd.DataFrame, held_out: pd.DataFrame) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        out, program = Path(scratch, "map"), [sys.executable, "-m", "somsweep"]
        fasta, labels = Path(scratch, "in.fa"), Path(scratch, "labels.tsv")
        write_fasta(fasta, items["sequence"].items())
        items["label"].to_csv(labels, sep="\t", header=False)
        options = ["--labels", labels, *["--workers", 0] * bool(len(held_out))]
        seconds = cpu_seconds(*program, "cluster", fasta, "-o", out, *options)
        clusters = pd.read_csv(out / "assignments.tsv", sep="\t")["cluster"]
        run = {
            "AMI": mutual_information(items["label"], clusters),
            "clusters": clusters.tolist(),
            "seconds": seconds,
        }
        if len(held_out):
            write_fasta(fasta, held_out["sequence"].items())
            cpu_seconds(*program, "classify", out, fasta, output=labels)
            called = pd.read_csv(labels, sep="\t", index_col="id")
            right = called["label"] == held_out["label"]
            labelled = called["confidence"].notna()
            run |= {"accuracy": right.mean(), "if labelled": right[labelled].mean()}
            run["confidence"] = called["confidence"].mean()
            members = called["cluster"][called["belongs"] == "yes"]
            run["hmmsearch"] = hmmsearch_agreement(out / "families.hmm", fasta, members)
    return run


def hmmsearch_agreement(profiles: Path, fasta: Path, clusters: pd.Series) -> float:
    """The share of sequences whose best hit is a profile of their cluster. No hit is a miss."""
    table = fasta.with_suffix(".hits")
    records = read_fasta(fasta, alphabet="auto")
    clusters = clusters.head(SEARCHED_LETTERS // int(np.median(list(map(len, records.sequences)))))
    named = zip(records.ids, records.sequences, strict=True)
    write_fasta(fasta, (record for record in named if int(record[0]) in clusters.index))
    if clusters.empty:
        return np.nan
    cpu_seconds("hmmsearch", "--cpu", 0, "--noali", "--tblout", table, profiles, fasta)
    rows = [line.split() for line in table.read_text().splitlines() if line[0] != "#"]
    best = {int(row[0]): row[2] for row in sorted(rows, key=lambda row: float(row[5]))}
    found = [best.get(item, "").partition(".")[0] for item in clusters.index]
    return float(np.mean(found == "cluster_" + clusters.astype(str)))


def summary(items: pd.DataFrame, runs: list[dict[str, Any]], seconds: float) -> dict[str, Any]:
    found = [pd.Series(run["clusters"], sample_of(items, n).index) for n, run in enumerate(runs)]
    pairs = [one.align(other, join="inner") for one, other in itertools.combinations(found, 2)]
    counts = [clusters.nunique() - (clusters == -1).any() for clusters in found]
    means = pd.DataFrame(runs).drop(columns=["clusters", "seconds"]).mean()
    return {
        "clusters": f"{min(counts)}-{max(counts)}",
        "between samples": np.mean([mutual_information(*pair) for pair in pairs] or np.nan),
        "CPU s": seconds,
        **means,
    }


def compare(items: pd.DataFrame, folder: Path, samples: int, peers_only: bool) -> dict[str, Any]:
    def run(number: int) -> dict[str, Any]:
        sample = sample_of(items, number)
        path = folder / f"somsweep/{number}.json"
        return kept(path, lambda: somsweep(sample, items.drop(sample.index)))

    rows = {"MMseqs2, MCL": summary(items, *peers(items, folder / "peers", samples))}
    if not peers_only:
        runs = [run(number) for number in range(samples)]
        whole = kept(folder / "somsweep/whole.json", lambda: somsweep(items, items[:0]))
        rows["somsweep"] = summary(items, runs, whole["seconds"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rrna", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--peers-only", action="store_true")
    options, rows = parser.parse_args(), {}
    for name in options.sets:
        if name != "16S" or options.rrna:
            items = read_set(name, options.data, options.rrna)
            found = compare(items, options.work / name, options.samples, options.peers_only)
            rows |= {(name, tool): row for tool, row in found.items()}
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())


if __name__ == "__main__":
    main()
