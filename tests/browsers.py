"""The browsers, and what a person does on the page."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox", "firefox-esr")}
expect.set_options(timeout=120_000)


@contextmanager
def launched(name):
    if not (program := next(filter(None, map(shutil.which, PROGRAMS[name])), None)):
        pytest.skip(f"install {name}")
    channel = "moz-firefox" if name == "firefox" else None  # Mozilla's own build, and not Playwright's
    with sync_playwright() as playwright:
        browser = getattr(playwright, name).launch(executable_path=program, channel=channel)
        yield browser
        browser.close()


def paint(page, *points):
    """A stroke through points that are given as shares of the picture's sides."""
    box = page.locator("#stage .picture").first.bounding_box()
    for number, (x, y) in enumerate(points):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if not number:
            page.mouse.down()
    page.mouse.up()
    saved(page)


def saved(page):
    expect(page.locator("#saved")).to_have_text("✓ Saved")


def press(page, key):
    page.keyboard.press(key)
    saved(page)


def next_row(page):
    name = page.inner_text("#name")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#name")).not_to_have_text(name)


def revise(page):
    """Each score before and after."""
    page.click("#revise")
    expect(page.locator("#gallery figure").nth(2)).to_be_visible()
    texts = {
        card.get_attribute("id"): card.locator(".change").inner_text() for card in page.locator("#scores > div").all()
    }
    return {name: [float(part.strip(" %")) for part in text.split("→")] for name, text in texts.items()}


def idle(page):
    expect(page.locator("#idle")).to_be_visible()
