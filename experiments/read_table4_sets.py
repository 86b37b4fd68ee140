"""Generate the five sets of read-table4.toml: 20 sequences of 500 bases, with three factors each.

    python experiments/read_table4_sets.py OUT [--data DATA]

Every sequence gets one site of each factor, drawn from its JASPAR matrix (needs pyjaspar), in an
order-2 Markov background that is fitted to human promoters.
"""

import argparse
from pathlib import Path

import numpy as np
from pyjaspar import jaspardb

from somcore.motifs.files import Motif
from somcore.motifs.planted import markov_sequences, plant
from somcore.sequences import read_fasta

SETS = [
    {"CREB1": "MA0018.2", "MYOD1": "MA0499.1", "TBP": "MA0108.2"},
    {"NFATC2": "MA0152.1", "HNF4A": "MA0114.1", "SP1": "MA0079.3"},
    {"NFYA": "MA0060.3", "SRF": "MA0083.1", "MEF2A": "MA0052.1"},
    {"USF1": "MA0093.2", "FOXA2": "MA0047.2", "RELA": "MA0107.1"},
    {"GATA1": "MA0035.3", "MYC": "MA0147.1", "EGR1": "MA0162.1"},
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=Path("data"))
    options = parser.parse_args()
    promoters = read_fasta(options.data / "background" / "human_promoters.fa").sequences
    jaspar = jaspardb(release="JASPAR2022")
    options.out.mkdir(parents=True, exist_ok=True)
    for number, factors in enumerate(SETS, start=1):
        random = np.random.default_rng(number)
        matrices = {
            factor: Motif.from_biopython(jaspar.fetch_motif_by_id(matrix_id)).matrix
            for factor, matrix_id in factors.items()
        }
        background = markov_sequences(20, 500, like=promoters, seed=random)
        plant(background, matrices, seed=random).write(
            options.out / f"set{number}.fa", options.out / f"set{number}.sites.bed"
        )


if __name__ == "__main__":
    main()
