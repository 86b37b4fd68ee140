"""The forward pass of a profile HMM (Krogh et al. 1994) amid background, a cell at a time."""

import numpy as np


def log_odds(odds, transitions, flank, partial, sequence):
    columns, flank = len(odds), min(flank, 1 / len(sequence))
    odds = np.column_stack([odds, np.ones(columns)])
    mm, mi, md, im, ii, dm, dd = transitions.T
    entries, exits = np.full((2, columns), partial / columns)
    entries[0] += 1 - partial
    exits[-1] += 1 - partial
    match, insert, delete = np.zeros((3, columns))
    begin, outside, logged = 1.0, flank, 0.0
    for letter in sequence:
        arriving = np.r_[0, (match * mm + insert * im + delete * dm)[:-1]] + begin * entries
        match, insert = arriving * odds[:, letter], match * mi + insert * ii
        for k in range(1, columns):
            delete[k] = match[k - 1] * md[k - 1] + delete[k - 1] * dd[k - 1]
        so_far = outside + match @ exits
        begin = outside = (outside + flank * (match @ exits)) / so_far
        match, insert, delete = match / so_far, insert / so_far, delete / so_far
        logged += np.log(so_far)
    return logged


def summed_local_odds(odds, gap_open, gap_extend, sequence):
    """The log of the odds summed over all local alignments, with the same gaps in every column."""
    odds = np.column_stack([odds, np.ones(len(odds))]) * (1 - 2 * gap_open)
    match, insert, delete = np.zeros((3, len(sequence) + 1, len(odds) + 1))
    for t, letter in enumerate(sequence, 1):
        for k in range(1, len(odds) + 1):
            closing = (insert[t - 1, k - 1] + delete[t - 1, k - 1]) * (1 - gap_extend)
            match[t, k] = (1 + match[t - 1, k - 1] + closing) * odds[k - 1, letter]
            insert[t, k] = match[t - 1, k] * gap_open + insert[t - 1, k] * gap_extend
            delete[t, k] = match[t, k - 1] * gap_open + delete[t, k - 1] * gap_extend
    return np.log(match.sum())


def best_alignment_score(odds, transitions, partial, sequence):
    """Viterbi's log-odds of one pass through the profile, flanks being free."""
    emissions = np.log(np.column_stack([odds, np.ones(len(odds))]))
    mm, mi, md, im, ii, dm, dd = np.log(transitions.T)
    entries, exits = np.full((2, len(odds)), np.log(partial / len(odds)))
    entries[0] = exits[-1] = np.log(1 - partial + partial / len(odds))
    best, (match, insert, delete) = -np.inf, np.full((3, len(odds)), -np.inf)
    for letter in sequence:
        arriving = np.r_[-np.inf, np.max([match + mm, insert + im, delete + dm], axis=0)[:-1]]
        insert = np.maximum(match + mi, insert + ii)
        match = np.maximum(arriving, entries) + emissions[:, letter]
        for k in range(1, len(odds)):
            delete[k] = max(match[k - 1] + md[k - 1], delete[k - 1] + dd[k - 1])
        best = max(best, (match + exits).max())
    return best
