"""The page of ``discover``, as its reader uses it."""

import numpy as np
import pandas as pd
import pytest

from somcore.motifs.candidates import SITE
from somcore.motifs.files import read_motifs
from somcore.motifs.planted import markov_sequences, plant
from somsweep.render.colours import BLUE
from somsweep.workflows.discover.answer import is_palindrome
from somsweep.workflows.discover.figures import position_histogram
from support.browser import check_layout, check_tables, chromium, saved

WORD = "TTGTGACGCGCGTCACAA"


def matrix(word):
    return np.array(
        [[0.94 if x == b else 0.25 if x == "N" else 0.02 for b in "ACGT"] for x in word]
    )


@pytest.mark.parametrize("word", ["CACGTG", "NNNCACGTG", "TGACTCA", "TGTGANNNNNNTCACA"])
def test_palindromes_are_told(word):
    assert is_palindrome(matrix(word))


@pytest.mark.parametrize("word", ["TATAAA", "AGGTCANAGGTCA", "GGGGCGGGG", "AGATAAG", "NNNN"])
def test_other_motifs_are_no_palindromes(word):
    assert not is_palindrome(matrix(word))


def test_evenly_spread_sites_give_level_bars():
    sites = np.array([(0, start, start + 8, 1) for start in range(93)] * 4, SITE)
    (bars,) = [x for x in position_histogram(sites, np.array([101])).items if BLUE in x]
    tops = [bar.split()[1].split("L")[0] for bar in bars.path.split("M")[1:]]
    assert len(set(tops[2:-2])) == 1


def test_the_page_states_the_finding_and_gives_up_its_sites(cli, tmp_path):
    planted = plant(markov_sequences(45, 60, seed=1), {"m": matrix(WORD)}, seed=2)
    names = [f"{'a_long_name_' * 4}{number}{'_<b>' * 6}" for number in range(45)]
    records = zip(names, planted.sequences, strict=True)
    (tmp_path / "in.fa").write_text("".join(f">{name}\n{letters}\n" for name, letters in records))
    out = tmp_path / "out"
    assert cli("discover", tmp_path / "in.fa", "-o", out, "--effort", "quick").exit_code == 0
    sites = pd.read_csv(out / "sites.tsv", sep="\t").query("motif == 'motif_1'")
    last = sites.iloc[-1]

    with chromium() as browser:
        tab = browser.new_page()
        tab.goto((out / "report.html").as_uri())
        finding = tab.locator(".finding").text_content()
        assert finding.startswith("The palindrome")
        assert WORD[2:-2] in finding
        assert f"{sites['sequence'].nunique()} of the 45 sequences" in finding
        shares = tab.locator("tbody tr").first.locator("td").all_text_contents()[4:6]
        assert f"({shares[0]}), against {shares[1]} of" in finding
        assert tab.get_by_text("Reverse complement").count() >= 1
        assert "--effort quick" in tab.locator("pre").text_content()

        tab.get_by_role("searchbox").fill(last["sequence"])
        row = tab.locator("figure:has(input) tbody tr:visible").text_content()
        assert row.startswith(last["sequence"])
        assert f"{last['start'] + 1}-{last['end']} ({last['strand']}) {last['letters']}" in row

        (taken,) = read_motifs(saved(tab, "its matrix"))
        np.testing.assert_array_equal(taken.matrix, read_motifs(out / "motifs.meme")[0].matrix)
        bed = pd.read_csv(saved(tab, "its sites"), sep="\t", header=None)
        assert bed[1].tolist() == sites["start"].tolist()
        listed = pd.read_csv(saved(tab, "a row for each site")).query("motif == 'motif_1'")
        assert (listed["start (from 1)"] - 1).tolist() == sites["start"].tolist()
        check_layout(tab)
        check_tables(tab)
