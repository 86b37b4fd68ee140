"""The reader's words for what the commands and the cube call by short names."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from somsweep.render.annotated_table import listing

_METRICS = {"f_measure": "F-measure", "log_likelihood": "log likelihood"}
_METRIC_MEANINGS = {
    "f_measure": "How well a motif's sites match the known sites: the harmonic mean of precision "
    "and recall, from 0 (no match) to 1 (perfect).",
    "precision": "The share of a motif's sites that are known sites.",
    "recall": "The share of the known sites that a motif finds.",
}
_METHODS = {
    "read": "READ, a motif finder on a fuzzy self-organizing map",
    "read_s": "READ on a standard (crisp) self-organizing map",
    "read_f": "READ with fuzzy c-means clustering in place of a map",
    "sombrero": "a reconstruction of the motif finder SOMBRERO",
    "somea": "a reconstruction of the motif finder SOMEA",
    "discover_cell": "one of the searches that `somsweep discover` combines",
    "sohmmm": "a self-organizing map of hidden Markov models",
    "sohmmm_profile": "a self-organizing map of profile hidden Markov models",
    "composite_hmm": "competing profile hidden Markov models, without a map's neighbourhood",
}
_HEADINGS = {
    "algorithm": "method",
    "cells": "runs",
    "f_measure": "F-measure",
    "worst regret": "furthest behind",
    "between labels of": "between runs that differ in",
}


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric)


def in_plain_words(text: str) -> str:
    return re.sub(r"\b(algorithm|f_measure)\b", lambda found: _HEADINGS[found[0]], text)


def with_plain_headings(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=_HEADINGS)


def label_text(label: object) -> str:
    return f"{label:.6g}" if isinstance(label, float) else str(label)


def setting_name(parameters: Mapping[str, object]) -> str:
    """Such as ``read with map_size = 10x10 and k = 12``."""
    given = {name: value for name, value in parameters.items() if not pd.isna(value)}
    method = str(given.pop("algorithm", ""))
    values = listing((f"{name} = {label_text(value)}" for name, value in given.items()), 12)
    return " with ".join(filter(None, [method, values]))


def described_methods(methods: Iterable[str]) -> dict[str, str]:
    """What each of the built-in ones is."""
    return {name: _METHODS[name] for name in methods if name in _METHODS}


def glossary(metric: str | None, repeats: str, motifs: bool) -> dict[str, str]:
    terms = {
        "run": "One method, run once on one dataset with one setting. The commands call it a cell.",
        "setting": "A method with one value of each of its parameters.",
        "repeats": f"Runs that differ only in {repeats}. They show how much is down to chance.",
    }
    if metric in _METRIC_MEANINGS and motifs:
        terms[metric_name(metric)] = _METRIC_MEANINGS[metric]
    if motifs:
        terms["k"] = "The width of the motif that a run looks for; w is the known motif's width."
        terms["top, best"] = (
            "Which of a run's motifs is judged: the one that the method itself ranks first (top), "
            "or the one closest to the known sites (best)."
        )
    return terms
