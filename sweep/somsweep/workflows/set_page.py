"""What the results of many sets share: a sentence for each set, and a map of motifs by sets."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.files import Motif
from somcore.motifs.known.comparisons import Comparisons
from somsweep.render.charts import Axis, add_colour_bar, heat_map
from somsweep.render.drawing import Figure
from somsweep.render.page import Opening, Page
from somsweep.render.sequence_figures import small_logo
from somsweep.render.table import ResultTable
from somsweep.render.wording import counted, listing, p_value, percent
from somsweep.workflows.inputs import Inputs
from somsweep.workflows.known import letters_of

REPORT = "report.html"
_MOST_MAPPED = 40  # Motifs, and sets. More would not fit a page.
_DEEPEST_FOLD = 8


@dataclass(frozen=True, eq=False)
class Overview:
    """Motifs by sets.

    Attributes
    ----------
    tested
        A row for each ``set`` and motif's ``id``, with its shares and ``q_value``, and the name
        that a reader knows the ``motif`` by.
    findings, summary
        Those of the rows that are reported, each set's best first; and the table that shows them.
    motifs
        By id.
    noun
        What a finding is called.
    """

    tested: pd.DataFrame
    findings: pd.DataFrame
    summary: ResultTable
    motifs: Mapping[str, Motif]
    compared: Comparisons
    noun: str = "motif"

    @property
    def verdict(self) -> str:
        sets, limit = counted(len(self.compared.by_set), "set"), f"(q < {SIGNIFICANT})"
        if self.findings.empty:
            return f"No motif is enriched in any of the {sets} {limit}."
        motifs = self.findings["id"].nunique()
        subject = f"{counted(motifs, self.noun)} {'is' if motifs == 1 else 'are'}"
        return f"{subject} enriched, in {len(self._by_set):,} of the {sets} {limit}."

    def __str__(self) -> str:
        if self.findings.empty:
            return self.verdict
        without = listing([name for name in self.compared.by_set if name not in self._by_set], 30)
        rest = f"\n\nNothing is enriched in {without}." if without else ""
        return f"{self.verdict}\n\n{self.summary}{rest}"

    def add_to(self, page: Page, next_step: str) -> None:
        finding, certainty = self.verdict, "A weak or rare motif could still be there."
        if len(self.findings):
            clearest = self.findings.sort_values("q_value", kind="stable")["set"].iloc[0]
            finding += f" In the set {clearest}, {self._sentence(clearest)}"
            certainty = (
                f"That makes {counted(len(self.findings), 'finding')}. With the number of sets and "
                f"of motifs allowed for, at most {SIGNIFICANT:.0%} of findings should be false."
            )
        page.answer(Opening(finding, certainty, next_step))
        if self.findings.empty:
            return
        page.section("Motifs by sets")
        self._add_heat_map(page)
        page.section("Each set")
        page.definitions({name: self._sentence(name) for name in self.compared.by_set})

    def _sentence(self, name: str) -> str:
        size = counted(len(self.compared.by_set[name].members), "sequence")
        if name not in self._by_set:
            return f"No motif is enriched in its {size}."
        best, *others = self._by_set[name].itertuples()
        also = f"; also {listing([each.motif for each in others], 4)}" * bool(others)
        return (
            f"{best.motif} is in {percent(best.input_share)} of its {size}, against "
            f"{percent(best.control_share)} of its control (q = {p_value(best.q_value)}){also}."
        )

    @cached_property
    def _by_set(self) -> dict[str, pd.DataFrame]:
        return dict(iter(self.findings.groupby("set", sort=False)))

    def _add_heat_map(self, page: Page) -> None:
        """Each set's best motif comes before any set's second, and sets that share one adjoin."""
        ranked = self.findings.assign(rank=self.findings.groupby("set").cumcount())
        ranked = ranked.sort_values(["rank", "q_value"], kind="stable")
        firsts = ranked.drop_duplicates("set")[:_MOST_MAPPED]
        rows = ranked[ranked["set"].isin(firsts["set"])].drop_duplicates("id")[:_MOST_MAPPED]
        ids = list(rows["id"])
        sets = list(firsts.sort_values("id", key=lambda x: x.map(ids.index), kind="stable")["set"])
        is_whole = len(sets) == len(self._by_set) and len(ids) == ranked["id"].nunique()
        if len(self.compared.by_set) <= _MOST_MAPPED:
            sets += [name for name in self.compared.by_set if name not in sets]
        cells = self.tested[self.tested["id"].isin(ids)].set_index(["id", "set"])
        folds, q_values = (
            cells[x].unstack().loc[ids, sets].to_numpy() for x in ("fold", "q_value")
        )
        levels = np.log(folds.clip(1, _DEEPEST_FOLD)) / np.log(_DEEPEST_FOLD)
        motifs = [self.motifs[each] for each in ids]
        chart = heat_map(
            np.where(q_values < SIGNIFICANT, levels, np.nan),
            Axis.of_labels("", sets),
            Axis.of_labels("", rows["motif"], downwards=True),
            texts=np.char.mod("%.1f", folds),
            logos=[small_logo(x.matrix, letters_of(x), height=28) for x in motifs],
        )
        add_colour_bar(chart, "1", f"{_DEEPEST_FOLD} or more", "fold", chart.right)
        caption = "How many times as common a motif is in a set as in its control; grey where that "
        caption += "is not significant." + " Only the clearest findings are shown." * (not is_whole)
        page.figure(Figure([chart]), "motifs by sets", caption)


def described(inputs: Inputs) -> str:
    """A page's subtitle: what was compared with what."""
    size = counted(len(inputs.records), inputs.noun)
    if inputs.values is not None:
        return f"{size}, each with a number. The sets are the highest and the lowest tenth."
    like = "of like GC content, CpG content and length"
    if not inputs.sets:
        return f"{size}, against {f'control sequences {like}' if inputs.control else 'shuffles'}."
    control = "the given control's sequences" if inputs.control else f"the other {inputs.noun}s"
    return (
        f"{counted(len(inputs.sets), 'set')} among {size}. Each is compared with {control} {like}."
    )


def write_page(page: Page, folder: Path, function: str, given: Mapping[str, object]) -> None:
    """End the page with the command and the arguments that were ``given``, and write it."""

    def worded(value: object) -> object:
        if isinstance(value, list | tuple) and all(isinstance(x, PathLike) for x in value):
            return listing(value, 20)
        return value if isinstance(value, str | PathLike | int | float) else "given from Python"

    page.section("How this was made")
    page.command(function)
    page.definitions({name: worded(value) for name, value in given.items() if value is not None})
    page.write(folder / REPORT)
