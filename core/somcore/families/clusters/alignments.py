"""A group's multiple alignment, by Kalign, and its profile for HMMER, by pyhmmer."""

import io
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from textwrap import wrap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from somcore.families.neurons import Indices
from somcore.families.search import Hits
from somcore.sequences import DNA, PROTEIN, decode, encode
from somcore.threads import Mapper

ALPHABETS = {PROTEIN: "protein", DNA: "dna"}
LONGEST_ALIGNED = 40_000  # Letters. Titin has fewer, and the time grows with their square.
_UNNAMED, _GAP = "unnamed", ord("-")
_NEAR_COPY, _MOST_COMPARED = 0.9, 30  # The share of equal letters; earlier sequences of one length.
_MOST_MODELLED = 1000  # Clusters, the largest. A profile takes a tenth of a second and 200 kB.
_WEIGHED_COLUMNS = 40
_EXTREMES = 3  # So many of the least typical members, and of the closest others, set the cut-offs.
_NOISE_BITS = 20.0  # What an unrelated sequence may score in a large database.
# HMMER takes 24 bytes for each letter and column, so the longest proteins are scored in pieces.
_MOST_CELLS = 2**25

# Each thread keeps its pipeline, since a discarded one holds megabytes until garbage is collected.
_pipelines = threading.local()


class GroupAlignment(NamedTuple):
    """A row for each member of a group, empty if it is too long, and any profile for HMMER."""

    rows: Sequence[str]
    profile: str

    def profile_named(self, name: str, *, accession: str, description: str) -> str:
        lines = [f"NAME  {name}", f"ACC   {accession}", f"DESC  {' '.join(description.split())}"]
        return self.profile.replace(f"NAME  {_UNNAMED}", "\n".join(lines), 1)


def missing_libraries() -> list[str]:
    """Those that `align_groups` needs and that are not installed. Neither is built for Windows."""
    modules = {"kalign-python": "kalign", "pyhmmer": "pyhmmer"}
    return [package for package, module in modules.items() if not find_spec(module)]


def align_groups(
    sequences: Sequence[str], groups: Iterable[tuple[int, ...]], *, letters: str, hits: Hits,
    mapper: Mapper = map,
) -> Mapping[tuple[int, ...], GroupAlignment]:  # fmt: skip
    """Align each group, which lists its members' places among the ``sequences`` in order.

    A group either lies inside an earlier one or shares no member with any.
    The sequences must be on their families' strands, and ``hits`` are theirs on each other.
    """
    scores = csr_array((hits.scores, (hits.queries, hits.targets)), (len(sequences),) * 2)

    # A group that lies inside an earlier one takes its rows from that one's alignment.
    outermost: dict[int, tuple[int, ...]] = {}
    inside = defaultdict[tuple[int, ...], list[tuple[int, ...]]](list)
    for members in dict.fromkeys(groups):
        inside[outermost.get(members[0], members)].append(members)
        if members[0] not in outermost:
            outermost.update(dict.fromkeys(members, members))

    modelled = set(sorted(inside, key=len, reverse=True)[:_MOST_MODELLED])

    def model(members: tuple[int, ...], rows: list[str]) -> str:
        weakest, closest = ([sequences[i] for i in some] for some in _extremes(members, scores))
        return _profile(rows, letters, weakest=weakest, closest=closest)

    def align(whole: tuple[int, ...]) -> dict[tuple[int, ...], GroupAlignment]:
        texts = {item: sequences[item] for item in whole if len(sequences[item]) <= LONGEST_ALIGNED}
        table = _aligned([*texts.values()], letters) if texts else ()
        aligned, alignments = dict(zip(texts, table, strict=True)), {}
        for members in inside[whole]:
            rows, profile = {}, ""
            if kept := [item for item in members if item in aligned]:
                part = np.array([aligned[item] for item in kept])
                rows = dict(zip(kept, _rows(part[:, (part != _GAP).any(axis=0)]), strict=True))
                profile = model(members, [*rows.values()]) if whole in modelled else ""
            alignments[members] = GroupAlignment([rows.get(item, "") for item in members], profile)
        return alignments

    return {group: one for aligned in mapper(align, inside) for group, one in aligned.items()}


def _aligned(sequences: list[str], letters: str) -> NDArray[np.uint8]:
    """A sequence that differs from an earlier one in a few letters, and no gap, takes its gaps."""
    import kalign

    codes = [encode(text, letters) for text in sequences]
    leaders, by_length = list(range(len(codes))), defaultdict[int, list[int]](list)
    for item, own in enumerate(codes):
        earlier = by_length[len(own)][-_MOST_COMPARED:]
        alike = (other for other in earlier if np.mean(codes[other] == own) >= _NEAR_COPY)
        if (leader := next(alike, None)) is None:
            by_length[len(own)].append(item)
        else:
            leaders[item] = leader
    distinct, rows_of = np.unique(leaders, return_inverse=True)
    known = letters + ("X" if letters == PROTEIN else "N")  # Kalign complains of other letters.
    rows = [decode(codes[item], known) for item in distinct]
    if len(rows) > 1:
        rows = kalign.align(rows, seq_type=ALPHABETS[letters], n_threads=1)
    table = _table(rows)[rows_of]
    table[table != _GAP] = np.frombuffer("".join(sequences).encode(), np.uint8)
    return table


def _table(rows: Sequence[str]) -> NDArray[np.uint8]:
    return np.frombuffer("".join(rows).encode(), np.uint8).reshape(len(rows), -1)


def _rows(table: NDArray[np.uint8]) -> list[str]:
    return [row.tobytes().decode() for row in table]


def _extremes(members: Sequence[int], scores: csr_array) -> tuple[Indices, Indices]:
    """The members that are least like the others, and the outsiders that are most like them."""
    inside = np.array(members)
    likeness = scores[inside].sum(axis=0)
    # A member with no hit was left out of the search, or was placed by a map.
    weakest = inside[np.lexsort((likeness[inside], likeness[inside] == 0))[:_EXTREMES]]
    likeness[inside] = 0
    related = np.flatnonzero(likeness)
    return weakest, related[np.argsort(-likeness[related], kind="stable")[:_EXTREMES]]


def _profile(rows: list[str], letters: str, *, weakest: list[str], closest: list[str]) -> str:
    """What ``hmmbuild`` makes of an alignment, with cut-offs.

    The trusted cut-off is the score of the weakest member, and the noise cut-off that of the
    closest outsider. New members score less than those that made the profile, so the gathering
    cut-off is the geometric mean of the two.
    """
    from pyhmmer import easel, plan7

    alphabet = easel.Alphabet.amino() if letters == PROTEIN else easel.Alphabet.dna()
    background = plan7.Background(alphabet)

    def build(rows: Sequence[str], **options: Any) -> Any:
        alignment = easel.TextMSA(name=_UNNAMED, sequences=_named(rows, letters)).digitize(alphabet)
        return plan7.Builder(alphabet, **options).build_msa(alignment, background)[0]

    # Four fifths of hmmbuild's time go to finding the effective number of sequences. An excerpt
    # gives it too, unless it is sharpened for being short; and it needs no calibration.
    if excerpt := _typical_columns(rows, letters):
        draft = build(excerpt, esigma=1e-3, EmN=10, EvN=10, EfN=10)
        profile = build(rows, effective_number=draft.nseq_effective)
    else:
        profile = build(rows)
    profile.creation_time = profile.command_line = None  # So that a rerun writes the same bytes.

    bits = np.array([_bits(profile, text, letters) for text in [*weakest, *closest]])
    noise, members = bits[len(weakest) :].max(initial=_NOISE_BITS), bits[: len(weakest)]
    # A fragment may score under an outsider, and then no cut-off can keep it.
    trusted = min(members[members > noise], default=noise)
    profile.cutoffs.trusted, profile.cutoffs.noise = (trusted, trusted), (noise, noise)
    profile.cutoffs.gathering = (np.sqrt(trusted * noise),) * 2
    profile.write(file := io.BytesIO())
    return file.getvalue().decode()


def _bits(profile: Any, text: str, letters: str) -> float:
    """What ``hmmsearch`` scores a sequence, or 0 if it reports no hit."""
    from pyhmmer import easel, plan7

    if not hasattr(_pipelines, letters):
        setattr(_pipelines, letters, plan7.Pipeline(profile.alphabet))
    (pipeline := getattr(_pipelines, letters)).clear()
    pieces = easel.TextSequenceBlock(_named(wrap(text, _MOST_CELLS // profile.M), letters))
    return sum(hit.score for hit in pipeline.search_hmm(profile, pieces.digitize(profile.alphabet)))


def _named(texts: Sequence[str], letters: str) -> list[Any]:
    from pyhmmer import easel

    known = (text.replace("X", "N") if letters == DNA else text for text in texts)
    return [easel.TextSequence(name=str(n), sequence=text) for n, text in enumerate(known)]


def _typical_columns(rows: Sequence[str], letters: str) -> list[str]:
    """The rows of a few columns, from the least conserved to the most; none if there are few."""
    table = _table(rows)
    table = table[:, np.mean(table != _GAP, axis=0) >= 0.5]
    if table.shape[1] < 3 * _WEIGHED_COLUMNS:
        return []
    shares = np.array([np.mean(table == letter, axis=0) for letter in letters.encode()]) + 1e-9
    information = np.sum(shares**2 * -np.log(shares.mean(axis=1, keepdims=True)), axis=0)
    ranks = np.linspace(0, table.shape[1], 2 * _WEIGHED_COLUMNS + 1)[1::2].astype(int)
    return _rows(table[:, np.sort(information.argsort(kind="stable")[ranks])])
