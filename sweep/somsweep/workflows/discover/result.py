"""What ``discover`` returns: the motifs as tables, as Biopython objects and as files' text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from somcore.formats.bed import STRAND_SIGNS, bed_row
from somcore.motifs.discovery.settings import SIGNIFICANT
from somcore.motifs.files import Motif, format_meme
from somcore.motifs.peak_windows import Peaks
from somcore.motifs.sites import site_letters
from somcore.sequences import Sequences
from somsweep.render.table_formats import format_table

if TYPE_CHECKING:
    from somcore.motifs.discovery.consensus import Discovered
    from somcore.motifs.known.matching import Match

_COLUMNS = "motif consensus width sites support p_value significant sequences evidence".split()  # noqa: SIM905
_MATCH_COLUMNS = ["match", "match_id", "match_p_value", "match_e_value", "other_matches"]
_SITE_COLUMNS = ["sequence", "start", "end", "motif", "confidence", "strand", "letters"]


@dataclass(frozen=True, eq=False, repr=False)
class Discovery:
    """The motifs of one input, best first. See `table`, `motifs`, `sites` and `support`.

    Attributes
    ----------
    found
        Each motif's arrays, by its name.
    cells
        The labels of the cells that were combined.
    matches
        Each motif's best matches, if known motifs were given.
    """

    found: "dict[str, Discovered]"
    cells: pd.DataFrame
    records: Sequences
    composition: np.ndarray
    both_strands: bool
    controlled: bool
    peaks: Peaks | None = None
    matches: "dict[str, list[Match]] | None" = None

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
        rows = [
            [
                name,
                str(counted.degenerate_consensus),
                len(motif.matrix),
                len(motif.sites),
                round(motif.support, 3),
                float(f"{motif.p_value:.3g}"),
                motif.significant,
                motif.sequences,
                round(motif.evidence, 1),
            ]
            for (name, motif), counted in zip(self.found.items(), self.motifs, strict=True)
        ]
        table = pd.DataFrame(rows, columns=_COLUMNS)
        if self.matches is None:
            return table
        matches = [_match_row(each) for each in self.matches.values()]
        return table.join(pd.DataFrame(matches, columns=_MATCH_COLUMNS))

    @cached_property
    def sites(self) -> pd.DataFrame:
        """A row for each site; in genome coordinates if the input was peaks."""
        rows = [
            (sequence, start, end, name, confidence, STRAND_SIGNS[strand], letters)
            for sequence, start, end, name, confidence, strand, letters in self._site_rows()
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

    def summary(self) -> pd.DataFrame:
        """The main columns of `table`, worded for a reader."""
        table = self.table
        shown = table[["motif", "consensus", "width", "sites"]].assign(
            sequences=[f"{count:,} of {len(self.records):,}" for count in table["sequences"]],
            support=[f"{share:.0%}" for share in table["support"]],
            p_value=[f"{p_value:.2g}" for p_value in table["p_value"]],
            verdict=["significant" if each else "guess" for each in table["significant"]],
        )
        if self.matches is None:
            return shown
        matches = zip(table["match"], table["match_e_value"], strict=True)
        return shown.assign(match=[name and f"{name} (E = {e:.1g})" for name, e in matches])

    def files(self) -> dict[str, str]:
        """The text of each output file, by its name."""
        motifs = [
            Motif(name, motif.matrix, len(motif.sites), consensus, motif.p_value)
            for (name, motif), consensus in zip(
                self.found.items(), self.table["consensus"], strict=True
            )
        ]
        bed = (
            bed_row(record, start, end, name, round(1000 * chance), strand)
            for record, start, end, name, chance, strand, _ in self._site_rows()
        )
        return {
            "motifs.meme": format_meme(motifs, self.composition, both_strands=self.both_strands),
            "motifs.tsv": format_table(self.table, "tsv"),
            "sites.bed": "".join(bed),
            "sites.tsv": format_table(self.sites.round({"confidence": 3}), "tsv"),
        }

    def __repr__(self) -> str:
        table = f"\n\n{format_table(self.summary(), 'text').rstrip()}" if self.found else ""
        return self.verdict + table

    def _site_rows(self) -> Iterator[Any]:
        ids = self.records.ids
        for name, motif in self.found.items():
            if self.peaks:
                places = self.peaks.in_genome(motif.sites)
            else:
                places = [(ids[row], *rest) for row, *rest in motif.sites.tolist()]
            letters = site_letters(motif.sites, self.records.sequences)
            for (sequence, start, end, strand), confidence, text in zip(
                places, motif.confidence.tolist(), letters, strict=True
            ):
                yield sequence, start, end, name, confidence, strand, text


def _match_row(matches: "list[Match]") -> list[Any]:
    if not matches:
        return ["", "", np.nan, np.nan, ""]
    best, *others = matches
    figures = [float(f"{value:.3g}") for value in (best.p_value, best.e_value)]
    known = best.known
    return [known.alias or known.name, known.name, *figures, "; ".join(m.label for m in others)]
