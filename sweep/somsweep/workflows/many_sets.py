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
from somcore.formats.text import Source
from somcore.motifs.across_sets import Finding, Merged, merge
from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.files import Motif, format_meme
from somcore.motifs.known.comparisons import Comparisons
from somcore.sequences import write_fasta
from somsweep.engine.api import is_complete, run
from somsweep.engine.cube import open as open_results
from somsweep.engine.errors import Stopped
from somsweep.engine.folder import Folder
from somsweep.outputs import check_outputs, write_outputs
from somsweep.render.columns import Column
from somsweep.render.page import Page
from somsweep.render.table import ResultTable
from somsweep.render.table_formats import format_delimited
from somsweep.render.wording import listing, p_value
from somsweep.workflows.inputs import Inputs
from somsweep.workflows.known import (
    KNOWN,
    SHARES,
    KnownResults,
    compare_known,
    logo_column,
    name_of,
    rounded,
    share_columns,
)
from somsweep.workflows.set_page import REPORT, Overview, described, write_page

METHOD = "discover_set"
OUTPUTS = ("motifs.meme", "motifs.tsv", "by_set.tsv")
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
    compared = Comparisons.of_sets(
        inputs.sequences, inputs.sets_and_controls(), settings.both_strands
    )
    is_rna = inputs.records.is_rna and not settings.both_strands
    with TemporaryDirectory() as name:
        scratch = Path(name)
        spec = {
            "datasets": dict(_datasets(inputs, compared, scratch)),
            "axes": {"algorithm": [METHOD]},
            "settings": settings.get_params(),
        }
        cube = run(spec, out or scratch / "sweep", **placement)
        findings = list(_findings(cube.squeeze("algorithm"), is_rna))
    if not findings:
        raise InputError("no set gave even a guess; are the sequences too few or too short?")
    merged = merge(findings, compared, inputs.shared_with)
    found = {motif.name: motif for motif in merged.motifs}
    result = SetDiscovery(
        merged, compared.sizes, compare_known(known, compared, found) if known else None
    )
    if out is not None:
        write_outputs(Path(out), files := result.files())
        page = Page(f"Motifs in {Path(inputs.records.source).name}", described(inputs))
        result._add_to(page, Path(out), files)
        write_page(page, Path(out), "discover", given)
    return result


def _datasets(
    inputs: Inputs, compared: Comparisons, scratch: Path
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each set and its control as files. A cell is reused for as long as both stay the same."""
    for number, (name, (rows, strata, *_)) in enumerate(compared.by_set.items()):
        bases = max(SEARCHED_CONTROL, int(strata.features[strata.in_input, 2].sum()))
        control = strata.sample(bases, np.random.default_rng(0))
        entry = {}
        for key, chosen in {
            "sequences": rows[strata.in_input],
            "background": rows[control],
        }.items():
            letters = sorted(inputs.sequences[row] for row in chosen)
            entry[key] = str(write_fasta(scratch / f"{key}{number}.fa", enumerate(letters)))
        yield name, entry


def _findings(cube: Any, is_rna: bool) -> Iterator[Finding]:
    if not is_complete(cube):
        reason = max(cube["reason"].values.ravel().tolist(), key=len).strip().rpartition("\n")[2]
        raise Stopped(f"not every set has been searched, so no motif is reported: {reason}")
    for name, text in zip(cube["dataset"].values.tolist(), cube["found"].values, strict=True):
        for fields, evidence in json.loads(text):
            fields |= {key: np.array(fields[key]) for key in ("matrix", "background")}
            yield Finding(
                Motif(**fields | {"alphabet": "rna" if is_rna else "dna"}), evidence, name
            )


@dataclass(frozen=True, eq=False, repr=False)
class SetDiscovery:
    """The merged motifs of many sets, as `discover` returns them.

    It prints each set's best motif, and shows that with its logo in a notebook.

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
    _sizes: Mapping[str, int]
    _known: KnownResults | None

    @cached_property
    def motifs(self) -> list[Any]:
        """As ``Bio.motifs.Motif`` objects."""
        return [motif.to_biopython() for motif in self._merged.motifs]

    @cached_property
    def by_set(self) -> pd.DataFrame:
        """A row for each motif in each set, each set's best first, as in by_set.tsv."""
        names = [motif.name for motif in self._merged.motifs]
        parts = [
            pd.DataFrame(
                {
                    "set": name,
                    "motif": names,
                    **{share: rounded(getattr(counts, share)) for share in SHARES},
                    "p_value": rounded(counts.p_value, 3),
                    "q_value": rounded(self._merged.q_values[name], 3),
                    "sequences": counts.sequences,
                    "found_here": [name in sets for sets in self._merged.found_in],
                }
            ).take(np.argsort(-counts.evidence, kind="stable"))
            for name, counts in self._merged.counts.items()
        ]
        return pd.concat(parts, ignore_index=True)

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
        ).join(best[[*SHARES, "p_value", "q_value"]])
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
        tested = self.by_set.rename(columns={"motif": "id"})
        motifs, labels = {motif.name: motif for motif in self._merged.motifs}, {}
        for name in motifs:
            matches = self._known.matches[name] if self._known else []
            labels[name] = f"{name} ({name_of(matches[0].known)})" if matches else name
        findings = tested[tested["q_value"] < SIGNIFICANT]
        return Overview(tested, findings, motifs, labels, self._sizes)

    def _add_to(self, page: Page, out: Path, files: Mapping[str, str]) -> None:
        scan = shlex.join(["somsweep", "scan", str(out / "motifs.meme"), "FILE"])
        naming = "" if self._known else "To see which factors bind them, add `--known jaspar`. "
        self._overview.add_to(page, f"{naming}To list the motifs' sites, run `{scan}`.")
        table = self.table[self.table["significant"]]
        columns = [
            Column("motif", table["motif"].map(self._overview.labels)),
            logo_column([self._overview.motifs[name] for name in table["motif"]], "merged"),
            Column("best set", table["best_set"]),
            Column("q", table["q_value"], p_value),
            *share_columns(table),
            Column("enriched in", [listing(each.split("; "), 12) for each in table["enriched_in"]]),
        ]
        guesses = len(self.table) - len(table)
        notes = [
            "The figures are those of the best set; by_set.tsv has them for every set.",
            f"motifs.tsv also lists the best guesses of sets without a finding ({guesses:,})."
            * bool(guesses),
        ]
        if len(table):
            page.section("Motifs")
            page.table(ResultTable("Merged motifs", columns, notes))
            saved = {"motifs.meme": "the motifs (MEME)", "by_set.tsv": "each in every set (TSV)"}
            page.downloads(
                [(label, name, files[name]) for name, label in saved.items()], f"See {out}."
            )
        if self._known:
            self._known.add_to(page)
