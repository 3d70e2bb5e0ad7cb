"""The page from its suspects on, and in everyday use."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from browsers import idle, next_row, paint, press, revise, saved
from folders import patients, photos, write_spec
from playwright.sync_api import expect
from serving import Server

from xilskorch import load_data

LONG = "the_name_of_the_hospital_at_which_the_patient_was_first_admitted"


def fits_the_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_tutorial_needs_no_painting(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/surface_photos.py"))
    with Server(tmp_path / "surfaces.yaml") as server:
        page = visit(server, "suspects")
        first = page.locator(".suspect").first
        expect(first.locator("h2")).to_have_text("patches along the bottom edge")
        expect(first.locator(".picture")).to_have_count(6)
        first.get_by_text("Must not matter").dblclick()
        expect(page.locator("#model")).to_contain_text("600 rows marked")
        scores = revise(page)
        assert scores["accuracy"][0] < 75 < 90 < scores["accuracy"][1]
        expect(page.locator("#verdict")).to_contain_text("The shortcut is gone")
        expect(page.locator("#rescan li").first).to_contain_text("bottom edge (must not matter): 0.")
        assert float(page.locator("#rescan li b").first.inner_text()) < 0.05
        with page.expect_download() as download:
            page.get_by_text("Download").last.click()
        assert download.value.path().read_bytes() == (tmp_path / page.inner_text("#path")).read_bytes()


@pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
def test_a_table_from_its_suspects_to_its_models(tmp_path, visit):
    table = patients().rename(columns={"hospital": LONG})
    table.to_csv(tmp_path / "t.csv", index=False)
    spec = write_spec(tmp_path, {"table": "t.csv", "label": "diagnosis", "groups": "patient"}, model="mlp")
    with Server(spec) as server:
        page = visit(server, "suspects")
        assert page.locator(".suspect h2").all_inner_texts() == [LONG, "marker"]
        expect(page.locator(".examples").first).to_contain_text(f"{LONG} = North")
        page.get_by_role("button", name="Must not matter").first.click()
        expect(page.locator("#model")).to_contain_text("180 rows marked")
        page.get_by_text("That is fine").last.click()
        expect(page.locator(".suspect.fine")).to_have_count(1)

        page.click("#show-marking")
        page.select_option("#part", "test")
        page.select_option("#label", "ill")
        page.fill("#words", "yes")
        test = load_data(spec)[1]
        expect(page.locator("#total")).to_contain_text(
            f"of {((test.y == 'ill') & (test.cells.smoker == 'yes')).sum()} "
        )
        page.press("#words", "Enter")
        next_row(page)
        name = page.inner_text("#name")
        page.reload()
        expect(page.locator("#name")).to_have_text(name)
        expect(page.locator("#answer")).to_contain_text("A test row, labelled ill")
        page.get_by_label(f"{LONG} must not matter").uncheck()
        saved(page)
        assert len(load_data(spec)[1].marked) == len(test) - 1

        for width in (1024, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert min(cell.bounding_box()["width"] for cell in page.locator("#stage td:first-child").all()) > 60
            assert fits_the_width(page)
            expect(page.locator("#next")).to_be_in_viewport()

        page.fill("#epochs", "")
        page.click("#revise")
        expect(page.locator("#error")).to_contain_text("Epochs must be")
        page.fill("#epochs", "5")
        expect(page.locator("#error")).to_be_hidden()
        page.dblclick("#revise")
        expect(page.locator("#models tr")).to_have_count(3)
        for number in (0, 1):
            idle(page)
            page.get_by_role("button", name="Use", exact=True).click()
            expect(page.locator("#result-title")).to_contain_text(f"Model {number}")
        expect(page.locator("#error")).to_be_hidden()
        assert fits_the_width(page)


@pytest.mark.parametrize("browser_name", ["chromium", "firefox"])
def test_a_panorama_is_zoomed_and_painted(tmp_path, visit, browser_name):
    photos(tmp_path, size=(10, 200))
    with Server(spec := write_spec(tmp_path, {"images": "photos"}, train={"max_epochs": 1})) as server:
        page = visit(server)
        picture = page.locator("#stage .picture").first
        assert picture.bounding_box()["height"] >= 119
        page.keyboard.press("r")
        paint(page, (0.012, 0.15), (0.048, 0.55))
        press(page, "a")
        expect(page.locator("#model")).to_contain_text("9 rows marked")
        page.keyboard.press("e")
        paint(page, (0.002, 0.05), (0.022, 0.95))
        assert sorted(np.asarray(load_data(spec)[0].masks).sum((1, 2, 3))) == [25, *[40] * 8]
        page.keyboard.press("+")
        assert picture.bounding_box()["height"] >= 239
        assert fits_the_width(page)


def test_a_message_on_the_network_goes_when_it_is_back(tmp_path, visit):
    photos(tmp_path)
    with Server(spec := write_spec(tmp_path, {"images": "photos"}, train={"max_epochs": 1})) as server:
        page = visit(server)
        page.route("**/api/**", lambda route: route.abort())
        page.locator("#stage .picture").first.click()
        expect(page.locator("#error")).to_contain_text("The server does not answer")
        page.unroute("**/api/**")
        saved(page)
        expect(page.locator("#error")).to_be_hidden()
    assert len(load_data(spec)[0].marked) == 1
