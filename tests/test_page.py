import shutil

import pytest
from helpers import copy_released_run, logged_rows, serving, write_csv
from playwright.sync_api import expect, sync_playwright

from nis_jax.io.events import UNIDENTIFIED

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
MARKUP = "<img src=x onerror=alert(1)> Markup"
BLOCKED_STORAGE = "Object.defineProperty(window, 'localStorage', {get() { throw Error() }})"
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
def browser(folder):
    run = copy_released_run(folder)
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
    expect(page.locator("#query")).to_be_focused()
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
    click = logged_rows(folder / "logs")[-1]
    assert (click["prefix"], click["title"], click["rank"], click["click"]) == ("dai", title, 2, 1)
    expect(page.get_by_role("status")).to_contain_text(f"You chose {title}")
    expect(page.get_by_role("listbox")).to_be_hidden()
    page.keyboard.press("Escape")
    expect(page.locator("#query")).to_have_value("")


@pytest.mark.parametrize("status", [None, 422, 503])
def test_a_click_that_fails_is_not_claimed(page, status):
    page.route("**/click", lambda route: route.fulfill(status=status) if status else route.abort())
    page.fill("#query", "daisies")
    hits(page).first.click()
    expect(page.get_by_role("status")).to_contain_text("Could not record your choice of 😀 Daisies")


@pytest.mark.parametrize("storage", ["", BLOCKED_STORAGE], ids=["kept", "blocked"])
def test_reloads_and_tabs_are_one_person(browser, folder, storage):
    earlier = len(logged_rows(folder / "logs"))
    with browser.new_page() as first, browser.new_page() as second:
        for tab in (first, first, second):
            tab.add_init_script(storage)
            tab.goto("/")
            tab.fill("#query", "markup")
            hits(tab).first.click()
            expect(tab.get_by_role("status")).to_contain_text("You chose")
    rows = logged_rows(folder / "logs")[earlier:]
    assert len({row["session_id"] for row in rows if row["click"]}) == 3
    [person] = {row["user_id"] for row in rows}
    assert person is not None
    assert (person == UNIDENTIFIED) == bool(storage)


def test_a_page_of_another_origin_cannot_search(page, folder):
    address = page.url
    with page.context.new_page() as other:
        other.goto(address.replace("127.0.0.1", "localhost") + "health")
        other.evaluate("url => fetch(url, {mode: 'no-cors'})", f"{address}search?q=planted")
    assert "planted" not in {row["prefix"] for row in logged_rows(folder / "logs")}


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
