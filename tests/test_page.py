import json
import shutil
from urllib.parse import parse_qsl, urlsplit

import pytest
from helpers import copy_released_run, logged_rows, nis, serving, write_csv
from playwright.sync_api import expect, sync_playwright

from nis_jax.io.events import UNIDENTIFIED
from nis_jax.serving.tokens import make_token

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
ADMIN_KEY = "a key for the tests of the search page"
MARKUP = "<img src=x onerror=alert(1)> Markup"
BLOCKED_STORAGE = "Object.defineProperty(window, 'localStorage', {get() { throw Error() }})"
SEARCH = "**/search"
ELSEWHERE = "http://localhost:21999/"  # The browser's requests for it are answered by `elsewhere`.
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>'
SCRIPT = " JavaScript:document.title='ran'//https://"
PROSE = (
    "😀 One story each morning. " * 9 + "Today <b>volcanoes</b> erupt. " + "Then the news. " * 20
)
ITEMS = [
    ["item_id", "title", "creator", "type", "markets", "description", "image_url", "url", "label"],
    ["a", "The Daily", "The New York Times", "show", "US", PROSE, "", "", ""],
    ["b", "😀 Daisies", "Katy Perry", "track", "US|DE", "", "", "", ""],
    ["c", "Daido" + " and more" * 12 + " " + "o" * 60, "", "artist", "DE", "", "", "", ""],
    ["d", MARKUP, "", "episode", "US", "", "", "", ""],
    ["e", "방탄소년단", "", "artist", "KR", "", "", "", ""],
    ["f", "Linked", "", "track", "US", "", f"{ELSEWHERE}f.svg", f"{ELSEWHERE}f", ""],
    ["g", "Unsafe", "", "track", "US", "", f"data:image/svg+xml,{PICTURE}", SCRIPT, ""],
    *([f"w{n}", f"Waltz {n}", "Chopin", "track", "PL", "", "", "", ""] for n in range(23)),
]
CONFIG = """
[catalog]
search = ["description"]
filter = ["markets", "label"]
show = ["image_url", "url"]
"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("page")


@pytest.fixture(scope="module")
def browser(folder):
    catalog = write_csv(folder / "catalog.csv", ITEMS)
    (folder / "config.toml").write_text(CONFIG)
    options = f"--catalog={catalog}", "--config", folder / "config.toml"
    options += "--log-dir", folder / "logs"
    server = serving(*options, env={"NIS_ADMIN_KEY": ADMIN_KEY})
    with server as (client, _), sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield chromium.new_context(base_url=str(client.base_url))


@pytest.fixture(scope="module")
def tab(browser):
    """One for all the tests, since a new one costs more than most of them."""
    return browser.new_page()


@pytest.fixture
def page(tab):
    faults, addresses = [], []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "request": lambda request: addresses.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.route(f"{ELSEWHERE}*", elsewhere)
    tab.goto("/")
    home = tab.url
    expect(tab.get_by_label("type")).to_be_visible()
    expect(tab.locator("#query")).to_be_focused()
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.unroute_all(behavior="ignoreErrors")
    tab.evaluate("localStorage.clear(), sessionStorage.clear()")
    assert not faults
    assert all(address.startswith((home, ELSEWHERE)) for address in addresses)


def elsewhere(route):
    is_picture = route.request.url.endswith(".svg")
    route.fulfill(body=PICTURE, content_type="image/svg+xml" if is_picture else "text/html")


def hits(page):
    return page.get_by_role("listbox").get_by_role("option")


def titles(page):
    return hits(page).locator(".title")


def selected(page):
    return page.get_by_role("listbox").get_by_role("option", selected=True).locator(".title")


def status(page):
    return page.get_by_role("status")


def search(page, text):
    """Returns what the page asked."""
    with page.expect_request(SEARCH) as asked:
        page.fill("#query", text)
    return asked.value.post_data_json


def choose(page, text):
    page.fill("#query", text)
    page.keyboard.press("Enter")
    expect(status(page)).to_contain_text("You chose")


def held(page, address, act):
    """The request that `act` causes, which goes no further until the test lets it."""
    routes = []
    page.route(address, lambda route: routes.append(route), times=1)
    act()
    for _ in range(1000):
        if routes:
            return routes[0]
        page.wait_for_timeout(10)
    raise AssertionError(f"The page did not call {address}.")


def held_search(page, text):
    return held(page, SEARCH, lambda: page.fill("#query", text))


def clicks(folder):
    rows = logged_rows(folder / "logs")
    return [(row["prefix"], row["title"], row["rank"]) for row in rows if row["click"]]


def token(user_id, filter=None):
    return make_token(user_id, filter, key=ADMIN_KEY)


def test_typing_shows_marked_hits_with_badges_and_the_intent(page):
    page.keyboard.type("dais")
    expect(hits(page).first.locator("mark")).to_have_text("Dais")
    expect(hits(page).first.locator(".badge")).to_have_text("track")
    expect(page.locator("#query")).to_have_attribute("aria-expanded", "true")
    intent = page.get_by_role("group", name="Likely looking for")
    expect(intent.get_by_text("podcast")).to_be_visible()
    page.fill("#query", "qzxjv")
    expect(status(page)).to_have_text("Nothing found for “qzxjv”.")
    expect(page.locator("#query")).to_have_attribute("aria-expanded", "false")


def test_a_match_in_another_column_is_shown_in_a_short_excerpt(page):
    page.fill("#query", "volcanoes")
    excerpt = hits(page).first.locator(".excerpt")
    expect(excerpt.locator("mark")).to_have_text("volcanoes")
    expect(excerpt).to_have_text(
        "description: …story each morning. Today <b>volcanoes</b> erupt. "
        "Then the news. Then the news. Then the news. Then the…"
    )


def test_a_match_in_a_list_is_shown_among_its_values(page):
    hit = {"item_id": "x", "title": "So What", "creator": "", "type": "track"}
    hit["fields"] = {"sub_genres": ["bop", "cool jazz", "modal"]}
    hit["highlights"] = [{"field": "sub_genres", "start": 9, "end": 13}]
    held_search(page, "jazz").fulfill(json={"hits": [hit], "podcast_probability": None})
    expect(page.locator(".excerpt")).to_have_text("sub genres: bop, cool jazz, modal")
    expect(page.locator("mark")).to_have_text("jazz")


def test_the_keyboard_moves_and_chooses_and_the_click_is_recorded(page, folder):
    page.fill("#query", "dai")
    expect(hits(page)).to_have_count(3)
    for key, place in (("ArrowUp", 2), ("ArrowDown", 0), ("ArrowDown", 1)):
        page.keyboard.press(key)
        expect(page.locator("#query")).to_have_attribute("aria-activedescendant", f"hit-{place}")
    title = selected(page).text_content()
    page.keyboard.press("Enter")
    expect(status(page)).to_contain_text(f"You chose {title}")
    assert clicks(folder)[-1] == ("dai", title, 2)
    expect(page.get_by_role("listbox")).to_be_hidden()
    page.keyboard.press("Escape")
    expect(page.locator("#query")).to_have_value("")


def test_enter_waits_for_the_newest_list_and_chooses_its_top_hit(page, folder):
    earlier = clicks(folder)
    page.fill("#query", "dai")
    expect(hits(page)).to_have_count(3)
    late = held_search(page, "markup")
    page.keyboard.press("Enter")
    late.continue_()
    expect(status(page)).to_have_text(f"You chose {MARKUP}.")
    assert clicks(folder) == [*earlier, ("markup", MARKUP, 1)]


def test_typing_on_takes_back_an_enter_that_waits(page, folder):
    earlier = clicks(folder)
    page.fill("#query", "dai")
    expect(hits(page)).to_have_count(3)
    held_search(page, "mar")
    page.keyboard.press("Enter")
    page.fill("#query", "markup")
    expect(titles(page)).to_have_text([MARKUP])
    assert clicks(folder) == earlier


def test_a_late_answer_keeps_the_selection_on_its_item(page):
    page.fill("#query", "dai")
    expect(hits(page)).to_have_count(3)
    last = titles(page).last.text_content()
    late = held_search(page, last[:9])
    page.keyboard.press("ArrowUp")
    late.continue_()
    expect(titles(page).first).to_have_text(last)
    expect(selected(page)).to_have_text(last)


def test_enter_chooses_no_other_hit_when_the_selected_one_has_gone(page, folder):
    earlier = clicks(folder)
    page.fill("#query", "dai")
    expect(hits(page)).to_have_count(3)
    late = held_search(page, "markup")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    late.continue_()
    expect(titles(page)).to_have_text([MARKUP])
    assert clicks(folder) == earlier


def test_a_superseded_search_is_aborted_and_is_no_failure(page):
    old = held_search(page, "dai")
    with page.expect_event("requestfailed") as aborted:
        new = held_search(page, "markup")
    assert aborted.value == old.request
    assert status(page).text_content() == ""
    new.continue_()
    expect(titles(page)).to_have_text([MARKUP])
    assert page.locator("img").count() == 0


def test_a_hung_server_is_reported(page):
    page.evaluate(
        "() => { AbortSignal.timeout = () => (window.timer = new AbortController()).signal }"
    )
    held_search(page, "dai")
    page.evaluate("timer.abort()")
    expect(status(page)).to_contain_text("The server is not answering.")


@pytest.mark.parametrize(
    ("code", "message"), [(None, "cannot be reached"), (503, "is busy"), (502, "error 502")]
)
def test_a_failed_search_is_reported_and_enter_tries_again(page, code, message):
    page.fill("#query", "markup")
    expect(hits(page)).to_have_count(1)
    failing = held_search(page, "dai")
    if code:
        failing.fulfill(status=code)
    else:
        failing.abort()
    expect(status(page)).to_contain_text(message)
    expect(hits(page)).to_have_count(0)
    page.keyboard.press("Enter")
    expect(hits(page)).to_have_count(3)


@pytest.mark.parametrize("code", [None, 422, 503])
def test_a_click_that_fails_is_not_claimed(page, code):
    page.route("**/click", lambda route: route.fulfill(status=code) if code else route.abort())
    page.fill("#query", "daisies")
    hits(page).first.click()
    expect(status(page)).to_contain_text("Could not record your choice of 😀 Daisies")


def test_the_query_and_the_filters_are_in_the_address(page):
    page.fill("#query", "dai &")
    page.get_by_label("type").select_option("music")
    page.get_by_label("markets").select_option("US")
    parameters = parse_qsl(urlsplit(page.url).query)
    assert parameters == [("q", "dai &"), ("type", "music"), ("filter", "markets:US")]
    page.reload()
    expect(titles(page)).to_have_text(["😀 Daisies"])
    expect(page.locator("#query")).to_have_value("dai &")
    expect(page.get_by_label("markets")).to_have_value("US")


def test_an_empty_result_names_the_filter(page):
    page.goto("/?q=daisies&type=music&filter=markets:KR&filter=markets:PL")
    expect(status(page)).to_have_text(
        "Nothing found for “daisies” with the filter type: music, markets: KR or PL."
    )


def test_an_unknown_filter_in_the_address_is_reported_and_can_be_taken_off(page):
    page.goto("/?q=dai&filter=mood:calm")
    expect(status(page)).to_contain_text("mood")
    page.get_by_label("mood").select_option("")
    expect(hits(page)).to_have_count(3)


def test_only_filters_that_the_catalog_can_use_are_offered(page):
    expect(page.locator("#filters label")).to_have_text(["type", "markets"])
    markets = page.get_by_label("markets").locator("option").all_text_contents()
    assert sorted(markets) == ["DE", "KR", "PL", "US", "all"]
    assert "album" not in page.get_by_label("type").locator("option").all_text_contents()

    only_tracks = {"types": ["music", "track"], "filters": {"explicit": [False, True]}, "show": []}
    page.route("**/settings", lambda route: route.fulfill(json=only_tracks))
    page.goto("/?q=dai")
    expect(hits(page)).to_have_count(3)
    expect(page.locator("#filters label")).to_have_text(["explicit"])
    expect(page.locator("#intent")).to_be_hidden()


def test_more_results_are_added_and_a_click_on_one_has_its_rank(page, folder):
    page.fill("#query", "waltz")
    for count in (20, 23):
        page.get_by_role("button", name="Show more").click()
        expect(hits(page)).to_have_count(count)
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()
    shown = titles(page).all_text_contents()
    assert set(shown) == {f"Waltz {n}" for n in range(23)}
    expect(selected(page)).to_have_text(shown[20])
    hits(page).nth(12).click()
    expect(status(page)).to_contain_text("You chose")
    assert clicks(folder)[-1] == ("waltz", shown[12], 13)


def test_artwork_is_shown_and_its_host_is_not_told_the_query(page):
    with page.expect_request(f"{ELSEWHERE}f.svg") as fetched:
        page.fill("#query", "linked")
    expect(hits(page).locator("img")).to_have_js_property("naturalWidth", 8)
    assert not fetched.value.headers.get("referer")


def test_a_link_is_followed_once_the_click_is_recorded(page, folder):
    page.fill("#query", "linked")
    click = held(page, "**/click", hits(page).first.click)
    assert page.evaluate("location.search") == "?q=linked"
    with page.expect_request(f"{ELSEWHERE}f") as followed:
        click.continue_()
    assert clicks(folder)[-1] == ("linked", "Linked", 1)
    assert not followed.value.headers.get("referer")
    page.wait_for_url(f"{ELSEWHERE}f")
    page.go_back()
    expect(titles(page)).to_have_text(["Linked"])


def test_addresses_with_other_schemes_are_refused(page):
    page.evaluate("() => { window.onsecuritypolicyviolation = () => (document.title = 'tried') }")
    page.fill("#query", "unsafe")
    expect(titles(page)).to_have_text(["Unsafe"])
    assert page.locator("img").count() == 0
    choose(page, "unsafe")
    page.fill("#query", "dai")
    expect(hits(page)).to_have_count(3)
    assert page.title() == "Instant search"


def test_choices_are_sent_with_searches_marked_and_offered_in_an_empty_box(page):
    choose(page, "daisies")
    page.goto("/")
    expect(titles(page)).to_have_text(["😀 Daisies"])
    expect(page.get_by_role("heading", name="Your recent choices")).to_be_visible()
    assert [row["item_id"] for row in search(page, "dai")["history"]] == ["b"]
    expect(hits(page)).to_have_count(3)
    expect(hits(page).filter(has_text="played").locator(".title")).to_have_text(["😀 Daisies"])


def test_only_the_latest_hundred_choices_are_kept(page):
    gone = [{"item_id": f"gone {n}", "timestamp": "2024-01-01T00:00:00Z"} for n in range(100)]
    page.evaluate("text => localStorage.setItem('nis-choices', text)", json.dumps(gone))
    choose(page, "daisies")
    history = search(page, "dai")["history"]
    assert (history[:-1], history[-1]["item_id"]) == (gone[1:], "b")


def test_a_visitor_can_be_forgotten(page):
    choose(page, "daisies")
    before = search(page, "dai")
    page.get_by_role("button", name="Forget me").click()
    expect(hits(page)).to_have_count(0)
    assert page.evaluate("localStorage.length") == 0
    after = search(page, "dai")
    assert "history" not in after
    assert after["user_id"] != before["user_id"]
    assert after["session_id"] != before["session_id"]


def test_a_token_is_sent_and_leaves_the_address(page, folder):
    page.goto(f"/?q=dai#token={token('ann', {'markets': 'US'})}")
    expect(hits(page)).to_have_count(2)
    assert urlsplit(page.url).fragment == ""
    page.reload()
    expect(hits(page)).to_have_count(2)
    choose(page, "daisies")
    assert logged_rows(folder / "logs")[-1]["user_id"] == "ann"


def test_two_people_with_tokens_do_not_share_choices(page):
    page.goto(f"/?q=dai#token={token('ann')}")
    choose(page, "daisies")
    assert "history" in search(page, "dai")
    with page.expect_event("load"):
        page.evaluate("token => { location.hash = `token=${token}` }", token("bob"))
    assert "history" not in search(page, "dais")


@pytest.mark.parametrize("storage", ["", BLOCKED_STORAGE], ids=["kept", "blocked"])
def test_reloads_and_tabs_are_one_person(browser, folder, storage):
    earlier = len(logged_rows(folder / "logs"))
    with browser.new_page() as first, browser.new_page() as second:
        for tab in (first, first, second):
            tab.add_init_script(storage)
            tab.goto("/")
            choose(tab, "markup")
        second.evaluate("try { localStorage.clear() } catch {}")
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


def test_an_input_method_gets_results_and_keeps_its_keys(page):
    keyboard = page.context.new_cdp_session(page)
    keyboard.send(
        "Input.imeSetComposition", {"text": "방탄ㅅ", "selectionStart": 3, "selectionEnd": 3}
    )
    expect(titles(page)).to_have_text(["방탄소년단"])
    page.keyboard.press("ArrowDown")
    assert page.locator("#query").get_attribute("aria-activedescendant") is None


def test_a_long_title_wraps_on_a_phone(page):
    page.set_viewport_size({"width": 320, "height": 600})
    page.fill("#query", "daido")
    assert titles(page).first.evaluate("title => title.scrollWidth <= title.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_a_report_shows_every_figure_and_whole_names_on_a_phone(browser, tmp_path):
    tab = browser.new_page()
    names = [f"a-run-with-a-very-long-name-that-differs-only-at-its-very-end-{n}" for n in "12"]
    runs = [copy_released_run(tmp_path).rename(tmp_path / name) for name in names]
    nis("evaluate", runs[0], "--gate", runs[1], "--report", tmp_path / "report.html")
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.set_content((tmp_path / "report.html").read_text())
    edges = tab.eval_on_selector_all(
        "td, li, img, p", "all => all.map(each => each.getBoundingClientRect().right)"
    )
    assert len(edges) > 100
    assert max(edges) <= 390
    expect(tab.locator("li", has_text=names[1]).first).to_be_visible()
    assert tab.eval_on_selector_all("img", "all => all.map(each => each.clientWidth)")[0] > 340
