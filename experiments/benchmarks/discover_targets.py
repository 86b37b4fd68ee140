"""How often `discover` puts a factor's motif first in the promoters that the factor binds.

    python experiments/benchmarks/discover_targets.py DATA/targets/yeast
    python experiments/benchmarks/discover_targets.py DATA/targets/human --control 0

The folder has promoters.fa.gz, sets.gmt, and each factor's matrix in known.meme. Each set is
searched against so many of the other promoters. A motif is right if its likeness to the factor's
matrix is 0.75 or more: the best cosine of the two matrices less 1/4, over strands and offsets.
"""

import argparse
from pathlib import Path

import numpy as np

from somcore import Discover, read_fasta, read_motifs
from somcore.motifs.likeness import variants_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--control", type=int, default=1000)
    options = parser.parse_args()
    records = read_fasta(options.folder / "promoters.fa.gz")
    promoters = dict(zip(records.ids, records.sequences, strict=True))
    known = {x: m for m in read_motifs(options.folder / "known.meme") for x in (m.name, m.alias)}
    results = []
    for line in (options.folder / "sets.gmt").read_text("utf-8").splitlines():
        factor, _, *genes = line.split("\t")
        others = np.random.default_rng(0).permutation(sorted(promoters.keys() - genes))
        control = [promoters[gene] for gene in others[: options.control]]
        bound = [promoters[gene] for gene in genes]
        (first,) = Discover(motifs=1).fit(bound, control, support=False).motifs_
        is_right = variants_of(first.matrix, [known[factor].matrix], both_strands=True)[0]
        results.append([is_right, is_right and first.significant])
        print(factor, len(genes), first.motif.consensus, f"{first.p_value:.2g}", is_right, sep="\t")
    right, significant = np.sum(results, axis=0)
    print(f"right in {right} of {len(results)}, and significant in {significant} of those")


if __name__ == "__main__":
    main()
