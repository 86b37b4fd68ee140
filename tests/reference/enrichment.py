"""Scoring windows with a matrix, one letter at a time."""

import math

from somcore.sequences import reverse_complement


def window_scores(text, weights, both_strands):
    """{(start, is on the reverse strand): score}, for the windows without an unknown letter."""
    scores = {}
    for start in range(len(text) - len(weights) + 1):
        word = text[start : start + len(weights)]
        if set(word) <= set("ACGT"):
            for reverse, read in enumerate([word, reverse_complement(word)][: 1 + both_strands]):
                columns = zip(weights, read, strict=True)
                scores[start, reverse] = sum(row["ACGT".index(letter)] for row, letter in columns)
    return scores


def odds(text, weights, both_strands):
    return sum(map(math.exp, window_scores(text, weights, both_strands).values()))


def count_with_site(texts, weights, threshold, both_strands):
    return sum(
        any(score >= threshold for score in window_scores(text, weights, both_strands).values())
        for text in texts
    )


def spaced_words(text, half, span):
    """{start: its two halves joined}, for the windows whose halves have no unknown letter."""
    words = {
        start: text[start : start + half] + text[start + span - half : start + span]
        for start in range(len(text) - span + 1)
    }
    return {start: word for start, word in words.items() if set(word) <= set("ACGT")}
