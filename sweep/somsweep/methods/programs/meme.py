"""MEME, of the MEME Suite."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from Bio import motifs
from pydantic import Field

from somcore.formats.bed import STRANDS
from somcore.motifs.candidates import Candidate, make_sites
from somsweep.methods.programs.running import (
    SuiteSettings,
    gc_content,
    in_program_order,
    run_program,
    version_of,
    workspace,
)
from somsweep.problems.dataset import Dataset
from somsweep.protocol import method

Width = Annotated[int, Field(ge=2, le=300)]

_SMALLEST_E_VALUE = 1e-300  # MEME prints smaller ones than a float holds.


@dataclass(kw_only=True)
class MemeSettings(SuiteSettings):
    mode: Literal["zoops", "anr", "oops"] = "zoops"
    min_width: Width = 6
    max_width: Width = 24


@method(
    "motifs", version=lambda: version_of(["meme", "-version"], r"^(\d\S*)"), settings=MemeSettings
)
def meme(dataset: Dataset, **settings: Any) -> list[Candidate]:
    """MEME on both strands. A score is -log10 of the motif's E-value."""
    chosen = MemeSettings(**settings)
    fewest = 1 if chosen.mode == "anr" else 2
    with workspace(dataset, min_length=chosen.min_width, at_least=fewest) as space:
        arguments: list[object] = ["meme", space.fasta.name, "-dna", "-revcomp", "-nostatus"]
        arguments += ["-oc", "out", "-mod", chosen.mode, "-nmotifs", chosen.motifs]
        arguments += ["-minw", chosen.min_width, "-maxw", chosen.max_width]
        arguments += ["-brief", len(dataset)]  # Or it lists no sites past 1,000 sequences.
        if dataset.background:
            strong = gc_content(dataset.background) / 2
            shares = f"A {0.5 - strong:f}\nC {strong:f}\nG {strong:f}\nT {0.5 - strong:f}\n"
            (space.folder / "background.txt").write_text(shares, "ascii")
            arguments += ["-bfile", "background.txt"]
        report = space.folder / "out" / "meme.xml"
        try:
            run_program([*arguments, *chosen.options], space.folder)
        except RuntimeError:
            # After a finished search it still fails if Perl cannot make its web page.
            if not (report.exists() and b"</MEME>" in report.read_bytes()):
                raise
        return parse_meme(report, space.numbers)


def parse_meme(path: Path, numbers: Mapping[str, int]) -> list[Candidate]:
    with path.open("rb") as xml:
        record = motifs.parse(xml, "meme")
    candidates = []
    for motif in record:
        instances = motif.alignment.sequences
        starts = [instance.start - 1 for instance in instances]
        sites = make_sites(
            [numbers[instance.sequence_name] for instance in instances],
            starts,
            [start + motif.length for start in starts],
            [STRANDS[instance.strand] for instance in instances],
        )
        candidates.append(Candidate(sites, -math.log10(max(motif.evalue, _SMALLEST_E_VALUE))))
    return in_program_order(candidates)
