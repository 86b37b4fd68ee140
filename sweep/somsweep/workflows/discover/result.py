"""What ``discover`` returns: the motifs as tables, as Biopython objects and as files' text."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from somcore.formats.bed import STRAND_SIGNS, bed_row
from somcore.formats.text import some_of
from somcore.motifs.discovery.settings import SIGNIFICANT
from somcore.motifs.files import Motif, format_meme
from somcore.motifs.peak_windows import Peaks
from somcore.motifs.sites import site_letters
from somcore.sequences import Sequences
from somsweep.render.table_formats import format_table
from somsweep.workflows.discover import tables

if TYPE_CHECKING:
    from somcore.motifs.discovery.consensus import Discovered
    from somcore.motifs.enrichment.centrality import Centrality
    from somcore.motifs.known.enrichment import Enriched
    from somcore.motifs.known.matching import Match

CENTRAL = 0.01  # With a p-value below this, a motif is said to gather at the centre.
ONE_LENGTH = 0.9  # Records are windows if this share of them have the same length.
_SITE_COLUMNS = ["sequence", "start", "end", "motif", "confidence", "strand", "letters"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Discovery:
    """The motifs of one input, best first, as `discover` returns them.

    Most of it is read through `table`, `motifs`, `sites`, `set_aside` and `known`.

    Attributes
    ----------
    found : dict
        Each motif's matrix, sites and evidence, by its name.
    patterns : list
        The same for the enriched patterns that were set aside.
    asked : int
        How many motifs were asked for.
    cells : pandas.DataFrame
        The labels of the cells that were combined.
    records : Sequences
        What was searched.
    composition : array of shape (4,)
        Its frequencies of ACGT.
    both_strands : bool
        Whether both strands were searched.
    controlled : bool
        Whether there was a control.
    held_out : bool
        Whether there were enough sequences to test the motifs on a part that the search never saw.
    peaks : Peaks or None
        The peaks that the records were cut from.
    matches : dict or None
        Each motif's best matches, if known motifs were given.
    enriched : list or None
        Each known motif's counts, if any were given.

    Examples
    --------
    >>> import somsweep
    >>> from somcore import markov_sequences, plant, random_matrix
    >>> planted = plant(markov_sequences(14, 60), {"m": random_matrix(12, 0.95)})
    >>> found = somsweep.discover(planted.sequences, effort="quick", motifs=1, progress=False)
    >>> found.verdict
    '1 motif is significant (p < 0.05).'
    """

    found: "dict[str, Discovered]"
    patterns: "list[Discovered]"
    asked: int
    cells: pd.DataFrame
    records: Sequences
    composition: np.ndarray
    both_strands: bool
    controlled: bool
    held_out: bool
    peaks: Peaks | None = None
    matches: "dict[str, list[Match]] | None" = None
    enriched: "list[Enriched] | None" = None

    @cached_property
    def motifs(self) -> list[Any]:
        """As ``Bio.motifs.Motif`` objects."""
        return [
            Motif(name, motif.matrix, len(motif.sites)).to_biopython()
            for name, motif in self.found.items()
        ]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each motif, as in motifs.tsv."""
        return tables.motif_table(self.found, self._centralities(), self.matches)

    @cached_property
    def set_aside(self) -> pd.DataFrame:
        """A row for each enriched pattern that is not called a motif, as in set_aside.tsv."""
        return tables.set_aside_table(self.patterns)

    @cached_property
    def known(self) -> pd.DataFrame | None:
        """A row for each known motif, most enriched first, as in known.tsv; None without any."""
        return None if self.enriched is None else tables.known_table(self.enriched)

    @cached_property
    def sites(self) -> pd.DataFrame:
        """A row for each site; in genome coordinates if the input was peaks."""
        rows = [
            (sequence, start, end, name, confidence, STRAND_SIGNS[strand], letters)
            for sequence, start, end, name, confidence, strand, letters in self._site_rows
        ]
        return pd.DataFrame(rows, columns=_SITE_COLUMNS)

    @cached_property
    def support(self) -> pd.DataFrame:
        """For each label of each axis, the share of its cells that found each motif."""
        found_by = pd.DataFrame({name: motif.found_by for name, motif in self.found.items()})
        shares = {
            axis: found_by.groupby(labels, sort=False).mean()
            for axis, labels in self.cells.items()
            if labels.nunique() > 1 and self.found
        }
        return pd.concat(shares, names=["axis", "label"]) if shares else found_by[:0]

    @property
    def verdict(self) -> str:
        """The answer in a sentence or two."""
        count = sum(motif.significant for motif in self.found.values())
        guesses = len(self.found) - count
        if not count:
            listed = "Those listed are best guesses, which chance could have given."
            rest = listed if guesses else "There is not even a guess."
            return f"No motif is significant (p < {SIGNIFICANT}). {rest}"
        subject = "1 motif is" if count == 1 else f"{count} motifs are"
        rest = ["", " The last is only a guess.", " The others are only guesses."][min(guesses, 2)]
        return f"{subject} significant (p < {SIGNIFICANT}).{rest}"

    @property
    def shortfall(self) -> str:
        """Why there are fewer motifs than were asked for; empty if there are not."""
        if len(self.found) >= self.asked:
            return ""
        if self.held_out:
            cause = "no further pattern held up in the held-out sequences"
        else:
            cause = "every other candidate was a repeat, a part of these, or too unstable to report"
        return f"{len(self.found)} of the {self.asked} motifs asked for: {cause}."

    @property
    def compared_with(self) -> str:
        """What the shares of the control refer to."""
        return "the control" if self.controlled else "shuffles of the input"

    @property
    def p_value_note(self) -> str:
        """How the p-values were got, in a sentence."""
        if self.held_out:
            margin = "" if self.controlled else ", and asks for 1.5 times as many as they have"
            return (
                "The p-value counts sites in a quarter of the sequences, which the search never "
                f"saw, against {self.compared_with}{margin}."
            )
        control = ", allowing for its sites in the control" if self.controlled else ""
        return (
            "The p-value is the chance that a whole search finds so good a motif in random "
            f"sequences with the same short words as the input{control}."
        )

    def summary(self) -> pd.DataFrame:
        """Word the main columns of `table` for a reader.

        Returns
        -------
        pandas.DataFrame
            A row for each motif, mostly of text.
        """
        table = self.table
        shown = table[["motif", "consensus", "width", "sites"]].assign(
            sequences=[f"{count:,} of {len(self.records):,}" for count in table["sequences"]],
            **_worded_shares(table, self.controlled),
            support=[f"{share:.0%}" for share in table["support"]],
            p_value=[f"{p_value:.2g}" for p_value in table["p_value"]],
            verdict=["significant" if each else "guess" for each in table["significant"]],
        )
        if table["central_p_value"].notna().any():
            shown["central"] = np.where(table["central_p_value"] < CENTRAL, "yes", "no")
        if self.matches is None:
            return shown
        matches = zip(table["match"], table["match_taxon"], table["match_e_value"], strict=True)
        return shown.assign(
            match=[
                name and f"{name} ({taxon and taxon + ', '}E = {e:.1g})"
                for name, taxon, e in matches
            ]
        )

    def files(self) -> dict[str, str]:
        """Format the output files, but for the report.

        Returns
        -------
        dict
            The text of each file, by its name.
        """
        bed = (
            bed_row(record, start, end, name, round(1000 * chance), strand)
            for record, start, end, name, chance, strand, _ in self._site_rows
        )
        return {
            "motifs.meme": meme_text(self, self.found),
            "motifs.tsv": format_table(self.table, "tsv"),
            "sites.bed": "".join(bed),
            "sites.tsv": format_table(self.sites.round({"confidence": 3}), "tsv"),
            "set_aside.tsv": format_table(self.set_aside, "tsv"),
        } | ({} if self.known is None else {"known.tsv": format_table(self.known, "tsv")})

    def __repr__(self) -> str:
        parts = [self.verdict, format_table(self.summary(), "text") if self.found else ""]
        parts.append(self.shortfall)
        if self.patterns:
            table = self.set_aside
            shown = table[["consensus"]].assign(
                input=[f"{share:.1%}" for share in table["input_share"]],
                **_worded_shares(table, self.controlled),
                reason=table["reason"],
            )
            parts.append(f"Enriched, but set aside:\n{format_table(shown, 'text')}")
        if (known := self.known) is not None:
            groups = known[known["q_value"] < SIGNIFICANT].drop_duplicates("group_id")["group"]
            parts.append(
                f"Known motifs enriched (q < {SIGNIFICANT}), by group: {some_of(groups) or 'none'}"
            )
        return "\n\n".join(part.rstrip() for part in parts if part)

    def _centralities(self) -> "dict[str, Centrality]":
        """For each motif, if there are summits or the records are windows of one length."""
        from somcore.motifs.enrichment.centrality import centrality

        lengths, summits = np.array([len(text) for text in self.records.sequences]), None
        if self.peaks:
            summits = [
                [window.from_genome(summit, summit + 1)[0] for summit in window.summits]
                for window in self.peaks.windows
            ]
        elif np.mean(lengths == np.median(lengths)) < ONE_LENGTH:
            return {}
        return {name: centrality(each.sites, lengths, summits) for name, each in self.found.items()}

    @cached_property
    def _site_rows(self) -> list[tuple[Any, ...]]:
        ids, rows = self.records.ids, list[tuple[Any, ...]]()
        for name, motif in self.found.items():
            if self.peaks:
                places = self.peaks.in_genome(motif.sites)
            else:
                places = [(ids[row], *rest) for row, *rest in motif.sites.tolist()]
            letters = site_letters(motif.sites, self.records.sequences)
            rows += [
                (sequence, start, end, name, confidence, strand, text)
                for (sequence, start, end, strand), confidence, text in zip(
                    places, motif.confidence.tolist(), letters, strict=True
                )
            ]
        return rows


def meme_text(discovery: Discovery, names: Container[str]) -> str:
    """A MEME file of the motifs with these names."""
    listed = zip(discovery.found.items(), discovery.table["consensus"], strict=True)
    motifs = [
        Motif(name, motif.matrix, len(motif.sites), consensus, motif.p_value)
        for (name, motif), consensus in listed
        if name in names
    ]
    return format_meme(motifs, discovery.composition, both_strands=discovery.both_strands)


def _worded_shares(table: pd.DataFrame, controlled: bool) -> dict[str, list[str]]:
    return {
        "control" if controlled else "shuffled": [
            f"{share:.1%}" for share in table["control_share"]
        ],
        "fold": [f"{fold:,.1f}" for fold in table["fold"]],
    }
