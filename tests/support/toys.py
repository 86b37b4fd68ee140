"""Quick methods and small inputs for the analysis tests to sweep with the real engine."""

import numpy as np

import somsweep
from somcore.motifs.candidates import TrainedMap
from somcore.motifs.planted import markov_sequences, plant, random_matrix

AWKWARD = [
    "<script>alert(1)</script>",
    "=1+1",
    "a_b&c",
    "$x^2$|[%#~\\]",
    "NF-\N{GREEK SMALL LETTER KAPPA}B \u4e2d",
]


def _most_frequent(dataset, k, count, rng):
    """Words that recur with few mismatches, among a random few that were tried."""
    places = [(i, j) for i, text in enumerate(dataset.sequences) for j in range(len(text) - k + 1)]
    words = np.array([list(dataset.sequences[i][j : j + k].encode()) for i, j in places], np.uint8)
    found = []
    for word in words[rng.choice(len(words), count, replace=False)]:
        near = np.flatnonzero((words != word).sum(axis=1) <= k // 4)
        sites = [(places[n][0], places[n][1], places[n][1] + k, 1) for n in near]
        found.append(somsweep.Candidate(sites, len(sites) + rng.random(), node=len(found)))
    return sorted(found, key=lambda candidate: -candidate.score)


@somsweep.method("motifs", version=1)
def mapper(dataset, *, map_size: str = "3x3", k: int = 8, seed: int = 0):
    rows, columns = map(int, map_size.split("x"))
    rng = np.random.default_rng([seed, rows, k])
    found = _most_frequent(dataset, k, rows * columns, rng)
    hits = np.zeros(rows * columns)
    hits[[motif.node for motif in found]] = [len(motif.sites) for motif in found]
    hits = hits.reshape(rows, columns)
    return somsweep.Findings(found[:4], TrainedMap(hits, np.sqrt(hits), 5))


@somsweep.method("motifs", version=1)
def fixed(dataset):
    """Takes no axis at all, and refuses small inputs."""
    if len(dataset) < 9:
        raise somsweep.Refused("too few sequences")
    return _most_frequent(dataset, 9, 12, np.random.default_rng(0))[:2]


@somsweep.method("motifs", version=1)
def flaky(dataset, *, map_size: str = "3x3", k: int = 8, seed: int = 0):
    """Fails on one seed, and finds nothing on another."""
    if seed == 1 and map_size == "3x3":
        raise ValueError("<b>lost</b> the thread")
    return [] if seed == 2 else mapper(dataset, map_size=map_size, k=k, seed=seed + 7)


def train(*, rate: float, depth: int, seed: int):
    """A user's own function, with a scalar and an array among its results."""
    rng = np.random.default_rng([seed, depth, int(rate * 1000)])
    loss = (np.log10(rate) + 2) ** 2 + 1 / depth + rng.normal(0, 0.1)
    return {"loss": loss, "curve": (("epoch",), loss + 2 / np.arange(1, 6))}


def planted(folder, name, count=10, widths=(10,), seed=0, **entry):
    """Write a dataset with a motif of each width, and return its entry for a spec."""
    matrices = {f"tf{width}": random_matrix(width, 0.97, seed=seed + width) for width in widths}
    made = plant(markov_sequences(count, 70, seed=seed), matrices, both_strands=False, seed=seed)
    fasta, bed = folder / f"{name}.fa", folder / f"{name}.bed"
    made.write(fasta, bed)
    return {"sequences": str(fasta), "sites": str(bed), **entry}
