"""Kernels that weigh every window of a `Corpus` as a possible site."""

import math
from typing import Any

import numpy as np

from somcore.jit import kernel
from somcore.motifs.discovery.background import HIDDEN
from somcore.simd import constant

# A window is ignored below this likelihood ratio, or these odds of being its segment's one site.
LEAST_RATIO, LEAST_ODDS = 2.0, 0.004
MISSING = 1.0  # What a site pays, in nats, for a column that would lie on a hidden letter.


@kernel("Tuple((i8[::1], f8[::1]))(u1[::1], f8[::1], i8[:, ::1], f8[:, ::1], i8)")
def scan(quads: Any, cumulative: Any, segments: Any, matrix: Any, strands: int) -> Any:
    """The windows that score well enough to be sites, in order, and their log likelihood ratios."""
    width, chunks = len(matrix), (len(matrix) + 3) // 4
    tables = np.zeros((chunks, 256, 2), np.float32)  # Four columns at a time, on each strand.
    for column in range(4 * chunks):
        # A table grows from its last column to its first, by putting a letter before each word.
        table, known, place = tables[column // 4], 1 << 2 * (column % 4), column ^ 3
        for letter in range(3, -1, -1):
            forward = backward = np.float32(0)
            if place < width:
                forward = np.float32(math.log(matrix[place, letter]))
                backward = np.float32(math.log(matrix[width - 1 - place, 3 - letter]))
            for word in range(known):
                table[letter * known + word, 0] = table[word, 0] + forward
                table[letter * known + word, 1] = table[word, 1] + backward

    room = 0
    for segment in range(len(segments)):
        room += 2 * (segments[segment, 1] - segments[segment, 0])
    codes, ratios, count = np.empty(room, np.int64), np.empty(room), 0
    for segment in range(len(segments)):
        begin, end, usable = segments[segment, 0], segments[segment, 1], segments[segment, 2]
        if usable < width:
            continue
        least = math.log(max(LEAST_RATIO, LEAST_ODDS * strands * (usable - width + 1)))
        for start in range(begin, min(end, len(quads) - 4 * chunks)):
            forward = backward = np.float32(0)
            for chunk in range(chunks):
                word = constant(quads, start + 4 * chunk)
                forward += tables[chunk, word, 0]
                backward += tables[chunk, word, 1]
            background = constant(cumulative, start + width) - constant(cumulative, start)
            if max(forward, backward) - background > least:
                for strand in range(strands):
                    codes[count] = 2 * start + strand
                    ratios[count] = (backward if strand else forward) - background
                    count += ratios[count] > least
    return codes[:count].copy(), ratios[:count].copy()


@kernel("void(u1[::1], i8[::1], f8[::1], i8[::1], f8[::1], f8[:, :, ::1])")
def leave_out(
    letters: Any, codes: Any, ratios: Any, counted: Any, weights: Any, prediction: Any
) -> None:
    """Make the ratios leave-one-out: remove what each ``counted`` window added to the matrix."""
    width, index = prediction.shape[1], 0
    for site in range(len(counted)):
        while index < len(codes) and codes[index] < counted[site]:
            index += 1
        if index == len(codes) or codes[index] != counted[site]:
            continue
        start, share = counted[site] >> 1, 1.0
        for column in range(width):
            letter = np.int64(letters[start + column])
            if counted[site] & 1:
                column, letter = width - 1 - column, 3 - letter
            drop = prediction[1, column, letter] / prediction[0, column, letter]
            share *= max(1 - weights[site] * drop, 0.01)
        ratios[index] += math.log(share)


@kernel("Tuple((f8[::1], f8, f8, i8))(i8[::1], f8[::1], i8[:, ::1], i8, i8, f8, f8)")
def layouts(
    codes: Any, ratios: Any, segments: Any, width: int, strands: int, occupancy: float, rate: float
) -> Any:
    """Each window's probability of being a site, summed over all layouts without overlaps.

    A segment has sites with probability ``occupancy``, and then a Poisson number at ``rate``, but
    not none. Also returns the log likelihood ratio of all the segments, the expected number of
    them with a site, and the number with room for one.
    """
    # growth[i] is the factor by which window i raises the summed odds of the layouts before it.
    growth, reached = np.empty(len(codes)), np.zeros(len(codes) + 1)
    clear, chances = np.empty(len(codes), np.int64), np.empty(len(codes))
    prior_odds = occupancy / math.expm1(rate)
    log_ratio, occupied, eligible, last = 0.0, 0.0, 0, 0
    for segment in range(len(segments)):
        if segments[segment, 2] < width:
            continue
        per_window = rate / (strands * (segments[segment, 2] - width + 1))
        first, product, log_total = last, 1.0, 0.0
        while last < len(codes) and codes[last] >> 1 < segments[segment, 1]:
            odds, other = per_window * math.exp(ratios[last]), last
            while other > first and (codes[other - 1] >> 1) + width > codes[last] >> 1:
                other -= 1
                odds /= growth[other]
            growth[last], clear[last] = 1 + odds, other
            product *= 1 + odds
            if product > 1e100:
                product, log_total = 1.0, log_total + math.log(product)
            last += 1
        log_total += math.log(product)
        empty = math.exp(-log_total)
        scaled = (1 - occupancy) * empty + prior_odds * (1 - empty)
        log_ratio += log_total + math.log(scaled)
        occupied += prior_odds * (1 - empty) / scaled
        eligible += 1

        reached[last] = prior_odds / scaled
        for index in range(last - 1, first - 1, -1):
            skipped = reached[index + 1] / growth[index]
            chances[index] = reached[index + 1] - skipped
            reached[index] += skipped
            reached[clear[index]] += chances[index]
        reached[last] = 0.0
    return chances, log_ratio, occupied, eligible


@kernel("Tuple((f8[:, ::1], f8[::1]))(u1[::1], f8[::1], i8[::1], f8[::1], i8, i8)")
def tally(letters: Any, cumulative: Any, codes: Any, weights: Any, width: int, flank: int) -> Any:
    """Count the letters in the sites' columns and ``flank`` more on each side.

    Also returns their log probability in the background.
    """
    span = width + 2 * flank
    by_strand = np.zeros((2, span, 5))  # ACGT and the background, as the forward strand reads.
    for site in range(len(codes)):
        start, weight, strand = (codes[site] >> 1) - flank, weights[site], codes[site] & 1
        site_letters, sums, totals = letters[start:], cumulative[start:], by_strand[strand]
        for offset in range(span):
            value = sums[offset + 1] - sums[offset]
            if value > HIDDEN / 2:
                totals[offset, 4] += weight * MISSING
            else:
                totals[offset, site_letters[offset]] += weight
                totals[offset, 4] += weight * value
    counts, background = np.empty((span, 4)), np.empty(span)
    for column in range(span):
        forward, reverse = by_strand[0, column], by_strand[1, span - 1 - column]
        background[column] = forward[4] + reverse[4]
        for letter in range(4):
            counts[column, letter] = forward[letter] + reverse[3 - letter]
    return counts, background
