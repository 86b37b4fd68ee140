"""Known motifs in one set or many: known.tsv, its summary, and names for the motifs found."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from somcore.motifs.enrichment import statistics
from somcore.motifs.enrichment.contrast import Contrast
from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.files import Motif
from somcore.motifs.known.comparisons import Comparisons
from somcore.motifs.known.groups import Enriched, known_enrichment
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
SHARES = ["input_share", "control_share", "fold"]
_MEMBERS_SHOWN = 8
_NO_MATCH: dict[str, object] = {
    "match": "",
    "match_id": "",
    "match_p_value": np.nan,
    "match_e_value": np.nan,
    "other_matches": "",
    "match_taxon": "",
    "match_q_value": np.nan,
    "match_note": "",
}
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
) -> "KnownResults":
    """Test ``motifs`` in each set, and match them to those ``found``, whose guesses are marked."""
    if isinstance(compared, Contrast):
        compared = Comparisons.of_contrast(compared)
    taxon = ""
    if len({motif.taxon for motif in motifs}) > 1:
        members = [rows[strata.in_input] for rows, strata, *_ in compared.by_set.values()]
        taxon = likely_taxon(compared.letters[: compared.bounds[np.concatenate(members)].max()])
    by_set = known_enrichment(motifs, compared, taxon=taxon)
    return KnownResults(motifs, by_set, found or {}, taxon, compared)


@dataclass(frozen=True, eq=False)
class KnownResults:
    """What `compare_known` gives. ``taxon`` is what the sequences were taken for, if any."""

    motifs: Sequence[Motif]
    by_set: Mapping[str, Enriched]
    found: Mapping[str, Motif]
    taxon: str
    compared: Comparisons

    @cached_property
    def table(self) -> pd.DataFrame:
        """As in known.tsv: for each set, the head of each group, and then the rest by p-value."""
        table = pd.concat({name: self._rows(each) for name, each in self.by_set.items()})
        table = table.droplevel(1).rename_axis("set")
        return table.reset_index(drop=list(self.by_set) == [""])

    @cached_property
    def heads(self) -> pd.DataFrame:
        """The rows of `table` that head a group, which are the findings."""
        return self.table[self.table["group_p_value"].notna()]

    @cached_property
    def matches(self) -> dict[str, list[Match]]:
        """The best matches of each motif that was found."""
        collection = KnownMotifs(self.motifs, self.taxon)
        heads = {self.motifs[g.members[0]] for each in self.by_set.values() for g in each.groups}
        return {
            name: collection.matches(x.matrix, enriched=heads) for name, x in self.found.items()
        }

    @cached_property
    def match_columns(self) -> pd.DataFrame:
        """For motifs.tsv: a row for each motif that was found, empty where it has no match."""
        rows = []
        for name, matches in self.matches.items():
            row = _NO_MATCH | {"match_note": "".join(self._note([name]))}
            if matches:
                best, *others = matches
                figures = rounded([best.p_value, best.e_value, self._least_q[best.known]], 3)
                row |= zip(
                    ("match_p_value", "match_e_value", "match_q_value"), figures, strict=True
                )
                row |= {"match": name_of(best.known), "match_id": best.known.name}
                row["other_matches"] = "; ".join(each.label for each in others)
                row["match_taxon"] = best.known.taxon
            rows.append(row)
        return pd.DataFrame(rows, columns=list(_NO_MATCH))

    @property
    def notes(self) -> list[str]:
        """Sentences on each found motif that has another verdict than its known twin."""
        return self._note(self.found)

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

    def _rows(self, enriched: Enriched) -> pd.DataFrame:
        counts, q_values, groups = enriched
        names, ids = (self._labels[column].to_numpy() for column in ("motif", "id"))
        head_of, group_p = np.arange(len(ids)), np.full(len(ids), np.nan)
        listed, found = np.full(len(ids), "", object), self._labels["found"].to_numpy().copy()
        for members, evidence in groups:
            head_of[members], group_p[members[0]] = members[0], statistics.p_value(evidence)
            listed[members[0]] = "; ".join(dict.fromkeys(names[members[1:]]))
            found[members[0]] = next(filter(None, found[members]), "")
        table = self._labels.drop(columns="found").assign(
            group=names[head_of],
            group_id=ids[head_of],
            threshold=counts.threshold.round(4),
            sequences=counts.sequences,
            control_sequences=counts.control_sequences,
            **{share: rounded(getattr(counts, share)) for share in SHARES},
            p_value=rounded(counts.p_value, 3),
            q_value=rounded(q_values, 3),
            group_p_value=rounded(group_p, 3),
            members=listed,
            found=found,
        )
        heads = [group.members[0] for group in groups]
        return table.take(
            list(dict.fromkeys([*heads, *np.argsort(-counts.evidence, kind="stable")]))
        )

    @cached_property
    def _labels(self) -> pd.DataFrame:
        found = {each: name for name in reversed(list(self.found)) for each in self._twins[name]}
        rows = [(name_of(each), each.name, each.taxon, found.get(each, "")) for each in self.motifs]
        return pd.DataFrame(rows, columns=["motif", "id", "taxon", "found"], dtype=object)

    @cached_property
    def _twins(self) -> dict[str, list[Motif]]:
        """For each found motif, the known ones that are the same: its match, then its variants."""
        matrices, twins = [motif.matrix for motif in self.motifs], {}
        for name, motif in self.found.items():
            alike = np.flatnonzero(
                variants_of(motif.matrix, matrices, self.compared.both_strands)
            ).tolist()
            twins[name] = [x.known for x in self.matches[name][:1]] + [
                self.motifs[x] for x in alike
            ]
        return twins

    @cached_property
    def _least_q(self) -> dict[Motif, float]:
        q_values = np.min([each.q_values for each in self.by_set.values()], axis=0)
        return dict(zip(self.motifs, q_values.tolist(), strict=True))

    @cached_property
    def _opposites(self) -> dict[str, str]:
        """For each found motif that has a known twin with the other verdict, that twin."""
        opposites = {}
        for name, twins in self._twins.items():
            is_guess = self.found[name].guess
            twin = min(
                twins if is_guess else twins[:1], key=self._least_q.__getitem__, default=None
            )
            if twin and is_guess == (self._least_q[twin] < SIGNIFICANT):
                opposites[name] = f"{name_of(twin)}, q = {p_value(self._least_q[twin])}"
        return opposites

    def _note(self, names: Collection[str]) -> list[str]:
        notes = []
        for is_guess, wording in _OPPOSITE_VERDICTS.items():
            opposed = [x for x in names if x in self._opposites and self.found[x].guess == is_guess]
            pairs = listing([f"{name} ({self._opposites[name]})" for name in opposed], 12)
            notes += [wording.format(pairs)] * bool(opposed)
        return notes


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
