"""Testing known motifs alone: in one set, in many, or against a number for each sequence."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from somcore.errors import InputError
from somcore.formats.text import Source
from somcore.motifs.known.jaspar import MotifSource, load_motifs
from somsweep.outputs import check_outputs, write_outputs
from somsweep.render.page import Opening, Page
from somsweep.render.table_formats import format_delimited
from somsweep.render.wording import listing
from somsweep.workflows.inputs import FEWEST_MEMBERS, Names, Reader
from somsweep.workflows.known import KNOWN, KnownResults, compare_known
from somsweep.workflows.set_page import REPORT, Overview, described, write_page

_CHECK = "Related factors share a motif, so check which members of a group your sample has."
_DISCOVER = " To look for motifs that are not known, give the same inputs to `somsweep discover`."


def enrich(
    sequences: Any,
    out: Source | None = None,
    *,
    known: MotifSource,
    control: Any = None,
    sets: Names | None = None,
    values: Names | None = None,
    column: str | None = None,
    genome: Source | None = None,
    annotation: Source | None = None,
    window: int | None = None,
    strongest: int | None = None,
    both_strands: bool | None = None,
    mask_lower_case: bool = False,
) -> "KnownEnrichment":
    """Find which known motifs are enriched, and write them with a report into ``out``, if given.

    Parameters
    ----------
    sequences : path, mapping or list
        A FASTA file, a mapping of ids to sequences, or a list of strings or ``SeqRecord``. With a
        ``genome``, a file of peaks; with an ``annotation``, genes' names or a file of them. For
        several sets, a list of files or a mapping of each set's name to any of these.
    out : path, optional
        The folder for known.tsv and report.html.
    known : path, str or list
        A motif file, ``"jaspar"``, such as ``"jaspar:fungi"``, or ``Bio.motifs`` objects.
    control : path, mapping or list, optional
        In the same forms. By default a set's control is the other sequences or genes; that of a
        file of peaks is the genome nearby; and that of a file of sequences, their shuffles.
    sets : path, mapping or list, optional
        Divides ``sequences``: GMT, a table of id and set, or one list of ids; or a mapping of sets
        to their ids, or of ids to their set.
    values : path or mapping, optional
        A number for each id, such as a log fold change. Motifs that go with high and with low
        numbers are reported as the sets ``high`` and ``low``.
    column : str, optional
        The heading of the sets or the numbers, in a table that has several such columns.
    genome, annotation : path, optional
        The FASTA file that the peaks or genes lie in, and its genes as GTF or GFF3.
    window, strongest : int, optional
        The bases to take around each summit or before each gene, and how many peaks to use.
    both_strands : bool, optional
        By default both, unless the sequences are written with U.
    mask_lower_case : bool
        Put no site on lower-case letters.

    Returns
    -------
    KnownEnrichment
        Each known motif's counts and q-value.

    Examples
    --------
    >>> import somsweep
    >>> from somcore import markov_sequences
    >>> plain = list(markov_sequences(80, 50))
    >>> sets = {"a": [each + "TGACGTCA" for each in plain[:40]], "b": plain[40:]}
    >>> somsweep.enrich(sets, known="TGACGTCA").table[["set", "input_share"]]
      set  input_share
    0   a          1.0
    1   b          0.0
    """
    given = dict(locals())
    if out is not None:
        check_outputs(Path(out), [KNOWN, REPORT])
    motifs = load_motifs(known)
    inputs = Reader(
        genome=genome,
        annotation=annotation,
        window=window,
        strongest=strongest,
        column=column,
        stranded=both_strands is False,
        mask_lower_case=mask_lower_case,
    ).read(sequences, control, sets=sets, values=values)
    if len(inputs.records) < FEWEST_MEMBERS:
        raise InputError(
            f"{inputs.records.source}: the test counts the sequences that have a site, so it needs "
            f"{FEWEST_MEMBERS} or more; cut long ones into pieces, or use `somsweep scan`"
        )
    both = not inputs.records.is_rna if both_strands is None else both_strands
    result = KnownEnrichment(compare_known(motifs, inputs.compared(both)))
    if out is not None:
        write_outputs(Path(out), {KNOWN: format_delimited(result.table, "\t")})
        page = Page(f"Known motifs in {Path(inputs.records.source).name}", described(inputs))
        result._add_to(page, _CHECK + _DISCOVER * (values is None))
        write_page(page, Path(out), "enrich", given | {"out": None})
    return result


@dataclass(frozen=True, eq=False, repr=False)
class KnownEnrichment:
    """What `enrich` returns. It prints its findings, and shows them with logos in a notebook.

    Examples
    --------
    >>> import somsweep
    >>> somsweep.enrich(["ACGTTGCATTGACC"] * 5, known="GGGGG")
    Of 1 known motif, none is enriched (q < 0.05).
    """

    _known: KnownResults

    @property
    def table(self) -> pd.DataFrame:
        """A row for each known motif in each set, as in known.tsv."""
        return self._known.table

    @property
    def groups(self) -> pd.DataFrame:
        """The rows of `table` that head a group of enriched motifs."""
        return self._known.heads

    @cached_property
    def _overview(self) -> Overview:
        known, motifs = self._known, {motif.name: motif for motif in self._known.motifs}
        return Overview(
            known.table, known.heads, known.summary, motifs, known.compared, "motif group"
        )

    def _add_to(self, page: Page, next_step: str) -> None:
        if "set" in self.table:
            self._overview.add_to(page, next_step)
        else:
            heads = f" They are headed by {listing(self.groups['motif'])}." * bool(len(self.groups))
            page.answer(Opening(self._known.verdict + heads, self._known.allowance, next_step))
        self._known.add_to(page)

    def __repr__(self) -> str:
        shown = self._overview if "set" in self.table else self._known
        return f"{shown}\n\n{self._known.allowance}".rstrip()

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._known.verdict)}</p>{self._known.summary._repr_html_()}"
