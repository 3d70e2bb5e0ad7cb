import pytest
from browsers import launched
from playwright.sync_api import expect


@pytest.fixture
def browser_name():
    return "chromium"


@pytest.fixture
def visit(browser_name):
    """Opens a tab. No tab may have an error or a dialog, or ask anything of another address."""
    with launched(browser_name) as browser:
        context, faults = browser.new_context(viewport={"width": 1280, "height": 720}), []

        def visit(server, sheet="marking"):
            page, own = context.new_page(), ("data:", f"http://127.0.0.1:{server.port}/")
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
            page.on("dialog", lambda dialog: faults.append(dialog.message))
            page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
            page.goto(server.address)
            expect(page.locator("#answer")).to_contain_text("the model says")
            expect(page.locator("#idle")).to_be_visible()
            expect(page.locator("#suspects")).to_be_visible()
            page.click(f"#show-{sheet}")
            return page

        yield visit
        assert faults == []
