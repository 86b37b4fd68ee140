"""Fit the distributions of the best statistics that `discover` finds in sequences without a motif.

    python experiments/benchmarks/discover_sets.py tuning-null SETS --data DATA --count 150
    python experiments/fit_null.py SETS

The script prints each set's best bound or best count, and then BOUND_NULL and COUNT_NULL of
somcore/motifs/discovery/significance.py: Gumbel distributions whose locations depend on the sizes
of input and control.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.stats import gumbel_r

from somcore import Discover, read_fasta
from somcore.motifs.discovery import significance


def best_statistic(fasta: Path) -> tuple[str, list[float]]:
    """The name of the statistic that decides in this set; and its best value, then its terms."""
    control_file = fasta.with_suffix(".control.fasta")
    control = read_fasta(control_file).sequences if control_file.exists() else None
    with (
        patch.object(significance, "of_count", wraps=significance.of_count) as counts,
        patch.object(significance, "of_bound", wraps=significance.of_bound) as bounds,
    ):
        Discover(motifs=1).fit(read_fasta(fasta).sequences, control, support=False)
    if control or not bounds.called:
        seen = [call.args for call in counts.call_args_list]
        seen = [each for each in seen if not control or each[1].strata.allowance == 1]
        fisher, contrast = max(seen, key=lambda each: each[0])
        return "COUNT_NULL", [fisher, *significance.count_terms(contrast)]
    bound, *sizes = max(call.args for call in bounds.call_args_list)
    return "BOUND_NULL", [bound, *significance.bound_terms(*sizes)]


def fit(best: np.ndarray, terms: np.ndarray) -> str:
    free = minimize(
        lambda free: -gumbel_r.logpdf(best, terms @ free[1:], np.exp(free[0])).sum(),
        [1, *np.linalg.lstsq(terms, best)[0]],
    ).x
    return f"Gumbel({np.exp(free[0]):.2f}, {tuple(free[1:].round(2).tolist())})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", type=Path)
    rows: dict[str, list[list[float]]] = {"BOUND_NULL": [], "COUNT_NULL": []}
    for fasta in sorted(parser.parse_args().sets.glob("*.fa")):
        name, row = best_statistic(fasta)
        rows[name].append(row)
        print(fasta.stem, name, *np.round(row, 2), sep="\t", flush=True)
    for name, table in rows.items():
        print(name, "=", fit(np.array(table)[:, 0], np.array(table)[:, 1:]))


if __name__ == "__main__":
    main()
