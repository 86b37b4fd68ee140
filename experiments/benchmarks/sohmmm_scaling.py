"""How training time grows with the input, in CPU time on one core.

    python experiments/benchmarks/sohmmm_scaling.py FASTA [--method sohmmm_profile]

Trains on an eighth, a quarter, a half and all of the sequences, and then places them.
"""

import argparse
import time

import numpy as np

from somcore.sequences import read_fasta
from somsweep.methods.families.sohmmm import ESTIMATORS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("fasta")
    parser.add_argument("--method", choices=ESTIMATORS, default="sohmmm")
    arguments = parser.parse_args()
    records = read_fasta(arguments.fasta, alphabet="auto")
    shuffled = [records.sequences[i] for i in np.random.default_rng(0).permutation(len(records))]
    print("sequences\tletters\tseconds\tmicroseconds per letter")
    for share in (8, 4, 2, 1):
        sequences, start = shuffled[: len(shuffled) // share], time.process_time()
        ESTIMATORS[arguments.method](threads=1).fit(sequences).predict(sequences)
        seconds, letters = time.process_time() - start, sum(map(len, sequences))
        print(f"{len(sequences)}\t{letters}\t{seconds:.2f}\t{1e6 * seconds / letters:.2f}")


if __name__ == "__main__":
    main()
