"""What the page of ``discover`` opens with: the finding, how sure it is, and what to do next."""

import shlex
from pathlib import Path

import numpy as np
from Bio.Data.IUPACData import ambiguous_dna_values
from numpy.typing import NDArray

from somcore.motifs.enrichment.statistics import SIGNIFICANT
from somcore.motifs.likeness import overlaps
from somcore.motifs.scoring import Cover
from somsweep.render.page import Opening
from somsweep.render.wording import counted, listing, p_equals, percent
from somsweep.workflows.discover.result import CENTRAL, Discovery

# The least cosine between a palindrome and its reverse complement. TGACTCA, in which only the
# middle base has no partner, gives 0.81.
_PALINDROME = 0.8
_SLIGHT_FOLD = 2  # A smaller enrichment may come from the sequences' composition.


def is_palindrome(matrix: NDArray[np.floating]) -> bool:
    """Whether a motif reads the same on the other strand, at some offset."""
    departures = matrix - 0.25
    best = overlaps(departures, departures[::-1, ::-1]).max()
    return bool(best > _PALINDROME * np.square(departures).sum())


def explained_letters(consensus: str, letters: str) -> str:
    """A sentence on the IUPAC letters in it that stand for several bases."""
    used = [
        f"{letter} is {'any base' if letter == 'N' else ' or '.join(bases)}"
        for letter, bases in ambiguous_dna_values.items()
        if letter in consensus and len(bases) > 1
    ]
    return f"In the consensus, {'; '.join(used).replace('T', letters[-1])}." if used else ""


def overlap(discovery: Discovery, name: str) -> str:
    """A sentence, if most of a motif's sites lie on those of one that is listed before it."""
    stride = max(map(len, discovery.inputs.records.sequences))

    def on_one_line(motif: str) -> list[NDArray[np.int64]]:
        sites = discovery.found[motif].sites
        return [
            sites["sequence"].astype(np.int64) * stride + sites[end] for end in ("start", "end")
        ]

    names, (start, end) = list(discovery.found), on_one_line(name)
    for earlier in names[: names.index(name)]:
        shared = 2 * Cover(*on_one_line(earlier)).within(start, end) >= end - start
        if 2 * shared.sum() > len(shared):
            return (
                f"{percent(shared.mean())} of its sites lie on those of {earlier}, so it may be a "
                "part or a variant of that motif."
            )
    return ""


def shares(discovery: Discovery, name: str) -> str:
    """A motif's shares, as the end of a sentence."""
    motif = discovery.found[name]
    return (
        f"{motif.sequences:,} of the {_all(discovery)} "
        f"({percent(motif.input_share)}), against {percent(motif.control_share)} of "
        f"{discovery.compared_with}"
    )


def centring(discovery: Discovery, name: str) -> str:
    """A sentence on where the sites lie, if there is a centre to gather at."""
    row = discovery.table.set_index("motif").loc[name]
    if np.isnan(row["central_p_value"]):
        return ""
    centre = "the summits" if discovery.inputs.peaks else "the middle of the sequences"
    if row["central_p_value"] < CENTRAL:
        return f"Its sites gather at {centre}."
    # Promoters of one length have a middle too, but nobody expects sites there.
    return f"Its sites do not gather at {centre}." if discovery.inputs.peaks else ""


def answer(discovery: Discovery, folder: Path) -> Opening:
    significant = [name for name, motif in discovery.found.items() if motif.significant]
    if not significant:
        return _nothing_found(discovery)
    name = significant[0]
    motif, both_strands = discovery.found[name], discovery.search.both_strands
    kind = "palindrome" if both_strands and is_palindrome(motif.matrix) else "motif"
    finding = f"The {kind} {motif.motif.alias} occurs in {shares(discovery, name)}."
    matches = discovery.compared.matches[name] if discovery.compared else None
    if matches:
        finding += f" It looks like the known motif of {matches[0].label}."
    if others := [discovery.found[other].motif.alias for other in significant[1:]]:
        finding += f" Also significant: {listing(others, 3)}."

    chance = f"Chance is {'very ' * (motif.p_value < SIGNIFICANT**2)}unlikely to give this"
    certainty = f"{chance} ({p_equals(motif.p_value)}). {_support(discovery, name)}"
    certainty = f"{certainty.strip()} {centring(discovery, name)}"
    steps = []
    if motif.fold < _SLIGHT_FOLD and not discovery.inputs.control:
        steps.append(
            "The enrichment is slight, so confirm it against real sequences (`--control`)."
        )
    if matches is None and not both_strands:  # JASPAR has no motifs of RNA.
        steps.append("To see which protein binds it, give a file of known motifs to `--known`.")
    elif matches is None:
        steps.append("To see which factor binds it, add `--known jaspar` or a file of motifs.")
    elif matches:
        steps.append("Related factors share a motif, so check which of them your sample has.")
    else:
        steps.append(
            "It matches none of the known motifs, so it may be new, or in another collection."
        )
    scan = shlex.join(["somsweep", "scan", str(folder / "motifs.meme"), "OTHER.fa"])
    steps.append(f"To find it in other sequences, run `{scan}`.")
    return Opening(finding, certainty.strip(), " ".join(steps))


def _all(discovery: Discovery) -> str:
    return counted(len(discovery.inputs.records), discovery.inputs.noun)


def _support(discovery: Discovery, name: str) -> str:
    if (found_by := discovery.found[name].found_by) is None:
        return ""
    if "algorithm" in discovery.cells:
        return f"{found_by.sum():,} of the sweep's {counted(len(found_by), 'cell')} found it."
    return f"Of {len(found_by)} parts of the input, each searched alone, {found_by.sum()} gave it."


def _nothing_found(discovery: Discovery) -> Opening:
    certainty = "A weak or rare motif could still be there."
    if discovery.found:
        least = min(motif.p_value for motif in discovery.found.values())
        certainty = (
            f"Chance could well have given even the best guess ({p_equals(least)}). {certainty}"
        )
    step = "Try more sequences, or shorter ones around the likeliest sites."
    if discovery.search.effort != "thorough":
        step += " `--effort thorough` tries more starts."
    if discovery.patterns:
        step = f"See the enriched patterns that were set aside, below. {step}"
    return Opening(
        f"No motif is significant in these {_all(discovery)}, "
        f"compared with {discovery.compared_with}.",
        certainty,
        step,
    )
