"""Generate the collections on which `somsweep discover` is tuned and measured.

    python experiments/benchmarks/discover_sets.py final OUT --data DATA

`tuning` and `final` plant JASPAR matrices (needs pyjaspar) in real promoters. They differ in their
seeds and share no matrix. `null` and `tuning-null` have no motif. Their six kinds take turns: few
and many Markov sequences without a control; promoters and peaks with a control of 50 to 5,000 from
the same pool; and promoters drawn with a lean towards high GC, CpG or length, against the others.
`three` plants three matrices of 14 bits or more in 20 promoters of 500 bases, a site of each
in each.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
from Bio import SeqIO

from somcore import read_fasta
from somcore.motifs.planted import Planted, markov_sequences, plant

SEEDS = {"tuning": 1, "final": 2, "tuning-null": 3, "null": 4, "three": 8}
POOLS = [
    "ecoli_intergenic",
    "yeast_promoters",
    "human_promoters",
    "ecoli_intergenic",
    "yeast_promoters",
    "mouse_promoters",
    "human_core_promoters",
]
PEAKS = ["CEBPA", "TFAP2A", "USF1"]
NULLS = ["few", "many", "promoters", "peaks", "lean", "lean"]
LEANS = {
    "GC": lambda text: text.count("G") + text.count("C"),
    "CpG": lambda text: text.count("CG"),
    "length": len,
}
MOST_BASES = 20_000


@cache
def promoters(data: Path, pool: str) -> list[str]:
    texts = (str(record.seq) for record in SeqIO.parse(data / "background" / f"{pool}.fa", "fasta"))
    return [text for text in texts if len(text) >= 100 and "N" not in text]


@cache
def jaspar(half: int) -> dict[int, list[tuple[str, np.ndarray]]]:
    """Every second matrix of JASPAR CORE, by width."""
    from pyjaspar import jaspardb

    motifs = jaspardb(release="JASPAR2022").fetch_motifs(collection="CORE")
    by_width = {}
    for motif in sorted(motifs, key=lambda motif: motif.matrix_id)[half::2]:
        counts = np.array([motif.counts[letter] for letter in "ACGT"], float).T
        matrix = counts / counts.sum(axis=1, keepdims=True)
        by_width.setdefault(len(matrix), []).append((motif.matrix_id, matrix))
    return by_width


@cache
def peaks(data: Path, name: str) -> tuple[str, ...]:
    return read_fasta(data / "chipseq" / f"{name}.fa.gz").sequences


def log_uniform(low: int, high: int, rng: np.random.Generator) -> int:
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_promoters(
    data: Path, number: int, rng: np.random.Generator, others: int = 0
) -> tuple[list[str], list[str]]:
    """5 to 100 promoters cut to 100 to 800 bases, and up to so many ``others``."""
    pool = promoters(data, POOLS[number % len(POOLS)])
    count = log_uniform(5, 100, rng)
    length = min(log_uniform(100, 800, rng), MOST_BASES // count)
    chosen = [pool[index][-length:] for index in rng.permutation(len(pool))[: count + others]]
    return chosen[:count], chosen[count:]


def planted_set(data: Path, collection: str, number: int) -> Planted:
    rng = np.random.default_rng([SEEDS[collection], number])
    background, _ = draw_promoters(data, number, rng)
    choices = jaspar(SEEDS[collection] % 2)[rng.integers(6, 23)]
    name, matrix = choices[rng.integers(len(choices))]
    noise = rng.uniform(0, 0.15)  # From the matrix as published to a much weaker one.
    without, further = rng.uniform(0, 0.4), rng.uniform(0, 0.4)
    chances = further ** np.arange(3)
    return plant(
        background,
        {name: (1 - noise) * matrix + noise / 4},
        sites_per_sequence=[without, *((1 - without) * chances / chances.sum())],
        seed=rng,
    )


def three_factor_set(data: Path, number: int) -> Planted:
    rng = np.random.default_rng([SEEDS["three"], number])
    pool = promoters(data, ["yeast_promoters", "human_promoters"][number % 2])
    pool = [text[-500:] for text in pool if len(text) >= 500]
    sharp = [
        (name, matrix)
        for width in range(8, 23)
        for name, matrix in jaspar(0)[width]
        if (matrix * np.log2(4 * matrix + 1e-9)).sum() >= 14
    ]
    matrices = dict(sharp[index] for index in rng.permutation(len(sharp))[:3])
    return plant([pool[index] for index in rng.permutation(len(pool))[:20]], matrices, seed=rng)


def null_set(data: Path, collection: str, number: int) -> tuple[list[str], list[str]]:
    """Sequences without a motif, and their control (empty for generated ones)."""
    rng = np.random.default_rng([SEEDS[collection], number])
    others, (turn, kind) = log_uniform(50, 5000, rng), divmod(number, len(NULLS))
    if NULLS[kind] == "peaks":
        pool, count = peaks(data, PEAKS[turn % len(PEAKS)]), log_uniform(50, 1500, rng)
        chosen = [pool[index] for index in rng.permutation(len(pool))[: count + others]]
        return chosen[:count], chosen[count:]
    if NULLS[kind] == "lean":
        return leaning(
            data,
            list(LEANS)[(2 * turn + kind) % len(LEANS)],
            log_uniform(30, 600, rng),
            others,
            rng,
        )
    sequences, control = draw_promoters(data, turn, rng, others)
    if NULLS[kind] == "promoters":
        return sequences, control
    count, length = len(sequences), max(map(len, sequences))
    if NULLS[kind] == "many":
        count = log_uniform(200, 2000, rng)
        length = log_uniform(40, 200_000 // count, rng)
    return list(markov_sequences(count, length, like=control[:300], seed=rng)), []


def leaning(
    data: Path, feature: str, count: int, others: int, rng: np.random.Generator
) -> tuple[list[str], list[str]]:
    """Promoters whose odds of being drawn rise by e for each standard deviation of a feature."""
    if feature == "length":
        pool = promoters(data, "yeast_promoters")
    else:
        pool = read_fasta(data / "hard" / "inactive_promoters.fa.gz").sequences
    values = np.array(list(map(LEANS[feature], pool)))
    order = np.argsort(-values / values.std() - rng.gumbel(size=len(pool)))
    control = rng.permutation(order[count:])[:others]
    return [pool[index] for index in order[:count]], [pool[index] for index in control]


def write_fasta(path: Path, sequences: list[str]) -> None:
    path.write_text("".join(f">seq{n}\n{text}\n" for n, text in enumerate(sequences, 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collection", choices=SEEDS)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for number in range(options.count):
        stem = options.out / f"set{number:03}"
        if options.collection.endswith("null"):
            sequences, control = null_set(options.data, options.collection, number)
            write_fasta(stem.with_suffix(".fa"), sequences)
            if control:
                write_fasta(stem.with_suffix(".control.fasta"), control)
            continue
        if options.collection == "three":
            planted = three_factor_set(options.data, number)
        else:
            planted = planted_set(options.data, options.collection, number)
        planted.write(stem.with_suffix(".fa"), stem.with_suffix(".sites.bed"))


if __name__ == "__main__":
    main()
