"""``discover`` on many sets: each set's search is a cell, and their motifs are merged."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from somcore import Discover
from somcore.errors import InputError
from somcore.formats.sets import is_path
from somcore.formats.text import Source
from somcore.motifs.across_sets import Finding, Merged, merge
from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.files import Motif, format_meme
from somcore.motifs.known.comparisons import Comparisons
from somcore.motifs.known.counts import SHARES
from somcore.sequences import write_fasta
from somsweep.engine.cube import as_dataset
from somsweep.engine.cube import open as open_results
from somsweep.engine.driver import RunOptions, compute
from somsweep.engine.errors import Stopped
from somsweep.engine.folder import Folder
from somsweep.outputs import check_outputs, write_outputs
from somsweep.render.columns import Column
from somsweep.render.page import Page
from somsweep.render.table import ResultTable
from somsweep.render.table_formats import format_delimited
from somsweep.render.wording import p_value
from somsweep.workflows.inputs import Inputs, named_inputs
from somsweep.workflows.known import (
    KNOWN,
    KnownResults,
    compare_known,
    count_columns,
    logo_column,
    name_of,
    share_columns,
)
from somsweep.workflows.set_page import REPORT, Overview, described, write_page

METHOD = "discover_set"
OUTPUTS = ("motifs.meme", "motifs.tsv", "by_set.tsv")
_FIGURES = [*SHARES, "p_value", "q_value"]
SEARCHED_CONTROL = 500_000  # Bases. A search gets so much of its control, or as much as its set.


def discover_sets(
    inputs: Inputs,
    out: Source | None,
    settings: Discover,
    *,
    known: Sequence[Motif] | None,
    placement: Mapping[str, Any],
    given: Mapping[str, object],
) -> "SetDiscovery":
    """``placement`` is for `run`, and ``given`` the arguments that the page is to list."""
    if out is not None:
        check_outputs(Path(out), [*OUTPUTS, REPORT, *[KNOWN] * bool(known)])
        if Folder(out).cube.exists() and open_results(out)["algorithm"].values.tolist() != [METHOD]:
            raise InputError(f"{out} holds another sweep; choose a new folder")
    compared = inputs.compared(settings.both_strands)
    findings = list(_search(inputs, compared, settings, out, RunOptions(**placement)))
    if not findings:
        raise InputError("no set gave even a guess; are the sequences too few or too short?")
    merged = merge(findings, compared)
    found = {motif.name: motif for motif in merged.motifs}
    best_sets = merged.counts["evidence"].argmax(axis=0).tolist()
    named = compare_known(known, compared, found, best_sets) if known else None
    result = SetDiscovery(merged, compared, named)
    if out is not None:
        write_outputs(Path(out), files := result.files())
        page = Page(f"Motifs in {Path(inputs.records.source).name}", described(inputs))
        result._add_to(page, _scan_command(Path(out, "motifs.meme"), given), files)
        write_page(page, Path(out), "discover", given)
    return result


def _search(
    inputs: Inputs,
    compared: Comparisons,
    settings: Discover,
    out: Source | None,
    options: RunOptions,
) -> Iterator[Finding]:
    """What each set's cell gives."""
    alphabet = "rna" if inputs.records.is_rna and not settings.both_strands else "dna"
    with TemporaryDirectory() as scratch:
        spec = {
            "datasets": dict(_datasets(inputs, compared, Path(scratch))),
            "axes": {"algorithm": [METHOD]},
            "settings": settings.get_params(),
        }
        view, failed, pending = compute(spec, out or Path(scratch, "sweep"), options)
        cube = as_dataset(view).squeeze("algorithm")
        if failed or pending:
            reason = max(cube["reason"].values.tolist(), key=len).strip().rpartition("\n")[2]
            raise Stopped(f"not every set has been searched, so no motif is reported: {reason}")
        for name, text in zip(cube["dataset"].values.tolist(), cube["found"].values, strict=True):
            for fields, evidence in json.loads(text):
                fields |= {key: np.array(fields[key]) for key in ("matrix", "background")}
                yield Finding(Motif(**fields | {"alphabet": alphabet}), evidence, name)


def _datasets(
    inputs: Inputs, compared: Comparisons, scratch: Path
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each set and its control as files. A cell is reused for as long as both stay the same."""
    for number, (name, (rows, strata, *_)) in enumerate(compared.by_set.items()):
        bases = max(SEARCHED_CONTROL, int(strata.features[strata.in_input, 2].sum()))
        control = strata.sample(bases, np.random.default_rng(0))
        entry = {}
        for key, chosen in ("sequences", strata.in_input), ("background", control):
            letters = sorted(inputs.sequences[row] for row in rows[chosen])
            entry[key] = str(write_fasta(scratch / f"{key}{number}.fa", enumerate(letters)))
        yield name, entry


@dataclass(frozen=True, eq=False, repr=False)
class SetDiscovery:
    """The merged motifs of many sets, as `discover` returns them.

    It prints each set's findings, and shows them with logos in a notebook.

    Examples
    --------
    >>> import somsweep
    >>> from somcore import markov_sequences, plant, random_matrix
    >>> planted = plant(markov_sequences(20, 60), {"m": random_matrix(12, 0.95)})
    >>> sets = {"a": planted.sequences, "b": markov_sequences(60, 60, seed=1)}
    >>> found = somsweep.discover(sets, effort="quick", workers=0, progress=False)
    >>> found.table.loc[0, ["motif", "enriched_in"]].tolist()
    ['motif_1', 'a']
    """

    _merged: Merged
    _compared: Comparisons
    _known: KnownResults | None

    @cached_property
    def motifs(self) -> list[Any]:
        """As ``Bio.motifs.Motif`` objects."""
        return [motif.to_biopython() for motif in self._merged.motifs]

    @cached_property
    def by_set(self) -> pd.DataFrame:
        """A row for each motif in each set, each set's best first, as in by_set.tsv."""
        names = [motif.name for motif in self._merged.motifs]
        parts = []
        for name, counts in zip(self._compared.by_set, self._merged.counts, strict=True):
            found_here = [name in sets for sets in self._merged.found_in]
            table = count_columns(counts).assign(set=name, motif=names, found_here=found_here)
            parts.append(table.take(np.argsort(-counts["evidence"], kind="stable")))
        return pd.concat(parts, ignore_index=True)[
            ["set", "motif", *_FIGURES, "sequences", "found_here"]
        ]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each motif, with its figures in its best set, as in motifs.tsv."""
        motifs, names = self._merged.motifs, [motif.name for motif in self._merged.motifs]
        ranked = self.by_set.sort_values(["q_value", "p_value"], kind="stable")
        enriched = ranked[ranked["q_value"] < SIGNIFICANT].groupby("motif")["set"].agg("; ".join)
        best = ranked.drop_duplicates("motif").set_index("motif").loc[names].reset_index()
        table = pd.DataFrame(
            {
                "motif": names,
                "consensus": [motif.consensus for motif in motifs],
                "width": [len(motif.matrix) for motif in motifs],
                "significant": [not motif.guess for motif in motifs],
                "found_in": list(map("; ".join, self._merged.found_in)),
                "enriched_in": [enriched.get(name, "") for name in names],
                "best_set": best["set"],
            }
        ).join(best[_FIGURES])
        return table.join(self._known.match_columns) if self._known else table

    @property
    def known(self) -> pd.DataFrame | None:
        """A row for each known motif in each set, as in known.tsv; None without any."""
        return self._known.table if self._known else None

    def files(self) -> dict[str, str]:
        """Format the output files, but for the report.

        Returns
        -------
        dict
            The text of each file, by its name.
        """
        tables = {"motifs.tsv": self.table, "by_set.tsv": self.by_set, KNOWN: self.known}
        motifs = [replace(motif, alias=motif.consensus) for motif in self._merged.motifs]
        return {"motifs.meme": format_meme(motifs)} | {
            name: format_delimited(table, "\t")
            for name, table in tables.items()
            if table is not None
        }

    def __repr__(self) -> str:
        return "\n\n".join([str(self._overview), *(self._known.notes if self._known else ())])

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._overview.verdict)}</p>{self._overview.summary._repr_html_()}"

    @cached_property
    def _overview(self) -> Overview:
        motifs = {motif.name: motif for motif in self._merged.motifs}
        matches = self._known.matches if self._known else {}
        names = {name: f"{name} ({name_of(x[0].known)})" for name, x in matches.items() if x}
        tested = self.by_set.assign(id=self.by_set["motif"]).replace({"motif": names})
        found = tested[tested["q_value"] < SIGNIFICANT]
        shown = [motifs[name] for name in found["id"]]
        columns = [Column("set", found["set"]), Column("motif", found["motif"])]
        columns += [Column("consensus", [x.consensus for x in shown]), logo_column(shown, "merged")]
        columns += [Column("q", found["q_value"], p_value), *share_columns(found)]
        summary = ResultTable("Enriched motifs", columns)
        return Overview(tested, found, summary, motifs, self._compared)

    def _add_to(self, page: Page, scan: str, files: Mapping[str, str]) -> None:
        naming = "" if self._known else "To see which factors bind them, add `--known jaspar`. "
        steps = f"{naming}To list the motifs' sites, run `{scan}`."
        is_empty = self._overview.findings.empty
        self._overview.add_to(page, "by_set.tsv has each set's best guess." if is_empty else steps)
        if not is_empty:
            page.section("Motifs")
            page.table(self._overview.summary, rest="by_set.tsv has them all.")
            page.text("The files also have the best guesses of sets without a finding.")
            saved = {"motifs.meme": "the motifs (MEME)", "by_set.tsv": "each in every set (TSV)"}
            page.downloads([(label, name, files[name]) for name, label in saved.items()])
        if self._known:
            self._known.add_to(page)


def _scan_command(motifs: Path, given: Mapping[str, Any]) -> str:
    """The command that lists the sites in the first input, or else a call for those in memory."""
    first = next(iter(named_inputs(given["sequences"]).values()))
    if not is_path(first):
        return f"somsweep.scan({str(motifs)!r}, sequences)"
    words = ["somsweep", "scan", motifs, first]
    for option in filter(given.get, ["genome", "annotation", "window"]):
        words += [f"--{option}", given[option]]
    return shlex.join(map(str, words))
