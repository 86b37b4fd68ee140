import numpy as np

from somcore.families.clusters.labelling import Labeller, Votes
from somcore.families.encoded import Encoded
from somcore.families.search import Hits, WordIndex
from somcore.sequences import PROTEIN


def test_a_relative_outweighs_the_neurons_which_decide_without_one(evolver):
    evolve = evolver(PROTEIN)
    texts, classes = evolve.families([evolve.unrelated(80) for _ in range(3)], [10, 10, 1], 0.2)
    examples, votes = Encoded.of(texts, PROTEIN), Votes.of(100.0 * np.eye(3)[classes])
    index, decoys = WordIndex(examples, examples.composition()), Votes.of(np.zeros((1, 3)))
    labeller = Labeller.fit(
        classes, classes, hits=index.search_itself(), votes=votes, decoys=(Hits.none(), decoys)
    )

    hits = index.search(Encoded.of([evolve.relative(texts[-1], 0.2)], PROTEIN))
    assert labeller.judge(hits, Votes.of(100.0 * np.eye(3)[:1]))[0].tolist() == [2]
    assert labeller.judge(Hits.none(), Votes.of(100.0 * np.eye(3)[:1]))[0].tolist() == [0]
