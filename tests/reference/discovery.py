"""The model behind `discover`, written plainly: by enumeration where a kernel recurses."""

import math
from itertools import combinations, pairwise, product

import numpy as np
from scipy.special import gammaln

from somcore.motifs.discovery import background, columns


def window(letters, code, width):
    forward = letters[code // 2 : code // 2 + width].astype(int)
    return 3 - forward[::-1] if code % 2 else forward


def log_ratio(corpus, code, matrix):
    """Of one window, under the matrix against the background."""
    span = slice(code // 2, code // 2 + len(matrix))
    if corpus.hidden[span].any():
        return -math.inf
    chances = matrix[range(len(matrix)), window(corpus.letters, code, len(matrix))]
    return np.log(chances).sum() - corpus.background[span].sum(dtype=float)


def posterior(codes, ratios, width, windows, occupancy, rate):
    """One sequence's site probabilities and likelihood ratio, over every layout of sites."""
    total, chances = 1 - occupancy, np.zeros(len(codes))
    for count in range(1, len(codes) + 1):
        for layout in map(list, combinations(range(len(codes)), count)):
            if all(b // 2 - a // 2 >= width for a, b in pairwise(codes[layout])):
                prior = occupancy / math.expm1(rate) * (rate / windows) ** count
                weight = prior * math.exp(ratios[layout].sum())
                total += weight
                chances[layout] += weight
    return chances / total, math.log(total)


def by_component(counts, prior):
    """The probability of a column's letters under each Dirichlet, times its share of its kind."""
    alpha = prior[0][columns.LEVEL, range(4)]
    log_beta = lambda a: gammaln(a).sum(axis=1) - gammaln(a.sum(axis=1))  # noqa: E731
    return columns.SHARE * np.exp(log_beta(alpha + counts) - log_beta(alpha))


def log_marginal(counts, prior):
    """Of a motif's columns, over every path of kinds."""
    kinds = [np.bincount(columns.KIND, by_component(column, prior)) for column in counts]
    total = 0.0
    for path in product(range(columns.KINDS), repeat=len(counts)):
        steps = [columns.TRANSITIONS[a, b] for a, b in pairwise(path)]
        emitted = [column[kind] for column, kind in zip(kinds, path, strict=True)]
        total += columns.FIRST[path[0]] * math.prod(steps) * math.prod(emitted)
    return math.log(total)


def next_letter(counts, prior):
    """The predictive distribution of one column on its own."""
    weights = columns.FIRST[columns.KIND]
    after = [weights @ by_component(counts + extra, prior) for extra in np.eye(4)]
    return np.array(after) / (weights @ by_component(counts, prior))


def background_chances(text, training):
    """Each letter's probability given those before it, for one sequence free of gaps."""

    def count(word):
        return sum(each.startswith(word, at) for each in training for at in range(len(each)))

    overall = np.array([count(letter) + 1 for letter in "ACGT"], float)
    overall /= overall.sum()
    chances = []
    for at, letter in enumerate(text):
        is_it, row = np.array([other == letter for other in "ACGT"]), overall
        for order in range(1, min(at, background.ORDER) + 1):
            seen = [count(text[at - order : at] + other) for other in "ACGT"] - is_it.astype(int)
            row = (seen + background.SHRINKAGE * row) / (seen.sum() + background.SHRINKAGE)
        near = text[max(at - background.REACH, 0) : at + background.REACH + 1]
        local = [near.count(other) for other in "ACGT"] - is_it.astype(int)
        row = row * (local + background.LOCAL_SHRINKAGE * overall) / overall
        chances.append(row[is_it].item() / row.sum())
    return np.array(chances)
