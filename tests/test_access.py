"""Keys, tokens, origins, changes to items, and other rerankers' paths."""

import json
import re
import time

import jwt
import pytest
from fastapi.testclient import TestClient
from helpers import click_on, logged_rows, nis, write_csv
from served import ADMIN, ITEMS, KEY, bearer, hits, ids, signed, started, write_files

from nis_jax import Model, NisError, make_token
from nis_jax.core.lists import Lists
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log
from nis_jax.serving import schemas
from nis_jax.serving.access import Access
from nis_jax.serving.callers import Callers
from nis_jax.serving.files import Files
from nis_jax.serving.server import Setup

SECRET = jwt.Key.load(KEY, "HS256")
ALL = {"de", "us", "a:b/c", "show"}
NEW = {"item_id": "new", "title": "Dawn", "markets": ["DE"], "url": "https://example.com/new"}
CHANGES = [
    ("PUT", "/items", [NEW]),
    ("DELETE", "/items/de", None),
    ("POST", "/history", [{"user_id": "ann", "item_id": "de"}]),
    ("DELETE", "/users/ann", None),
]


@pytest.fixture(scope="module", autouse=True)
def only_needed_shapes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "compile", lambda _: None)
        yield


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return started(tmp_path_factory.mktemp("access"))[0]


def test_filters_types_and_pages_are_read_from_the_address_and_the_body(client):
    assert ids(client, filter="markets:DE") == ALL - {"us"}
    assert ids(client, filter=["markets:DE", "markets:US"], type=["show", "album"]) == {"show"}
    assert hits(client, offset=1, limit=2) == hits(client)[1:3]
    body = {"q": "da", "type": "track", "filter": {"markets": ["US"]}, "offset": 1}
    found = client.post("/search", json=body).json()
    assert found["hits"] == hits(client, type="track", filter="markets:US")[1:]
    assert hits(client, "zeb")[0]["fields"] == {"url": "https://example.com/101"}
    assert "no filter on 'url'" in client.get("/search?q=a&filter=url:x").json()["detail"]
    assert set(client.get("/settings").json()["filters"]["markets"]) == {"DE", "US"}


def test_the_short_way_and_fastapis_give_the_answer_that_the_schema_describes(client):
    body = json.dumps({"q": "da", "history": [{"item_id": "us", "count": 2}], "explain": True})
    short, long = (
        client.post("/search", content=body, headers={"content-type": kind}).json()
        for kind in ("application/json", "application/json; charset=utf-8")
    )
    assert short["hits"] == long["hits"]
    assert schemas.Found.model_validate(short, extra="forbid").hits
    assert "body.limit" in client.post("/search", json={"q": "a", "limit": 0}).text
    assert client.post("/search", json={"q": "a", "history": ["a" * 999] * 1100}).status_code == 413


def test_a_tokens_filter_cannot_be_widened(client):
    german = signed("ann", {"markets": "DE"})
    assert ids(client, headers=german) == ALL - {"us"}
    assert ids(client, headers=german, filter="markets:US") == {"a:b/c", "show"}
    body = {"q": "dan", "filter": {"markets": ["US", "DE"]}, "history": ["us"]}
    found = client.post("/search", json=body, headers=german).json()
    assert "us" not in [hit["item_id"] for hit in found["hits"]]
    assert client.get("/search?q=da&user_id=bob", headers=german).status_code == 403


@pytest.mark.parametrize(
    "token",
    [
        make_token("ann", key=KEY, seconds=-1),
        make_token("ann", key=KEY[::-1]),
        jwt.encode({"sub": "ann"}, SECRET),
        jwt.encode({"sub": "ann", "exp": 2**40}, None, "none"),
        jwt.encode({"exp": 2**40, "filter": "markets:DE"}, SECRET),
        KEY[:-1],
    ],
    ids=["expired", "another key", "no exp", "unsigned", "filter as text", "wrong key"],
)
def test_a_bad_token_is_refused_and_never_taken_for_none(client, token):
    assert client.get("/search?q=da", headers=bearer(token)).status_code == 401


def test_only_hs256_is_accepted():
    token = jwt.encode({"exp": 2**40}, jwt.Key.load(KEY * 2, "HS512"), "HS512")
    with pytest.raises(Exception, match="alg"):
        Access(KEY * 2).caller(f"Bearer {token}")


def test_the_token_command_signs_with_the_key_in_the_environment(client, monkeypatch):
    monkeypatch.setenv("NIS_ADMIN_KEY", KEY)
    token = nis("token", "--user", "ann", "--filter", "markets:US", "--seconds", 60).stdout.strip()
    assert ids(client, headers=bearer(token)) == ALL - {"de"}
    assert jwt.decode(token, SECRET, ["HS256"])["exp"] <= time.time() + 60
    monkeypatch.setenv("NIS_ADMIN_KEY", "short")
    with pytest.raises(NisError, match="at least 32"):
        nis("token")


@pytest.mark.parametrize(
    ("options", "key", "is_required"),
    [
        ({}, KEY, False),
        ({"host": "0.0.0.0"}, None, False),
        ({"host": "0.0.0.0"}, KEY, True),
        ({"allowed_hosts": ["search"]}, KEY, True),
        ({"allowed_origins": ["https://app.example.com"]}, KEY, True),
        ({"host": "0.0.0.0", "require_token": False}, KEY, False),
        ({"require_token": True}, KEY, True),
    ],
)
def test_a_server_with_a_key_that_others_can_reach_requires_a_token(options, key, is_required):
    assert Setup(Files(), **options).access(key).requires_token == is_required


def test_where_a_token_is_required_only_the_page_and_health_are_open(tmp_path):
    client, _ = started(tmp_path, Access(KEY, requires_token=True))
    click = click_on(client.get("/search?q=da", headers=signed()).json(), "da")
    for headers in ({}, bearer("a-key-for-cohere")):
        refused = [
            client.get("/search?q=da", headers=headers),
            client.get("/settings", headers=headers),
            client.post("/search", json={"q": "da"}, headers=headers),
            client.post("/click", json=click, headers=headers),
            client.post("/v2/rerank", json={"query": "a", "documents": []}, headers=headers),
        ]
        assert {answer.status_code for answer in refused} == {401}
    assert {client.get(path).status_code for path in ("/", "/health", "/docs")} == {200}


def test_nothing_is_changed_without_the_key_or_without_a_state(client, tmp_path):
    keyless, _ = started(tmp_path, Access())
    passing, _ = started(tmp_path, lasts=False)
    for method, path, body in CHANGES:
        tries = [(client, {}), (client, bearer("x")), (client, signed("ann")), (keyless, ADMIN)]
        answers = [each.request(method, path, json=body, headers=given) for each, given in tries]
        assert [answer.status_code for answer in answers] == [401, 401, 403, 403]
    for method, path, body in CHANGES[:3]:
        assert passing.request(method, path, json=body, headers=ADMIN).status_code == 409
    assert ids(client) == ids(keyless) == ids(passing) == ALL


def test_an_allowed_origin_passes_preflight_and_can_read_refusals(client):
    app = Callers("127.0.0.1", [], ["https://App.example.com:443/"]).guard(client.app)
    browser, ours = TestClient(app, "http://localhost"), {"origin": "https://app.example.com"}
    asking = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization,content-type",
    }
    answers = [
        browser.options("/search", headers=ours | asking),
        browser.get("/search?q=da", headers=ours | {"sec-fetch-site": "cross-site"}),
        browser.get("/search?q=da", headers=ours | bearer("a.b.c")),
    ]
    assert [answer.status_code for answer in answers] == [200, 200, 401]
    assert {each.headers["access-control-allow-origin"] for each in answers} == {ours["origin"]}
    for origin in ("http://app.example.com", "https://app.example.com:8443", "null"):
        assert browser.get("/search?q=da", headers={"origin": origin}).status_code == 403
    with pytest.raises(NisError, match="--allow-origin"):
        Callers("127.0.0.1", [], ["app.example.com"])


def test_the_reference_lists_every_call_and_loads_nothing(client):
    page = client.get("/docs").text
    assert all(path in page for path in client.get("/openapi.json").json()["paths"])
    assert not re.search(r"<script|<link|src=|https?://", page)


def test_changes_are_served_at_once_and_after_a_restart_or_a_new_catalog(tmp_path):
    client, live = started(tmp_path)
    other, sibling = started(tmp_path)
    assert client.put("/items", json=[NEW], headers=ADMIN).status_code == 204
    assert other.delete("/items/a%3Ab%2Fc", headers=ADMIN).status_code == 204
    assert client.delete("/items/later", headers=ADMIN).status_code == 204
    sibling.look_for_changes()
    write_csv(tmp_path / "catalog.csv", [*ITEMS, ["later", "Dare", "", "track", "DE", ""]])
    live.look(), live.look()
    assert live.reloads == 1
    for each in (client, other, started(tmp_path)[0]):
        assert ids(each, filter="markets:DE") == {"de", "show", "new"}
        assert each.get("/health").json()["items"] == 5
    client.put("/items", json=[NEW | {"item_id": "later"}], headers=ADMIN)
    assert "later" in ids(client)


def test_one_bad_row_changes_nothing(tmp_path):
    client, _ = started(tmp_path)
    for bad in ({"popularity": -1}, {"title": " "}, {"item_id": " "}, {"url": {"a": 1}}):
        rows = [NEW, NEW | {"item_id": "bad"} | bad]
        assert client.put("/items", json=rows, headers=ADMIN).status_code == 422
    assert ids(client) == ids(started(tmp_path)[0]) == ALL


def test_a_takedown_applies_to_reranks_and_clicks(tmp_path):
    client, _ = started(tmp_path)
    click = click_on(client.get("/search?q=dais").json(), "dais")
    client.delete("/items/de", headers=ADMIN)
    assert client.post("/click", json=click).status_code == 422
    documents = [{"item_id": "de", "title": "Daisies"}, {"item_id": "de"}, {"item_id": "us"}]
    answer = client.post("/rerank", json={"query": "dais", "documents": documents}).json()
    assert [result["index"] for result in answer["results"]] == [2]


def test_rules_are_reloaded(tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text("[synonyms]\n")
    client, live = started(tmp_path, rules=str(rules))
    assert not ids(client, "quagga")
    rules.write_text('[synonyms]\nquagga = ["zebra"]\n[blocks]\nitems = ["us"]\n')
    live.look(), live.look()
    assert ids(client, "quagga") == {"101"}
    body = {"query": "danc", "documents": [{"item_id": "us"}]}
    assert client.post("/rerank", json=body).json()["results"] == []


def test_a_rerank_and_its_click_read_back_as_a_list_to_train_on(tmp_path):
    client, _ = started(tmp_path)
    documents = [{"item_id": "us"}, "Dais", {"item_id": "own", "title": "Daisy"}, {"item_id": "de"}]
    body = {"query": "dais", "documents": documents, "return_documents": True, "model": "any"}
    answer = client.post("/v1/rerank", json=body, headers=bearer("a-key-for-jina")).json()
    schemas.Reranked.model_validate(answer, extra="forbid")
    returned = [result["document"].get("item_id") for result in answer["results"]]
    assert answer["results"][returned.index(None)]["document"] == {"text": "Dais"}
    client.post("/rerank", json={"query": "no IDs", "documents": ["Dais"]})
    assert {row["prefix"] for row in logged_rows(tmp_path / "logs")} == {"dais"}
    click = {name: answer[name] for name in ("session_id", "request_id")}
    click |= {"q": "dais", "item_id": "own", "rank": returned.index("own") + 1}
    assert client.post("/click", json=click).status_code == 204

    log = read_log([tmp_path / "logs"], None, ReadOptions())
    lists = Lists.concatenate(log.parts)
    assert [log.catalog.item_id[item] for item in lists.item] == list(filter(None, returned))
    assert [log.catalog.item_id[item] for item in lists.item[lists.clicked]] == ["own"]


def test_clicks_on_later_pages_are_logged_and_measured(tmp_path):
    client, _ = started(tmp_path)
    client.get("/search?q=d")
    found = client.get("/search?q=da&offset=2", headers=signed("ann", {"markets": "DE"})).json()
    for _ in range(2):
        assert client.post("/click", json=click_on(found, "da") | {"rank": 3}).status_code == 204
    [row] = [row for row in logged_rows(tmp_path / "logs") if row["click"]]
    assert (row["user_id"], row["rank"], row["filter"].lower()) == ("ann", 3, "where:markets=de")
    metrics = client.get("/metrics").text
    assert "nis_click_rate 0.5\n" in metrics
    assert "nis_click_rank_sum 3.0\n" in metrics
    assert client.get("/health").json()["model"].startswith("built-in@")


def test_the_search_command_needs_no_run(tmp_path):
    files = write_files(tmp_path)
    rows = [["user_id", "item_id"], ["ann", "101.0"], ["bob", "us"]]
    plays = write_csv(tmp_path / "plays.csv", rows)

    def found(*arguments):
        options = "--catalog", files.catalog, "--config", files.config, "--json"
        return [
            h["item_id"] for h in json.loads(nis("search", *options, *arguments).stdout)["hits"]
        ]

    assert set(found("da", "--filter", "markets:DE")) == ALL - {"us"}
    assert found("da", "--offset", 3) == found("da")[3:]
    assert found("", "--history", plays, "--user", "ann") == ["101"]
    with pytest.raises(NisError, match="no plays of the user 'eve'"):
        found("", "--history", plays, "--user", "eve")
    with pytest.raises(NisError, match="--catalog FILE PREFIX"):
        nis("search", "da")
