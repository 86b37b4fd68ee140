"""A user's rule for choosing a motif among the nodes of READ's map; see read-rescoring.toml."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import somsweep
from somcore.sequences import encode

_PSEUDOCOUNT = 0.01


@somsweep.method("motifs", needs={"trained": "read"})
def rescore(dataset, *, trained, support: float, contrast: bool):
    """The best node by information content times hits ** support, with a site in each sequence.

    With ``contrast``, information is measured against the dataset's own letters, not uniform ones.
    """
    hits = np.asarray(trained["neuron"].columns["hits"])
    columns = trained["node_matrix"].columns
    matrices = np.stack([columns[base] for base in "ACGT"], axis=1).reshape(len(hits), -1, 4)
    matrices = (matrices + _PSEUDOCOUNT) / (1 + 4 * _PSEUDOCOUNT)
    counts = np.bincount(encode("".join(dataset.sequences)), minlength=4)[:4]
    letters = (counts + counts[::-1]) / (2 * counts.sum()) if contrast else 0.25
    weights = np.log2(matrices / letters)
    merits = (matrices * weights).sum(axis=(1, 2)) * hits**support * (hits > 0)
    node = int(merits.argmax())
    sites = [
        (number, *_best_site(text, weights[node]))
        for number, text in enumerate(dataset.sequences)
        if len(text) >= len(weights[node])
    ]
    return [somsweep.Candidate(sites, float(merits[node]), node=node)]


def _best_site(text, weights):
    width = len(weights)
    windows = sliding_window_view(encode(text), width)
    # A fifth column, of zeros, scores the unknown letter.
    strands = [np.pad(matrix, [(0, 0), (0, 1)]) for matrix in (weights, weights[::-1, ::-1])]
    scores = np.array([matrix[np.arange(width), windows].sum(axis=1) for matrix in strands])
    strand, start = np.unravel_index(scores.argmax(), scores.shape)
    return int(start), int(start) + width, "+-"[strand]
