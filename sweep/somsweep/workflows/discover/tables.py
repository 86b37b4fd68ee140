"""The tables of a discovery: its motifs, what was set aside, and the known motifs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from somcore.motifs.files import Motif

if TYPE_CHECKING:
    from somcore.motifs.discovery.consensus import Discovered
    from somcore.motifs.enrichment.centrality import Centrality
    from somcore.motifs.known.enrichment import Enriched
    from somcore.motifs.known.matching import Match

_SHARES = ["input_share", "control_share", "fold"]
_IUPAC = "-ACMGRSVTWYHKDBN"  # By a bit for each of ACGT.


def motif_table(
    found: "Mapping[str, Discovered]",
    centralities: "Mapping[str, Centrality]",
    matches: "Mapping[str, list[Match]] | None",
) -> pd.DataFrame:
    columns = ["motif", "consensus", "width", "sites", "support", "p_value", "significant"]
    columns += ["sequences", "evidence", *_SHARES, "central_share", "central_p_value"]
    rows = [
        [
            name,
            consensus_of(motif),
            len(motif.matrix),
            len(motif.sites),
            round(motif.support, 3),
            *_rounded([motif.p_value]),
            motif.significant,
            motif.sequences,
            round(motif.evidence, 1),
            *_rounded([motif.input_share, motif.control_share, motif.fold], 4),
            *_rounded(centralities.get(name, (np.nan, np.nan))),
        ]
        for name, motif in found.items()
    ]
    if matches is not None:
        columns += ["match", "match_id", "match_p_value", "match_e_value", "other_matches"]
        columns += ["match_taxon"]
        rows = [row + _match_row(each) for row, each in zip(rows, matches.values(), strict=True)]
    return pd.DataFrame(rows, columns=columns)


def set_aside_table(patterns: "Sequence[Discovered]") -> pd.DataFrame:
    rows = [
        [
            consensus_of(each),
            str(each.reason),
            len(each.sites),
            *_rounded([each.input_share, each.control_share, each.fold], 4),
            *_rounded([each.p_value]),
        ]
        for each in patterns
    ]
    return pd.DataFrame(rows, columns=["consensus", "reason", "sites", *_SHARES, "p_value"])


def known_table(enriched: "Sequence[Enriched]") -> pd.DataFrame:
    columns = ["motif", "id", "taxon", "group", "group_id", "threshold", "sequences"]
    columns += ["control_sequences", *_SHARES, "p_value", "q_value"]
    rows = [
        [
            *_names(each.motif),
            each.motif.taxon,
            *_names(each.group),
            round(each.threshold, 4),
            each.hits,
            each.control_hits,
            *_rounded([each.shares.input, each.shares.control, each.shares.fold], 4),
            *_rounded([each.p_value, each.q_value]),
        ]
        for each in enriched
    ]
    return pd.DataFrame(rows, columns=columns)


def consensus_of(motif: "Discovered") -> str:
    """In IUPAC letters, by Cavener's (1987) rules. Biopython has them too, but loads slowly."""
    return "".join(map(_degenerate, (motif.matrix * len(motif.sites)).tolist()))


def _degenerate(counts: list[float]) -> str:
    letters = sorted(range(4), key=counts.__getitem__, reverse=True)
    first, second, third, last = (counts[letter] for letter in letters)
    if first > max(second + third + last, 2 * second):
        allowed = 1
    elif 4 * (first + second) > 3 * (first + second + third + last):
        allowed = 2
    else:
        allowed = 4 if last else 3
    return _IUPAC[sum(1 << letter for letter in letters[:allowed])]


def _match_row(matches: "list[Match]") -> list[Any]:
    if not matches:
        return ["", "", np.nan, np.nan, "", ""]
    best, *others = matches
    figures = _rounded([best.p_value, best.e_value])
    return [
        *_names(best.known),
        *figures,
        "; ".join(each.label for each in others),
        best.known.taxon,
    ]


def _names(motif: Motif) -> tuple[str, str]:
    return motif.alias or motif.name, motif.name


def _rounded(values: Iterable[float], digits: int = 3) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
