"""The alignments and profiles of `cluster` beside those of MAFFT with hmmbuild, on held-out genes.

    python experiments/benchmarks/cluster_profiles.py DATA/uniprot_genes WORK

A quarter of the proteins is held out. The peers align each label's others, so they are told the
classes. A held-out protein is scored by its label's profile for them, and by its best for somsweep.
A letter counts as unaligned if its column has letters in under half of the rows.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pyhmmer
from Bio import AlignIO

import somsweep
from somcore.sequences import read_fasta, write_fasta


def unaligned(paths: list[Path]) -> pd.Series:
    """For each sequence, the share of its letters."""
    shares = {}
    for alignment in (AlignIO.read(path, "fasta") for path in paths):
        filled = np.array([list(str(row.seq)) for row in alignment]) != "-"
        sparse = filled[:, filled.mean(axis=0) < 0.5].sum(axis=1) / filled.sum(axis=1)
        shares |= dict(zip((row.id for row in alignment), sparse, strict=True))
    return pd.Series(shares)


def search(profiles: Path, fasta: Path) -> pd.DataFrame:
    rows = []
    with (
        pyhmmer.plan7.HMMFile(profiles) as models,
        pyhmmer.easel.SequenceFile(fasta, digital=True) as file,
    ):
        for hits in pyhmmer.hmmsearch(models, file.read_block(), cpus=1):
            for hit in hits:
                spans = [
                    (one.alignment.target_from, one.alignment.target_to + 1) for one in hit.domains
                ]
                covered = len({place for span in spans for place in range(*span)})
                passes = hit.score >= (hits.query.cutoffs.gathering1 or np.inf)
                rows.append((hit.name, hits.query.name, hit.score, covered / hit.length, passes))
    return pd.DataFrame(rows, columns=["id", "profile", "bits", "coverage", "passes"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stem", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    records, work = read_fasta(f"{options.stem}.fa", alphabet="protein"), options.work
    sequences = pd.Series(records.sequences, records.ids)
    labels = pd.read_csv(f"{options.stem}.labels.tsv", sep="\t").set_index("id")["label"]
    held_out = labels.groupby(labels).sample(frac=0.25, random_state=0)
    known = labels.drop(held_out.index)
    work.mkdir(parents=True, exist_ok=True)
    tested = write_fasta(work / "held_out.fa", sequences[held_out.index].items())
    if not (work / "peers.hmm").exists():
        for label, members in known.groupby(known):
            fasta = write_fasta(work / "in.fa", sequences[members.index].items())
            aligned = subprocess.run(
                ["mafft", "--anysymbol", fasta], check=True, capture_output=True
            )
            (work / f"{label}.afa").write_bytes(aligned.stdout)
            build = [
                "hmmbuild",
                "--cpu",
                "0",
                "--amino",
                work / f"{label}.part",
                work / f"{label}.afa",
            ]
            subprocess.run(build, check=True, capture_output=True)
        (work / "peers.hmm").write_text("".join(path.read_text() for path in work.glob("*.part")))
    out = work / "somsweep"
    somsweep.cluster(sequences[known.index], out, labels=known, progress=False)

    rows = {}
    for name, profiles, alignments in [
        ("MAFFT, hmmbuild", work / "peers.hmm", work),
        ("clusters", out / "families.hmm", out / "clusters"),
        ("subfamilies", out / "subfamilies.hmm", out / "subfamilies"),
    ]:
        hits = search(profiles, tested)
        is_own = hits["profile"].str.partition("_")[0] == hits["id"].map(labels)
        best = (
            (hits[is_own] if alignments == work else hits).sort_values("bits").groupby("id").last()
        )
        best = best[["bits", "coverage"]].reindex(held_out.index).fillna(0)
        by_gene = unaligned(list(alignments.glob("*.afa"))).groupby(known).mean()
        rows[name] = {**best.mean(), "genes over a quarter unaligned": (by_gene > 0.25).sum()}
        if name == "subfamilies":
            rows[name]["pass their label's cut-off"] = hits["id"][
                is_own & hits["passes"]
            ].nunique() / len(held_out)
            rows[name]["pass another's"] = hits["id"][~is_own & hits["passes"]].nunique() / len(
                held_out
            )
    print(pd.DataFrame(rows).round(3).to_string())


if __name__ == "__main__":
    main()
