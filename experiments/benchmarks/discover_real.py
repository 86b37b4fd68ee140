"""How well `discover`'s motifs hold on unseen sequences of real ChIP-seq and CLIP experiments.

    python experiments/benchmarks/discover_real.py DATA/encode
    python experiments/benchmarks/discover_real.py DATA/clip

Searches each NAME.fa.gz, on one strand and against NAME.control.fa.gz if there is one, and scores
the matrices on NAME.test.fa.gz and NAME.test.control.fa.gz. A sequence's score is the summed
likelihood ratio of its windows against even letters (Ambrosini et al. 2020). A motif replicates if
at least 4% of the test sequences score above the control's 98th percentile.
"""

import argparse
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from somcore import Discover, read_fasta
from somcore.sequences import encode


@cache
def letters(path: Path) -> np.ndarray:
    """(sequences, longest), filled up with N."""
    texts = read_fasta(path).sequences
    longest = max(map(len, texts))
    return np.array([encode(text.ljust(longest, "N")) for text in texts])


def scores(matrix: np.ndarray, path: Path, both_strands: bool) -> np.ndarray:
    """In plain NumPy, so that no code of the search is trusted."""
    odds = 4 * (matrix + 0.002) / 1.008
    strands = [odds, odds[::-1, ::-1]] if both_strands else [odds]
    tables = np.pad(strands, [(0, 0), (0, 0), (0, 1)])  # A window with an N counts for nothing.
    products, starts = 1.0, letters(path).shape[1] - len(matrix) + 1
    for column in range(len(matrix)):
        products = products * tables[:, column, letters(path)[:, column : column + starts]]
    return products.sum(axis=(0, 2))


def measure(folder: Path, name: str, count: int = 5) -> dict[str, object]:
    control_file = folder / f"{name}.control.fa.gz"
    control = read_fasta(control_file).sequences if control_file.exists() else None
    sequences, both_strands = read_fasta(folder / f"{name}.fa.gz").sequences, control is None
    motifs = (
        Discover(both_strands=both_strands, motifs=count)
        .fit(sequences, control, support=False)
        .motifs_
    )
    tests = [folder / f"{name}.test{part}.fa.gz" for part in ("", ".control")]
    scored = [[scores(motif.matrix, path, both_strands) for path in tests] for motif in motifs]
    replicates = [
        np.mean(bound > np.quantile(unbound, 0.98)) >= 0.04
        for motif, (bound, unbound) in zip(motifs, scored, strict=True)
        if motif.significant
    ]
    bound, unbound = scored[0]
    return {
        "set": name,
        "auroc": round(mannwhitneyu(bound, unbound).statistic / len(bound) / len(unbound), 3),
        "significant": len(replicates),
        "replicate": sum(replicates),
    }


def names(folder: Path) -> list[str]:
    return sorted(path.name.split(".")[0] for path in folder.glob("*.test.fa.gz"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    table = pd.DataFrame(measure(options.folder, name) for name in names(options.folder))
    print(table.to_csv(sep="\t", index=False), end="")
    totals = table.agg({"auroc": "mean", "significant": "sum", "replicate": "sum"})
    print(totals.round(3).to_string(), file=sys.stderr)


if __name__ == "__main__":
    main()
