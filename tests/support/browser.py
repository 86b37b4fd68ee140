"""A real Chromium, with its own connections to the outside turned off."""

import base64
import csv
import io
import re
import shutil
from contextlib import contextmanager
from decimal import Decimal

import pytest

from somsweep.render.escaping import for_latex, for_spreadsheet, visible

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DESKTOP, PHONE = {"width": 1100, "height": 900}, {"width": 360, "height": 740}


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


_LAYOUT = """() => {
  const shown = (kind) => [...document.querySelectorAll(kind)].filter((e) => e.checkVisibility());
  const box = (element) => element.getBoundingClientRect();
  const scale = (text) => Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b);
  const pixels = (text) => parseFloat(getComputedStyle(text).fontSize) * scale(text);
  const isClipped = (text) => {
    const inner = box(text), outer = box(text.closest("svg"));
    return inner.width && (inner.left < outer.left - 2 || inner.right > outer.right + 2);
  };
  const page = document.documentElement;
  return {
    overflow: page.scrollWidth - page.clientWidth,
    smallestText: Math.min(...shown("svg text").map(pixels)),
    clippedText: shown("svg text").filter(isClipped).map((text) => text.textContent),
    cutOff: shown("th, td, svg").filter((e) => box(e).right > page.clientWidth + 1).length,
  };
}"""
PAPER = {"width": 688, "height": 1000}  # A4 within its margins.


def check_layout(tab):
    """Nothing is too small to read on a phone, nor beyond the edge of the screen or the paper."""
    tab.evaluate("document.querySelectorAll('details').forEach((part) => part.open = true)")
    for size in (DESKTOP, PHONE):
        tab.set_viewport_size(size)
        seen = tab.evaluate(_LAYOUT)
        assert seen["overflow"] <= 0
        assert seen["smallestText"] >= 9.9
        assert seen["clippedText"] == []
    tab.set_viewport_size(PAPER)
    tab.emulate_media(media="print")
    assert tab.evaluate(_LAYOUT)["cutOff"] == 0
    tab.emulate_media(media="screen")


def saved(tab, label, within=None):
    """The file that a click on the first link with this label saves."""
    with tab.expect_download() as download:
        (within or tab).get_by_role("link", name=label).first.click()
    return download.value.path()


_TABLES = """() => [...document.querySelectorAll("figure.table")].map((figure) => {
  const table = figure.querySelector("table"), heads = [...table.tHead.rows];
  const spread = (row) => [...row.cells].flatMap((th) => Array(th.colSpan).fill(th.textContent));
  const text = (cell) => {
    const logo = cell.querySelector("svg"), lines = cell.querySelector(".lines");
    if (logo || cell.querySelector("a")) return logo?.getAttribute("aria-label") ?? "";
    if (!lines) return cell.textContent.trim();
    return [...lines.childNodes].map((node) => node.data ?? "; ").join("");
  };
  const links = [...figure.querySelectorAll(".tools a")];
  return {
    title: figure.querySelector("figcaption").textContent,
    headings: spread(heads.at(-1)).map((_, n) => heads.map((row) => spread(row)[n]).join(" ")),
    rows: [...table.tBodies[0].rows].map((row) => [...row.cells].map(text)),
    files: Object.fromEntries(links.map((link) => [link.textContent, link.href.split(",")[1]])),
  };
})"""


def _is_shown_as(saved, shown):
    """Whether a cell of a CSV file is the page's cell, or rounds to it."""
    if visible(saved).strip() in (shown, for_spreadsheet(shown)):
        return True
    if not saved:
        return shown in ("-", "n/a", "none")
    number = re.fullmatch(r"([<>]?)([-+]?[\d,.]+(?:e[-+]?\d+)?)(%?)", shown)
    if not number:
        return False
    value, rounded = Decimal(saved) * (100 if number[3] else 1), Decimal(number[2].replace(",", ""))
    if number[1]:
        return value <= rounded if number[1] == "<" else value >= rounded
    return abs(value - rounded) <= Decimal("0.5001").scaleb(rounded.as_tuple().exponent)


def check_tables(tab):
    """Each table's CSV and LaTeX have its rows, headings and values. Gives the CSVs, by title."""
    checked = {}
    for table in tab.evaluate(_TABLES):
        title, rows = table["title"], table["rows"]
        files = {kind: base64.b64decode(data).decode() for kind, data in table["files"].items()}
        checked[title] = records = list(csv.DictReader(io.StringIO(files["CSV"])))
        assert len(records) == len(rows), title
        latex = files.get("LaTeX", "").rpartition("\\midrule\n")[2].removeprefix("\\endhead\n")
        for heading, cells in zip(table["headings"], zip(*rows, strict=True), strict=True):
            if not any(cells):  # Pictures or links.
                continue
            name = for_spreadsheet(heading.strip())
            for record, shown in zip(records, cells, strict=True):
                bare = shown.removesuffix(record.get(f"{name} mark", "").lstrip("'")).strip()
                assert _is_shown_as(record[name], bare), (title, name, record[name], shown)
            for line, shown in zip(latex.splitlines(), cells, strict=False):
                assert for_latex(shown.rstrip("*\u2020\u2021")) in line, (title, name, shown)
    assert checked, "the page has no table"
    return checked


def check_page(path):
    """Open a page, check its layout and its tables, and give what `check_tables` gives."""
    with chromium() as browser:
        tab, errors = browser.new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(path.as_uri())
        check_layout(tab)
        assert errors == []
        return check_tables(tab)
