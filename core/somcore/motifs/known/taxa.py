"""Which of JASPAR's taxonomic groups some sequences come from, by their pairs of letters.

How much commoner each pair is than its letters predict varies little along a genome, and much
between genomes.
"""

import numpy as np

from somcore.motifs.enrichment.scorer import Floats, Letters
from somcore.motifs.kmers import GAP
from somcore.sequences import encode

SAMPLE, BLOCK = 1_000_000, 200  # Letters. Pairs are predicted from those of their own block.
# CG is not among the pairs, since a vertebrate's promoters have three times as many as its genome.
PAIRS = ("TA", "GC", "AT", "AA", "AC", "AG", "CA", "CC", "GA")
SIGNATURES = {
    "vertebrates": (0.68, 1.03, 0.80, 1.10, 0.84, 1.24, 1.19, 1.08, 1.02),  # Human and mouse peaks.
    "insects": (0.76, 1.24, 0.98, 1.15, 0.87, 0.94, 1.13, 0.96, 0.96),  # D. melanogaster.
    "nematodes": (0.59, 1.13, 0.84, 1.34, 0.80, 0.86, 1.01, 1.05, 1.08),  # C. elegans.
    "plants": (0.74, 0.93, 0.91, 1.10, 0.93, 1.05, 1.11, 0.94, 1.15),  # A. thaliana.
    "fungi": (0.84, 1.12, 0.93, 1.12, 0.91, 1.01, 1.05, 1.00, 1.01),  # S. cerevisiae.
}


def likely_taxon(letters: Letters) -> str:
    """The group whose signature is nearest."""
    own = signature(letters)
    return min(SIGNATURES, key=lambda taxon: np.square(own - SIGNATURES[taxon]).sum())


def signature(letters: Letters) -> Floats:
    """For each of `PAIRS`, on both strands: its count over that which is expected."""
    padded = np.append(letters, np.full(-len(letters) % BLOCK, GAP, np.uint8)).reshape(-1, BLOCK)
    blocks = padded[:: 1 + len(letters) // SAMPLE, :, None] == np.arange(GAP)
    pairs = blocks[:, :-1].reshape(-1, GAP).T.astype(np.float32) @ blocks[:, 1:].reshape(-1, GAP)
    counts = blocks.sum(axis=1)
    expected = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).T @ counts
    seen, predicted = (x + x[::-1, ::-1].T + 1 for x in (pairs, expected))
    ratios = seen / seen.sum() / (predicted / predicted.sum())
    return np.array([ratios[tuple(encode(pair))] for pair in PAIRS])
