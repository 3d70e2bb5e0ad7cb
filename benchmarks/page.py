"""Follows the tutorial in Chromium, and times how long the next row takes to appear with its explanation."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import expect, sync_playwright

from xilskorch import load_data

# From the key press to the first frame that shows another row, and to the first that shows the model's answer.
TIME_NEXT = """async () => {
  const text = (id) => document.getElementById(id).textContent, name = text("name"), start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
  const until = async (holds) => {
    while (!holds()) await new Promise(requestAnimationFrame);
    return performance.now() - start;
  };
  return [await until(() => text("name") !== name), await until(() => text("answer").includes("says"))];
}"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--screenshots", type=Path, help="a folder for the tutorial's pictures")
parser.add_argument("--spec", type=Path, help="time this spec's page instead")
options = parser.parse_args()
expect.set_options(timeout=900_000)


def screenshot(page, name):
    if options.screenshots:
        page.screenshot(path=options.screenshots / f"{name}.jpg", quality=80)


def follow_tutorial(page):
    page.get_by_role("button", name="Must not matter").first.click()
    expect(page.locator("#model")).to_contain_text("600 rows marked")
    screenshot(page, "suspects")
    page.set_viewport_size({"width": 1280, "height": 1000})
    page.click("#revise")
    expect(page.locator("#gallery .picture")).to_have_count(21)
    expect(page.locator("#rescan li").first).to_be_visible()
    screenshot(page, "before-and-after")
    print(page.inner_text("#summary"), page.inner_text("#scores").replace("\n\n", " "), page.inner_text("#rescan"))


def paint_instead(page, train):
    page.set_viewport_size({"width": 1280, "height": 640})
    page.get_by_role("button", name="Use", exact=True).click()
    expect(page.locator("#result-title")).to_contain_text("Model 0")
    expect(page.locator("#idle")).to_be_visible()
    page.click("#show-suspects")
    page.get_by_role("button", name="Must not matter").first.click()
    expect(page.locator("#model")).to_have_text(re.compile("^0 rows marked"))
    page.click("#show-marking")
    for number in range(6):
        bottom = train.X[train.names.tolist().index(page.inner_text("#name"))][:, -8:].std(0)
        left, box = (
            0.05 if bottom[:, :24].sum() > bottom[:, 24:].sum() else 0.58,
            page.locator("#stage .picture").first.bounding_box(),
        )
        page.mouse.move(box["x"] + left * box["width"], y := box["y"] + 0.905 * box["height"])
        page.mouse.down()
        page.mouse.move(box["x"] + (left + 0.37) * box["width"], y, steps=5)
        page.mouse.up()
        expect(page.locator("#model")).to_contain_text(f"{number + 1} row")
        page.evaluate(TIME_NEXT)
    expect(page.locator("#adopt")).to_be_enabled()
    screenshot(page, "marking")


def time_rows(page, title):
    """A person looks at each row for a second at least."""
    times = np.array([page.wait_for_timeout(1000) or page.evaluate(TIME_NEXT) for _ in range(25)])
    for what, own in zip(("the row", "with its explanation"), times.T, strict=True):
        print(f"{title}, {what}: median {np.median(own):.0f} ms, worst {own.max():.0f} ms")


with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    if not (spec := options.spec):
        subprocess.run(
            [sys.executable, Path(__file__).parent.parent / "examples/surface_photos.py", folder], check=True
        )
        spec = Path(folder, "surfaces.yaml")
    command = [sys.executable, "-m", "xilskorch", "annotate", spec.absolute(), "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 640})
            page.goto(next(line.split()[1] for line in server.stdout if line.startswith("Open ")))
            expect(page.locator("#answer")).to_contain_text("says")
            expect(page.locator("#idle")).to_be_visible()
            if not options.spec:
                follow_tutorial(page)
                paint_instead(page, load_data(spec)[0])
            page.click("#show-marking")
            time_rows(page, "idle")
            page.fill("#epochs", "10000")
            page.click("#revise")
            time_rows(page, "while revising")
        finally:
            server.kill()
