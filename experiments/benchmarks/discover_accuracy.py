"""How often `discover`, with default options, is right, falsely alarmed and repeatable.

    python experiments/benchmarks/discover_sets.py final SETS    # or three, or null --count 300
    python experiments/benchmarks/discover_accuracy.py SETS > table.tsv

Prints a row for each NAME.fa, and then the means on standard error. NAME.sites.bed is its key and
NAME.control.fasta its control, where they exist. With `--repeat N`, the first N sets whose first
motif is significant are searched again, shuffled and with another seed; `again` is the F-measure of
the new sites against the old, and 0.5 or more counts as the same motif.
Where a key names n factors, `factors_found` counts those that one of the first n motifs finds
with an F of 0.5, and `variants` the further motifs that reach 0.25 on a factor.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from somcore import Discover
from somcore.motifs.scoring import SiteScorer, read_key
from somcore.sequences import Sequences, read_fasta

COLUMNS = ["set", "f_measure", "correlation", "p_value", "cpu_seconds", "again"]
COLUMNS += ["factors_found", "variants"]


def measure(fasta: Path, records: Sequences, repeat: bool) -> dict[str, object]:
    sequences, lengths = records.sequences, [len(text) for text in records.sequences]
    key, control_file = fasta.with_suffix(".sites.bed"), fasta.with_suffix(".control.fasta")
    control = read_fasta(control_file).sequences if control_file.exists() else None
    known = read_key(key, records) if key.exists() else None
    count, start = 5 if known and len(known.by_factor()) > 1 else 1, time.process_time()
    motifs = Discover(motifs=count).fit(sequences, control, support=False).motifs_
    row = {"set": fasta.stem, "cpu_seconds": time.process_time() - start}
    if not motifs:
        return row | {"p_value": 1.0} | ({"f_measure": 0, "correlation": 0} if key.exists() else {})
    first = motifs[0]
    row |= {"p_value": first.p_value}
    if known:
        scores = SiteScorer(known.sites, lengths).score([first.sites])
        row |= {"f_measure": scores.f_measure[0], "correlation": scores.correlation[0]}
        if len(factors := known.by_factor().values()) > 1:
            found = [motif.sites for motif in motifs]
            f_measures = np.array(
                [SiteScorer(sites, lengths).score(found).f_measure for sites in factors]
            )
            row["factors_found"] = (f_measures[:, : len(factors)].max(axis=1) >= 0.5).sum()
            row["variants"] = np.maximum((f_measures >= 0.25).sum(axis=1) - 1, 0).sum()
    if repeat and first.significant:
        order = np.random.default_rng(0).permutation(len(sequences))
        again = Discover(motifs=1, seed=1).fit(
            [sequences[n] for n in order], control, support=False
        )
        sites = again.motifs_[0].sites
        sites["sequence"] = order[sites["sequence"]]
        row["again"] = SiteScorer(first.sites, lengths).score([sites]).f_measure[0]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", type=Path)
    parser.add_argument("--under", type=int, default=sys.maxsize, help="only sets of fewer bases")
    parser.add_argument("--repeat", type=int, default=0)
    options = parser.parse_args()
    print(*COLUMNS, sep="\t")
    rows = []
    for fasta in sorted(options.sets.glob("*.fa")):
        records = read_fasta(fasta)
        if sum(map(len, records.sequences)) < options.under:
            repeat = sum("again" in row for row in rows) < options.repeat
            rows.append(measure(fasta, records, repeat))
            print(*(rows[-1].get(column, "") for column in COLUMNS), sep="\t", flush=True)
    table = pd.DataFrame(rows, columns=COLUMNS)
    table["significant"] = table["p_value"] < 0.05
    table["under_1e-4"] = table["p_value"] < 1e-4
    table["right_and_significant"] = table["significant"][table["f_measure"] >= 0.5]
    table["same_motif"] = (table["again"].dropna() >= 0.5).astype(float)
    means = table.drop(columns=["set", "p_value"]).astype(float).agg(["count", "mean", "sem"])
    print(means.round(3).to_string(), file=sys.stderr)


if __name__ == "__main__":
    main()
