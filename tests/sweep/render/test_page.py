"""What a reader can do with any page, in a real browser."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from somsweep.render.charts import Axis, histogram
from somsweep.render.columns import Column
from somsweep.render.drawing import Dot, Drawing, Figure
from somsweep.render.page import MOST_BYTES, Opening, Page
from somsweep.render.sequence_figures import logo, small_logo
from somsweep.render.table import ResultTable
from somsweep.render.wording import p_value
from support.browser import PHONE, check_layout, check_tables, chromium, saved
from support.toys import AWKWARD

NAMES = [*AWKWARD, *(f"seq{number}" for number in (10, 9, 1, 2, 11))]
P_VALUES = [0.5, np.nan, 3e-12, 0, 0.04, 0.6, 0.7, 0.8, 0.9, 1]


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    page = Page(AWKWARD[0], AWKWARD[2])
    page.answer(Opening(AWKWARD[0], "Quite.", "Run `somsweep scan`."))
    page.section("Evidence")
    columns = [
        Column("name", NAMES),
        Column("p", P_VALUES, p_value, marks=["*" * (p == 0.04) for p in P_VALUES]),
        Column("cluster", [1] * 3 + [11] * 7),
        Column("logo", [page.logo(small_logo(np.eye(4)), "logo", "ACGT") for _ in NAMES]),
        Column("C", [10.0, 100, 1200, 1, 0.001] * 2, ",g"),
        Column("your label", ["Homo sapiens", "Homo"] * 5),
    ]
    page.table(ResultTable("Names", columns))
    sites = {"sequence": [f"long name of sequence {n}" for n in range(300)], "start": range(300)}
    page.table(ResultTable.of(pd.DataFrame(sites), "Sites"), printed=False)
    chart = histogram([1, 2, 2], 5, Axis.of_numbers(AWKWARD[0], 0, 3), "sites")
    page.figure(Figure([chart, logo(np.eye(4)[[0, 1] * 30])], {AWKWARD[0]: "#0072b2"}), "chart")
    page.downloads([("BED", "sites.bed", "chr1\t3\t9\n")])
    with page.folded("More"):
        wide = {f"column{n}": [1234.5678] for n in range(16)} | {"verdict": ["rightmost"]}
        page.table(ResultTable.of(pd.DataFrame(wide), "Wide"))
    return page.write(tmp_path_factory.mktemp("page") / "page.html")


@pytest.fixture
def tab(browser, sample):
    tab, trouble = browser.new_page(), []
    tab.on("request", lambda request: request.url == sample.as_uri() or trouble.append(request))
    for event in ("pageerror", "dialog", "console"):
        tab.on(event, lambda what: trouble.append(what))
    tab.goto(sample.as_uri())
    yield tab
    tab.close()
    assert trouble == []


def column(tab, number):
    cells = tab.locator("table").first.locator(f"tbody tr:visible td:nth-child({number})")
    return [text.strip() for text in cells.all_text_contents()]


def test_tables_sort_by_value_and_return_to_the_top(tab):
    assert column(tab, 1) == NAMES
    tab.get_by_role("button", name="p").first.click()
    assert column(tab, 2)[:4] == ["<1e-300", "3e-12", "0.04*", "0.5"]
    tab.get_by_role("button", name="p").first.click()
    assert column(tab, 2)[::9] == ["1", "-"]
    tab.get_by_text("C", exact=True).click()
    assert column(tab, 5)[::2] == ["0.001", "1", "10", "100", "1,200"]
    tab.get_by_role("button", name="name").click()
    tab.get_by_role("searchbox").first.fill("SEQ")
    assert column(tab, 1) == ["seq1", "seq2", "seq9", "seq10", "seq11"]
    sites = tab.locator(".tall")
    sites.evaluate("(box) => box.scrollTop = 900")
    tab.get_by_role("button", name="start").click()
    assert sites.evaluate("(box) => box.scrollTop") == 0


def test_search_takes_the_pages_own_notation(tab):
    queries = {
        "cluster=1": [0, 1, 2],
        "Cluster 1": [0, 1, 2],
        "C = 10": [0, 5],
        "C = 1e-3": [4, 9],
        "C = 1,200, cluster = 11": [7],
        "seq with C = 10 and cluster = 11": [5],
        "your label = Homo sapiens": [0, 2, 4, 6, 8],
        "your_label=Homo": [1, 3, 5, 7, 9],
        "C = 7": [],
        "=1+1": [1],
    }
    for query, rows in queries.items():
        tab.get_by_role("searchbox").first.fill(query)
        assert column(tab, 1) == [NAMES[row] for row in rows], query
    assert tab.locator("output").first.text_content() == "1 found in 10 rows"


def test_a_search_survives_back(tab):
    tab.get_by_role("searchbox").first.fill("cluster 1")
    tab.goto("about:blank")
    tab.go_back()
    assert column(tab, 1) == NAMES[:3]


def test_files_are_saved_even_without_scripts(browser, sample):
    tab = browser.new_page(java_script_enabled=False)
    tab.goto(sample.as_uri())
    assert column(tab, 1) == NAMES
    assert not tab.locator("input").first.is_visible()
    assert saved(tab, "CSV").read_text("utf-8").splitlines()[2] == "'=1+1,,1,ACGT,100.0,Homo,"
    assert r"a\_b\&c & 3e-12 & 1 & ACGT & 1,200" in saved(tab, "LaTeX").read_text("utf-8")
    assert AWKWARD[0] in ElementTree.fromstring(saved(tab, "SVG").read_text("utf-8")).itertext()
    assert saved(tab, "BED").read_text("utf-8") == "chr1\t3\t9\n"


def test_each_table_is_saved_as_it_is_shown_and_a_difference_is_noticed(tab):
    assert [row["p mark"] for row in check_tables(tab)["Names"]][4] == "*"
    tab.locator("td.n").first.evaluate("(cell) => cell.textContent = '0.6'")
    with pytest.raises(AssertionError):
        check_tables(tab)


def test_a_phone_is_told_what_scrolls_and_keeps_the_first_column(tab):
    check_layout(tab)
    tab.set_viewport_size(PHONE)
    wide = tab.locator("details .wide .tools")
    assert "Scroll" in wide.evaluate("(tools) => getComputedStyle(tools, '::after').content")
    first = tab.locator("details td").first
    left = first.bounding_box()["x"]
    tab.locator("details .scroll").evaluate("(box) => box.scrollLeft = 500")
    assert first.bounding_box()["x"] == left


@pytest.mark.parametrize(
    ("scheme", "media"), [("light", "screen"), ("dark", "screen"), ("dark", "print")]
)
def test_figures_follow_the_theme_and_paper_is_white(tab, scheme, media):
    def is_light(selector, style):
        colour = tab.locator(selector).first.evaluate(f"(e) => getComputedStyle(e).{style}")
        return int(colour.removeprefix("rgb(").split(",")[0]) > 127

    tab.emulate_media(color_scheme=scheme, media=media)
    dark = (scheme, media) == ("dark", "screen")
    assert is_light("body", "backgroundColor") != dark
    assert is_light("body", "color") == is_light("svg text", "fill") == dark


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")
def test_a_pdf_has_folded_tables_and_of_a_long_list_only_what_was_searched_for(tab):
    def printed():
        return subprocess.check_output(["pdftotext", "-", "-"], input=tab.pdf(format="A4")).decode()

    text = printed()
    assert "rightmost" in text
    assert "Save as" not in text
    assert "This list is not printed" in text
    assert "long name" not in text
    tab.get_by_role("searchbox").last.fill("start = 250")
    assert "long name of sequence 250" in printed()


def test_a_large_result_is_cut_to_the_page_size_and_says_where_the_rest_is():
    page = Page("Large")
    page.table(ResultTable("Small", [Column("name", ["short"] * 30)]))
    names = [f"{number:0>400}" for number in range(8000)]
    page.table(ResultTable("Large", [Column("name", names)]), rest="all.tsv has the rest.")
    page.downloads([("BED", "a.bed", "x" * MOST_BYTES), ("MEME", "a.meme", "x")], "See a.bed.")
    dots = [Dot(n, n, 1, "#000000", "#000000", "x" * 1000) for n in range(3000)]
    page.figure(Figure([Drawing(100, 100, dots)]), "many dots")
    html = page.html().decode()
    assert MOST_BYTES / 5 < len(html) <= MOST_BYTES
    assert html.count("<td>short") == 30
    assert " of 8,000 rows are here, to keep the page small. all.tsv has the rest." in html
    assert "Too large for this page: BED. See a.bed." in html
    assert "Too large for this page: the figure of many dots." in html
    assert 'download="a.meme"' in html
