"""Fit the weights by which `discover` ranks motifs in few sequences.

    python experiments/benchmarks/discover_sets.py tuning SETS --data DATA --count 140
    python experiments/fit_ranking.py SETS

For each set, every polished candidate gets the F-measure of the sites that it would be reported
with. The script maximises the mean F of a candidate drawn by a softmax of the weighted terms, with
the bound's weight fixed. It prints the weights, and the mean F of the first candidate under them,
beside those of somcore/motifs/discovery/constants.py.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from somcore import Discover, read_fasta, read_key
from somcore.motifs.discovery import few
from somcore.motifs.discovery.constants import MERIT_WEIGHTS
from somcore.motifs.scoring import SiteScorer

TEMPERATURE = 1.5
RIDGE = 0.003
START = np.array([0.75, 0.25, 3, 4, 0])


def candidates(fasta: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's terms, and its F-measure."""
    records = read_fasta(fasta)
    with patch.object(few, "_ranked", wraps=few._ranked) as ranking:
        Discover(motifs=1).fit(records.sequences, support=False)
    # The first call ranks the starts, and the second the candidates for the first pick.
    pool, polisher, _ = ranking.call_args_list[1].args
    ranked, corpus = few._ranked(pool, polisher, None), polisher.corpus
    gaps = corpus.with_copies().hidden
    called = [few.call_sites(few._everywhere(each.motif, polisher, gaps)) for each in ranked]
    key = read_key(fasta.with_suffix(".sites.bed"), records)
    scores = SiteScorer(key.sites, corpus.lengths).score(list(map(corpus.sites, called)))
    return np.array([each.terms for each in ranked]), scores.f_measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", type=Path)
    sets = map(candidates, sorted(parser.parse_args().sets.glob("*.fa")))
    sets = [(terms, scores) for terms, scores in sets if len(terms)]

    def loss(change: np.ndarray) -> float:
        weights = (START + np.append(0, change)) / TEMPERATURE
        expected = sum(softmax(terms @ weights) @ scores for terms, scores in sets)
        return RIDGE * change @ change - expected

    fitted = START + np.append(0, minimize(loss, np.zeros(len(START) - 1)).x)
    for name, weights in {"fitted": fitted, "shipped": np.array([*MERIT_WEIGHTS.values()])}.items():
        first = np.mean([scores[(terms @ weights).argmax()] for terms, scores in sets])
        print(
            f"{name}: F {first:.3f},",
            dict(zip(MERIT_WEIGHTS, weights.round(2).tolist(), strict=True)),
        )


if __name__ == "__main__":
    main()
