"""A real Chromium, with its own connections to the outside turned off."""

import shutil
from contextlib import contextmanager

import pytest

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
