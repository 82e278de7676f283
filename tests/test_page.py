import json
import shutil

import pytest
from helpers import serving, write_csv
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
MARKUP = "<img src=x onerror=alert(1)> Markup"
ITEMS = [
    ["item_id", "title", "creator", "type"],
    ["a", "The Daily", "The New York Times", "show"],
    ["b", "😀 Daisies", "Katy Perry", "track"],
    ["c", "Daido" + " and more" * 30, "", "artist"],
    ["d", MARKUP, "", "episode"],
    ["e", "방탄소년단", "", "artist"],
]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("page")


@pytest.fixture(scope="module")
def browser(run, folder):
    options = "--catalog", write_csv(folder / "catalog.csv", ITEMS), "--log-dir", folder / "logs"
    with serving(run, *options) as (client, _), sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield chromium.new_context(base_url=str(client.base_url))


@pytest.fixture
def page(browser):
    page, faults, addresses = browser.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: addresses.append(request.url))
    page.goto("/")
    yield page
    assert not faults
    assert all(address.startswith(page.url) for address in addresses)
    page.close()


def hits(page):
    return page.get_by_role("listbox").get_by_role("option")


def test_typing_shows_marked_hits_with_badges_and_the_intent(page):
    page.keyboard.type("dais")
    expect(hits(page).first.locator("mark")).to_have_text("Dais")
    expect(hits(page).first.locator(".badge")).to_have_text("track")
    expect(page.locator("#query")).to_have_attribute("aria-expanded", "true")
    expect(page.locator("#podcast")).to_be_visible()
    page.get_by_label("Type").select_option("podcast")
    expect(hits(page).locator(".title")).to_have_text(["The Daily"])
    page.fill("#query", "qzxjv")
    expect(page.get_by_role("status")).to_contain_text("Nothing found")
    expect(page.locator("#query")).to_have_attribute("aria-expanded", "false")


def test_the_keyboard_moves_and_chooses_and_the_click_is_recorded(page, folder):
    page.fill("#query", "dai")
    expect(hits(page)).to_have_count(3)
    for key, place in (("ArrowUp", 2), ("ArrowDown", 0), ("ArrowDown", 1)):
        page.keyboard.press(key)
        expect(page.locator("#query")).to_have_attribute("aria-activedescendant", f"hit-{place}")
    title = (
        page.get_by_role("listbox")
        .get_by_role("option", selected=True)
        .locator(".title")
        .text_content()
    )
    with page.expect_response("**/click"):
        page.keyboard.press("Enter")
    [file] = (folder / "logs").iterdir()
    click = json.loads(file.read_text().splitlines()[-1])
    assert (click["prefix"], click["title"], click["rank"], click["click"]) == ("dai", title, 2, 1)
    expect(page.get_by_role("listbox")).to_be_hidden()
    page.keyboard.press("Escape")
    expect(page.locator("#query")).to_have_value("")


def test_a_slow_answer_does_not_replace_a_newer_one(page):
    held = []
    page.route("**/search?q=dai&*", lambda route: held.append(route))
    page.fill("#query", "dai")
    page.fill("#query", "markup")
    expect(hits(page)).to_have_count(1)
    with page.expect_request_finished():
        held[0].continue_()
    page.wait_for_timeout(300)
    assert hits(page).locator(".title").all_text_contents() == [MARKUP]
    assert page.locator("img").count() == 0


def test_an_input_method_gets_results_and_keeps_its_keys(page):
    keyboard = page.context.new_cdp_session(page)
    keyboard.send(
        "Input.imeSetComposition", {"text": "방탄ㅅ", "selectionStart": 3, "selectionEnd": 3}
    )
    expect(hits(page).locator(".title")).to_have_text(["방탄소년단"])
    page.keyboard.press("ArrowDown")
    assert page.locator("#query").get_attribute("aria-activedescendant") is None


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 320, "height": 600})
    page.fill("#query", "dai")
    expect(hits(page)).to_have_count(3)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
