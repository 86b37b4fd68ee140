import numpy as np
import pytest

from somcore.motifs.files import Motif
from somcore.motifs.known.matching import KnownMotifs


def columns(count, seed):
    return np.random.default_rng(seed).dirichlet([0.3] * 4, count)


@pytest.fixture(scope="module")
def known():
    return KnownMotifs([Motif(f"m{seed}", columns(6 + seed % 12, seed)) for seed in range(120)])


@pytest.mark.parametrize("strand", [1, -1])
def test_an_overlapping_part_is_matched_and_aligned(known, strand):
    target = known.motifs[10].matrix[::strand, ::strand]
    inside = known.matches(target[3:12])[0]
    assert (inside.known.name, inside.offset, inside.strand) == ("m10", -3, strand)
    np.testing.assert_array_equal(inside.matrix, target)
    assert inside.e_value == pytest.approx(120 * inside.p_value)
    assert known.matches(np.concatenate([columns(4, 999), target[:9]]))[0].offset == 4


def test_chance_matches_are_as_rare_as_their_e_values_say(known):
    best = [known.matches(columns(10, 1000 + seed), top=1) for seed in range(200)]
    share = np.mean([bool(found) for found in best])
    assert 0.04 < share < 0.16  # Expected at the limit of E = 0.1: 1 - exp(-0.1).


def test_a_collection_of_one_tells_a_match_from_none():
    alone = KnownMotifs([Motif("only", columns(10, 0))])
    assert alone.matches(columns(10, 0))[0].p_value < 1e-9
    assert alone.matches(columns(10, 1)) == []


def test_a_motif_that_is_mostly_n_is_not_named_after_a_spacer(known):
    flat, letters = np.full((1, 4), 0.25), np.eye(4)
    spaced = np.vstack(
        [columns(6, 500), letters[[1]], flat.repeat(12, 0), letters[[2]], columns(9, 501)]
    )
    collection = KnownMotifs([*known.motifs, Motif("spaced", spaced)])
    assert collection.matches(spaced[6:20]) == []
    assert collection.matches(spaced[:26])[0].known.name == "spaced"


def test_an_rna_motif_matches_only_as_written():
    collection = KnownMotifs([Motif("rna", columns(10, 0), alphabet="rna")])
    assert collection.matches(columns(10, 0))[0].strand == 1
    assert collection.matches(columns(10, 0)[::-1, ::-1]) == []


def test_a_match_says_whose_it_is_and_the_preferred_taxon_comes_first(known):
    matrix = columns(10, 500)
    taxa = ["insects", "insects", "insects", "vertebrates"]
    alike = [
        Motif(f"id{n}", (1 - n / 30) * matrix + n / 120, alias=f"F{n}", taxon=taxon)
        for n, taxon in enumerate(taxa)
    ]
    matches = KnownMotifs([*known.motifs, *alike], "vertebrates").matches(matrix)
    labels = [match.label for match in matches]
    assert labels == ["F3 (id3, vertebrates)", "F0 (id0, insects)", "F1 (id1, insects)"]


def test_a_weak_match_names_a_motif_only_if_it_is_enriched_too(known):
    part = Motif("part", 0.7 * np.eye(4)[[2, 2, 3, 2, 2, 1]] + 0.075)
    query = 0.9 * np.eye(4)[[3, 2, 2, 3, 2, 2, 0, 0, 0]] + 0.025
    collection = KnownMotifs([*known.motifs, part])
    assert part not in [match.known for match in collection.matches(query)]
    assert collection.matches(query, enriched={part, known.motifs[0]})[0].known is part
