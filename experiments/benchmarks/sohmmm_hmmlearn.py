"""SOHMMM's training against the same forward-backward passes through hmmlearn, in CPU time.

    python experiments/benchmarks/sohmmm_hmmlearn.py [FASTA] [--states 10]

Both sides run five epochs of a 6x8 map on one core, with no tuning phase, so every sequence goes
forward and backward through every neuron. hmmlearn gets all the sequences in one call a neuron and
its faster, scaled implementation; it does not choose winners or take a step for each sequence.
"""

import argparse
import logging
import time
from collections.abc import Callable

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from threadpoolctl import threadpool_limits

from somcore.families.dense.sohmmm import SOHMMM
from somcore.families.encoded import Encoded
from somcore.sequences import PROTEIN, read_fasta

NEURONS, EPOCHS = 48, 5


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def through_hmmlearn(sequences: Encoded, states: int) -> None:
    codes = sequences.codes.astype(int)[:, None]
    for neuron in range(NEURONS):
        model = CategoricalHMM(
            states, n_iter=EPOCHS, tol=-np.inf, implementation="scaling", random_state=neuron
        )
        model.fit(codes, sequences.lengths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("fasta", nargs="?", help="by default, 500 random proteins of 150 letters")
    parser.add_argument("--states", type=int, default=10)
    arguments = parser.parse_args()
    if arguments.fasta:
        records = read_fasta(arguments.fasta, alphabet="auto")
        sequences, letters = list(records.sequences), records.letters
    else:
        drawn = np.random.default_rng(0).choice(list(PROTEIN), (500, 150))
        sequences, letters = list(map("".join, drawn)), PROTEIN
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    model = SOHMMM(map_size="6x8", states=arguments.states, epochs=EPOCHS, tuning=0, threads=1)
    with threadpool_limits(1):
        ours = seconds(lambda: model.fit(sequences, letters=letters))
        theirs = seconds(lambda: through_hmmlearn(Encoded.of(sequences, letters), arguments.states))
    print(f"somsweep {ours:.3f} s, hmmlearn {theirs:.2f} s: {theirs / ours:.0f}x")


if __name__ == "__main__":
    main()
