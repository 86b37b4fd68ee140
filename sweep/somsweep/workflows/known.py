"""Known motifs in one set or many: known.tsv, its summary, and names for the motifs found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.scorer import Floats
from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.files import Motif
from somcore.motifs.known.comparisons import Comparisons
from somcore.motifs.known.counts import SHARES, Counts
from somcore.motifs.known.groups import Group, known_enrichment
from somcore.motifs.known.matching import KnownMotifs, Match
from somcore.motifs.known.taxa import likely_taxon
from somcore.motifs.likeness import variants_of
from somsweep.render.columns import Column
from somsweep.render.page import Page
from somsweep.render.page_parts import picture
from somsweep.render.sequence_figures import small_logo
from somsweep.render.table import ResultTable
from somsweep.render.wording import counted, listing, p_value, percent

KNOWN = "known.tsv"
_MEMBERS_SHOWN, _NOTES_SHOWN = 8, 12
_MATCH_COLUMNS = (
    "match match_id match_p_value match_e_value other_matches match_taxon match_q_value"
)
_OPPOSITE_VERDICTS = {  # By whether the found motif is a guess.
    True: "Only a guess, although a known motif like it is enriched: {}. A search must allow for "
    "every pattern that it tried, and a known motif need not.",
    False: "Significant, although the known motif most like it is not enriched: {}. The known "
    "matrix fits these sites less well.",
}


def compare_known(
    motifs: Sequence[Motif],
    compared: Contrast | Comparisons,
    found: Mapping[str, Motif] | None = None,
    best_sets: Sequence[int] = (),
) -> "KnownResults":
    """Test ``motifs`` in each set, and match them to those ``found``, whose guesses are marked.

    Among several sets, ``best_sets`` has the number of the one that gives each its verdict.
    """
    if isinstance(compared, Contrast):
        compared = Comparisons.of_contrast(compared)
    taxon, found = "", found or {}
    if len({motif.taxon for motif in motifs}) > 1:
        members = np.unique(np.concatenate([each.members for each in compared.by_set.values()]))
        taxon = likely_taxon(compared.stretches.take(members).packed().letters)
    counts, groups = known_enrichment(motifs, compared, taxon=taxon)
    q_values = dict(zip(found, counts["q_value"][list(best_sets) or [0] * len(found)], strict=True))
    return KnownResults(motifs, compared, taxon, counts, groups, found, q_values)


@dataclass(frozen=True, eq=False)
class KnownResults:
    """What `compare_known` gives.

    Attributes
    ----------
    taxon
        What the sequences were taken for, if the motifs are of several.
    counts, groups
        Those of each set.
    found, q_values
        By the name of each motif that was found: it, and the known ones' q-values in its best set.
    """

    motifs: Sequence[Motif]
    compared: Comparisons
    taxon: str
    counts: Counts
    groups: Sequence[Sequence[Group]]
    found: Mapping[str, Motif]
    q_values: Mapping[str, Floats]

    @cached_property
    def table(self) -> pd.DataFrame:
        """As in known.tsv: for each set, the head of each group, and then the rest by p-value."""
        table = pd.concat(map(self._rows, self.counts, self.groups), keys=self.compared.by_set)
        table = table.droplevel(1).rename_axis("set")
        return table.reset_index(drop=list(self.compared.by_set) == [""])

    @cached_property
    def heads(self) -> pd.DataFrame:
        """The rows of `table` that head a group, which are the findings."""
        return self.table[self.table["group_p_value"].notna()]

    @cached_property
    def matches(self) -> dict[str, list[Match]]:
        """The best matches of each motif that was found."""
        collection = KnownMotifs(self.motifs, self.taxon)
        heads = {self.motifs[members[0]] for groups in self.groups for members, _ in groups}
        return {
            name: collection.matches(x.matrix, enriched=heads) for name, x in self.found.items()
        }

    @cached_property
    def match_columns(self) -> pd.DataFrame:
        """For motifs.tsv: a row for each motif that was found, empty where it has no match."""
        rows = []
        for name, matches in self.matches.items():
            row: tuple[object, ...] = ("", "", np.nan, np.nan, "", "", np.nan)
            if matches:
                known, own_q = matches[0].known, self.q_values[name][self._twins[name][0]]
                p, e, q = rounded([matches[0].p_value, matches[0].e_value, own_q], 3)
                others = "; ".join(each.label for each in matches[1:])
                row = name_of(known), known.name, p, e, others, known.taxon, q
            rows.append([*row, "".join(self._notes([name]))])
        return pd.DataFrame(rows, columns=[*_MATCH_COLUMNS.split(), "match_note"])

    @property
    def notes(self) -> list[str]:
        """Sentences on each found motif that has another verdict than its known twin."""
        return self._notes(list(self.found))

    @cached_property
    def summary(self) -> ResultTable:
        """A row for each group, with its logo."""
        heads, by_id = self.heads, {motif.name: motif for motif in self.motifs}
        is_shuffled = any(each.strata.allowance > 1 for each in self.compared.by_set.values())
        control = "shuffles" if is_shuffled else "control"
        columns = [Column("set", heads["set"])] if "set" in heads else []
        columns += [Column("motif", heads["motif"]), Column("id", heads["id"])]
        columns += [logo_column([by_id[each] for each in heads["id"]], "known")]
        columns += [Column("q", heads["q_value"], p_value), *share_columns(heads, control)]
        columns += [Column("found as", heads["found"])] * bool(heads["found"].any())
        alike = [
            listing(filter(None, each.split("; ")), _MEMBERS_SHOWN) for each in heads["members"]
        ]
        notes = [
            "A row stands for a group of motifs that owe their enrichment to the same sites. q is "
            "the share of false discoveries to expect among motifs at least this enriched.",
            f"The sequences look like those of {self.taxon}, whose factors head the groups. If "
            "that is wrong, name your own taxon, as in `--known jaspar:insects`."
            * bool(self.taxon),
            *self.notes,
        ]
        return ResultTable("Enriched known motifs", [*columns, Column("also", alike)], notes)

    @property
    def verdict(self) -> str:
        """How many known motifs are enriched, in a sentence."""
        enriched = self.table.loc[self.table["q_value"] < SIGNIFICANT, "id"].nunique()
        subject = "none is" if not enriched else "1 is" if enriched == 1 else f"{enriched:,} are"
        verdict = f"Of {counted(len(self.motifs), 'known motif')}, {subject} enriched"
        groups = f", in {counted(self.heads['id'].nunique(), 'group')}" * (enriched > 1)
        return f"{verdict} (q < {SIGNIFICANT}){groups}."

    @property
    def allowance(self) -> str:
        """A sentence on how a single set differs from its control, if it does."""
        (_, strata, *_), *others = self.compared.by_set.values()
        if others or not strata.differences:
            return ""
        return f"Input and control differ in {listing(strata.differences)}, which is allowed for."

    def add_to(self, page: Page) -> None:
        page.section("Known motifs")
        page.text(self.verdict, *self.notes * self.heads.empty)
        page.table(self.summary, rest="known.tsv has them all.")

    def __str__(self) -> str:
        shown = [self.summary.format().rstrip()] if len(self.heads) else self.notes
        return "\n\n".join([self.verdict, *shown])

    def _rows(self, counts: Counts, groups: Sequence[Group]) -> pd.DataFrame:
        names, ids, found = (self._labels[x].to_numpy(copy=True) for x in ("motif", "id", "found"))
        head_of, group_p = np.arange(len(ids)), np.full(len(ids), np.nan)
        listed = np.full(len(ids), "", object)
        for members, evidence in groups:
            head = head_of[members] = members[0]
            group_p[head] = statistics.p_value(evidence)
            listed[head] = "; ".join(list(dict.fromkeys(names[members]))[1:])
            found[head] = next(filter(None, found[members]), "")
        table = self._labels.drop(columns="found").assign(
            group=names[head_of], group_id=ids[head_of]
        )
        table = table.join(count_columns(counts))
        table = table.assign(group_p_value=rounded(group_p, 3), members=listed, found=found)
        ranked = [
            *(members[0] for members, _ in groups),
            *np.argsort(-counts["evidence"], kind="stable"),
        ]
        return table.take(list(dict.fromkeys(ranked)))

    @cached_property
    def _labels(self) -> pd.DataFrame:
        found = {twin: name for name in reversed(self._twins) for twin in self._twins[name]}
        rows = [(name_of(x), x.name, x.taxon, found.get(n, "")) for n, x in enumerate(self.motifs)]
        return pd.DataFrame(rows, columns=["motif", "id", "taxon", "found"], dtype=object)

    @cached_property
    def _twins(self) -> dict[str, list[int]]:
        """For each found motif, the known ones that are the same: its match, then its variants."""
        matrices, twins = [motif.matrix for motif in self.motifs], {}
        for name, motif in self.found.items():
            alike = np.flatnonzero(variants_of(motif.matrix, matrices, self.compared.both_strands))
            twins[name] = [*(self.motifs.index(x.known) for x in self.matches[name][:1]), *alike]
        return twins

    def _notes(self, names: Sequence[str]) -> list[str]:
        opposed: dict[bool, list[str]] = {}
        for name in filter(self._twins.get, names):
            is_guess, twins, q_values = (
                self.found[name].guess,
                self._twins[name],
                self.q_values[name],
            )
            twin = twins[q_values[twins].argmin() if is_guess else 0]
            if is_guess == (q_values[twin] < SIGNIFICANT):
                known = f"{name_of(self.motifs[twin])}, q = {p_value(q_values[twin])}"
                opposed.setdefault(is_guess, []).append(f"{name} ({known})")
        return [_OPPOSITE_VERDICTS[x].format(listing(opposed[x], _NOTES_SHOWN)) for x in opposed]


def count_columns(counts: Counts) -> pd.DataFrame:
    """One set's counts, rounded as the files have them."""
    digits = dict.fromkeys(SHARES, 4) | {"p_value": 3, "q_value": 3}
    table = pd.DataFrame(counts).drop(columns="evidence").round({"threshold": 4})
    return table.assign(**{name: rounded(counts[name], each) for name, each in digits.items()})


def name_of(motif: Motif) -> str:
    return motif.alias or motif.name


def rounded(values: Sequence[float] | np.ndarray, digits: int = 4) -> list[float]:
    """To so many significant digits, as the files have them."""
    return [float(f"{value:.{digits}g}") for value in np.asarray(values).tolist()]


def logo_column(motifs: Sequence[Motif], id_prefix: str) -> Column:
    """``id_prefix`` tells this table's drawings from the others of a page."""
    logos = [
        picture(small_logo(motif.matrix, letters_of(motif)), id_prefix=f"{id_prefix}{number}")
        for number, motif in enumerate(motifs)
    ]
    return Column("logo", logos)


def letters_of(motif: Motif) -> str:
    return "ACGU" if motif.alphabet == "rna" else "ACGT"


def share_columns(table: pd.DataFrame, control: str = "control") -> list[Column]:
    return [
        Column("in input", table["input_share"], percent),
        Column(f"in {control}", table["control_share"], percent),
        Column("fold", table["fold"], ",.1f"),
    ]
