"""What ``discover`` returns: the motifs as tables, as Biopython objects and as files' text."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from somcore.formats.bed import STRAND_SIGNS, bed_row
from somcore.motifs.discovery.discover import Discover
from somcore.motifs.discovery.reporting import Discovered
from somcore.motifs.enrichment.centrality import centrality
from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.files import format_meme
from somcore.motifs.known.counts import SHARES
from somcore.motifs.sites import site_letters
from somsweep.render.columns import Column
from somsweep.render.table import ResultTable
from somsweep.render.table_formats import format_delimited
from somsweep.render.wording import listing, p_value
from somsweep.workflows.inputs import Inputs
from somsweep.workflows.known import (
    KNOWN,
    KnownResults,
    logo_column,
    rounded,
    share_columns,
)

CENTRAL = 0.01  # With a p-value below this, a motif is said to gather at the centre.
ONE_LENGTH = 0.9  # Records are windows if this share of them have the same length.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Discovery:
    """The motifs of one input, best first, as `discover` returns them.

    It prints its findings, and shows them with logos in a notebook. Programs read it through
    `table`, `motifs`, `sites`, `support`, `set_aside` and `known`.

    Attributes
    ----------
    found : dict
        Each motif's matrix, threshold, sites and p-value, by its name.
    patterns : list
        The same for the enriched patterns that were set aside.
    cells : pandas.DataFrame
        The labels of the searches that `support` counts.
    inputs : Inputs
        What was searched.
    search : Discover
        The search, with its settings.
    compared : KnownResults or None
        The known motifs' counts and matches, if any were given.

    Examples
    --------
    >>> import somsweep
    >>> from somcore import markov_sequences, plant, random_matrix
    >>> planted = plant(markov_sequences(14, 60), {"m": random_matrix(12, 0.95)})
    >>> somsweep.discover(planted.sequences, motifs=1).verdict
    '1 motif is significant (p < 0.05).'
    """

    found: dict[str, Discovered]
    patterns: list[Discovered]
    cells: pd.DataFrame
    inputs: Inputs
    search: Discover
    compared: KnownResults | None = None

    @cached_property
    def motifs(self) -> list[Any]:
        """As ``Bio.motifs.Motif`` objects."""
        return [each.motif.to_biopython() for each in self.found.values()]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each motif, as in motifs.tsv."""
        found = list(self.found.values())
        central = np.reshape(list(map(self._centrality, found)), (-1, 2))
        table = pd.DataFrame(
            {
                "motif": list(self.found),
                "consensus": [each.motif.alias for each in found],
                "width": [len(each.matrix) for each in found],
                "sites": [len(each.sites) for each in found],
                "support": [round(each.support, 3) for each in found],
                "p_value": rounded([each.p_value for each in found], 3),
                "significant": np.array([each.significant for each in found], bool),
                "sequences": [each.sequences for each in found],
                "evidence": [round(each.evidence, 1) for each in found],
                **_shares(found),
                "central_share": rounded(central[:, 0], 3),
                "central_p_value": rounded(central[:, 1], 3),
                "threshold": [each.motif.threshold for each in found],
            }
        )
        return table.join(self.compared.match_columns) if self.compared else table

    @cached_property
    def set_aside(self) -> pd.DataFrame:
        """A row for each enriched pattern that is not called a motif, as in set_aside.tsv."""
        return pd.DataFrame(
            {
                "consensus": [each.motif.alias for each in self.patterns],
                "reason": [str(each.reason) for each in self.patterns],
                "sites": [len(each.sites) for each in self.patterns],
                **_shares(self.patterns),
                "p_value": rounded([each.p_value for each in self.patterns], 3),
            }
        )

    @property
    def known(self) -> pd.DataFrame | None:
        """A row for each known motif, as in known.tsv; None without any."""
        return self.compared.table if self.compared else None

    @cached_property
    def sites(self) -> pd.DataFrame:
        """A row for each site, counted from 0 as in BED; in the genome for peaks and genes."""
        records, peaks, rows = self.inputs.records, self.inputs.peaks, []
        for name, each in self.found.items():
            local = [(records.ids[row], *rest) for row, *rest in each.sites.tolist()]
            letters = site_letters(each.sites, records.sequences)
            if each.motif.alphabet == "rna":
                letters = [text.replace("T", "U") for text in letters]
            columns = peaks.in_genome(each.sites) if peaks else local, each.confidence, letters
            rows += [
                (sequence, start, end, name, chance, STRAND_SIGNS[strand], text, record[0])
                for (sequence, start, end, strand), chance, text, record in zip(
                    *columns, local, strict=True
                )
            ]
        names = ["sequence", "start", "end", "motif", "confidence", "strand", "letters", "gene"]
        sites = pd.DataFrame(rows, columns=names)
        return sites if self.inputs.noun == "promoter" else sites.drop(columns="gene")

    @cached_property
    def support(self) -> pd.DataFrame:
        """Whether each part's search found each motif; of a sweep, the share for each label."""
        found_by = pd.DataFrame(
            {name: motif.found_by for name, motif in self.found.items()}, self.cells.index
        )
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
    def compared_with(self) -> str:
        """What the shares of the control refer to."""
        return "the control" if self.inputs.control else "shuffles of the input"

    @property
    def remarks(self) -> list[str]:
        """Sentences on how input and control differ, and on why there are few motifs."""
        remarks, strata = [], self.search.contrast_.strata
        if strata.differences:
            remarks.append(
                f"Input and control differ in {listing(strata.differences)}. So only like "
                "sequences are compared, and the control's shares are those of like ones."
            )
        if strata.differences and strata.effective_sizes[0] < strata.sizes[0].sum() / 2:
            remarks.append(
                "Most of the input has nothing like it in the control, which can thus prove little."
            )
        if len(self.found) < self.search.motifs:
            remarks.append(
                f"{len(self.found)} of the {self.search.motifs} motifs asked for: every other "
                "pattern was a repeat, a variant of these, or too rare to report."
            )
        return remarks

    @cached_property
    def summary(self) -> ResultTable:
        """The main columns of `table`, as the terminal, a notebook and the page show them."""
        table, motifs = self.table, [each.motif for each in self.found.values()]
        columns = [Column("motif", table["motif"]), logo_column(motifs, "found")]
        columns += [Column("looks like", table["match"])] if self.compared else []
        columns += [Column("consensus", table["consensus"]), Column("p", table["p_value"], p_value)]
        columns += [Column("verdict", np.where(table["significant"], "significant", "guess"))]
        columns += [*self._share_columns(table), Column("sites", table["sites"], ",")]
        columns += [Column("support", table["support"], ".0%")]
        searches = "cells of the sweep" if "algorithm" in self.cells else "searches of parts"
        notes = [
            "p: the chance that a whole search finds so good a motif where there is none. Fold: "
            f"how many times as many sequences have a site as in {self.compared_with}. Support: "
            f"the share of {len(self.cells):,} {searches} that found it."
        ]
        if not table["control_share"].all():
            notes.append(
                "Where no sequence of the control has a site, the fold counts half of one."
            )
        # Promoters of one length have a middle too, but nobody expects sites there.
        if (central := table["central_p_value"] < CENTRAL).any() or self.inputs.noun == "peak":
            columns.append(Column("central", np.where(central, "yes", "no")))
            centre = "a peak's summit" if self.inputs.peaks else "the middle of the sequences"
            notes.append(
                f"Central: its sites gather at {centre} (p < {CENTRAL}), as those of the factor "
                "that was pulled down do."
            )
        return ResultTable("Motifs", columns, notes)

    @cached_property
    def set_aside_summary(self) -> ResultTable:
        """The same for `set_aside`."""
        table = self.set_aside
        columns = [logo_column([each.motif for each in self.patterns], "aside")]
        columns += [Column("consensus", table["consensus"]), *self._share_columns(table)]
        return ResultTable("Enriched, but set aside", [*columns, Column("reason", table["reason"])])

    def files(self) -> dict[str, str]:
        """Format the output files, but for the report.

        Returns
        -------
        dict
            The text of each file, by its name.
        """
        once = self.sites.drop_duplicates(["sequence", "start", "motif"])  # Genes share promoters.
        bed = (
            bed_row(
                record, start, end, name, max(round(1000 * chance), 1), 1 if sign == "+" else -1
            )
            for record, start, end, name, chance, sign, *_ in once.to_numpy().tolist()
        )
        tables = {"motifs.tsv": self.table, "sites.tsv": self.sites.round({"confidence": 3})}
        tables |= {"set_aside.tsv": self.set_aside} | ({KNOWN: self.known} if self.compared else {})
        return {"motifs.meme": meme_text(self, self.found), "sites.bed": "".join(bed)} | {
            name: format_delimited(table, "\t") for name, table in tables.items()
        }

    def __repr__(self) -> str:
        tables = [table for table in (self.summary, self.set_aside_summary) if len(table)]
        parts = [self.verdict, *tables, " ".join(self.remarks), self.compared or ""]
        return "\n\n".join(filter(None, map(str, parts)))

    def _repr_html_(self) -> str:
        tables = [self.summary, self.set_aside_summary]
        tables += [self.compared.summary] if self.compared else []
        text = escape(" ".join([self.verdict, *self.remarks]))
        return f"<p>{text}</p>" + "".join(table._repr_html_() for table in tables if len(table))

    def _share_columns(self, table: pd.DataFrame) -> list[Column]:
        return share_columns(table, "control" if self.inputs.control else "shuffles")

    def _centrality(self, motif: Discovered) -> tuple[float, float]:
        """NaN unless there are summits, or the records are windows of one length."""
        lengths, peaks = np.array(list(map(len, self.inputs.records.sequences))), self.inputs.peaks
        if peaks and self.inputs.noun == "peak":
            summits = [[x.from_genome(at, at + 1)[0] for at in x.summits] for x in peaks.windows]
            return centrality(motif.sites, lengths, summits)
        if peaks or np.mean(lengths == np.median(lengths)) < ONE_LENGTH:
            return np.nan, np.nan
        return centrality(motif.sites, lengths)


def meme_text(discovery: Discovery, names: Iterable[str]) -> str:
    """A MEME file of the motifs with these names."""
    motifs, search = [discovery.found[name].motif for name in names], discovery.search
    return format_meme(motifs, search.contrast_.background, both_strands=search.both_strands)


def _shares(found: list[Discovered]) -> dict[str, list[float]]:
    return {share: rounded([getattr(each, share) for each in found]) for share in SHARES}
