"""The baseline of families-accuracy.toml: k-means on k-mer counts, with a centre per neuron."""

import math

from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize

import somsweep
from somcore.settings import MapSize, map_shape
from somsweep.problems.families import FamilyDataset, Placement


@somsweep.method("families", version=1)
def kmeans(
    dataset: FamilyDataset, *, most_words: int = 400, map_size: MapSize = "6x8", seed: int = 0
) -> Placement:
    k = max(k for k in range(1, 14) if len(dataset.letters) ** k <= most_words)
    counter = CountVectorizer(analyzer="char", ngram_range=(k, k))
    counts = dataset.shared(
        ("k-mers", k), lambda: normalize(counter.fit_transform(dataset.require_sequences()))
    )
    model = KMeans(math.prod(map_shape(map_size)), n_init=1, random_state=seed)
    model.fit(counts[dataset.training])
    return Placement(model.predict(counts), distances=pairwise_distances(model.cluster_centers_))
