import json
import os
import re
import resource
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import pytest
from etils import epath
from fastapi.testclient import TestClient
from helpers import (
    Notices,
    click_on,
    copy_released_run,
    logged_rows,
    nis,
    serving,
    type_and_click,
    write_csv,
)

from nis_jax import NisError
from nis_jax.core.lists import Lists
from nis_jax.io.events import EventLog
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log
from nis_jax.io.request_ids import BLOCK_BYTES
from nis_jax.model import saved, scorer
from nis_jax.runtime.monitor import Monitor
from nis_jax.serving.app import build_app
from nis_jax.serving.callers import Callers
from nis_jax.serving.files import Files
from nis_jax.serving.live import LiveEngine

HEADER = ["item_id", "title"]
CLICK = {"q": "a", "session_id": "s", "request_id": "r", "item_id": "none", "rank": 1}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return copy_released_run(tmp_path_factory.mktemp("server"))


@pytest.fixture(scope="module")
def live(run):
    return LiveEngine(Files(str(run)), Monitor())


@pytest.fixture(scope="module")
def model(live):
    return live.engine.model


@pytest.fixture(scope="module")
def client(live):
    return TestClient(build_app(live))


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


def recording(live, folder, monitor=None):
    return TestClient(build_app(live, EventLog(str(folder), monitor or Monitor())))


def search_for_click(client, q="the", place=0, **parameters):
    return click_on(client.get("/search", params={"q": q} | parameters).json(), q, place)


def clicks(folder):
    return [row for row in logged_rows(folder) if row["click"]]


@contextmanager
def files_limited_to(size):
    """A full disk, as this process sees it."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def songs(path, count, name="song"):
    return write_csv(path, [HEADER, *([f"{name}{n}", f"Daisies {n}"] for n in range(count))])


def look(live, times=2):
    for _ in range(times):
        live.look()


def test_search_gives_the_engines_hits(client, live):
    answer = client.get("/search", params={"q": "the", "limit": 4, "type": "show"}).json()
    expected = live.engine.search("the", 4, "show")
    assert [(hit["item_id"], hit["score"]) for hit in answer["hits"]] == [
        (hit.item_id, hit.score) for hit in expected.hits
    ]
    names = {"item_id", "title", "creator", "type", "score", "highlights", "fields", "played"}
    assert set(answer["hits"][0]) == names
    assert answer["podcast_probability"] == expected.podcast_probability
    assert answer["took_ms"] > 0


def test_rerank_takes_titles_and_objects(client, model):
    known = model.catalog.item_id[0]
    documents = ["Blur", {"item_id": known}, {"title": "Daisies", "creator": "K"}, {"text": "Dai"}]
    body = {"query": "dais", "documents": documents, "top_n": 3, "model": "ignored"}
    body |= {"return_documents": False, "max_tokens_per_doc": 4096}
    hits = model.rank("dais", [{"title": "Blur"}, known, documents[2], {"title": "Dai"}]).hits
    assert client.post("/rerank", json=body).json()["results"] == [
        {"index": hit.position, "relevance_score": hit.score} for hit in hits[:3]
    ]


def test_no_request_compiles_anything(client):
    before = scorer.jitted_score._cache_size()
    for count in (0, 1, 17, 65, 257, 1024):
        answer = client.post("/rerank", json={"query": "x" * 40, "documents": ["y" * 99] * count})
        assert len(answer.json()["results"]) == count
    assert scorer.jitted_score._cache_size() == before


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/search", None, 422, "q: Field required"),
        ("/search?q=" + "a" * 257, None, 422, "at most 256"),
        ("/search?q=a&limit=101", None, 422, "limit"),
        ("/search?q=a&type=film", None, 422, "expected one of"),
        ("/search?q=a&session_id=%20", None, 422, "session_id"),
        ("/rerank", {"query": "a", "documents": ["a"] * 1025}, 422, "at most 1024"),
        ("/rerank", {"query": "a", "documents": [{"item_id": "?"}]}, 422, "not in the model's"),
        ("/rerank", {"query": "a", "documents": [{}]}, 422, "title"),
        ("/rerank", {"query": "a", "documents": [{"popularity": float("nan")}]}, 422, "finite"),
        ("/rerank", {"query": "\ud800", "documents": []}, 422, "query"),
        ("/rerank", {"query": "a", "documents": ["a" * 4000] * 300}, 413, "Too Large"),
        ("/click", {"q": "a"}, 422, "session_id"),
        ("/search?q=a&market=DE&explicit=false", None, 422, "market: Unknown"),
        ("/search?q=a&filter=DE", None, 422, "COLUMN:VALUE"),
        ("/search?q=a&q=b", None, 422, "q: Given 2 times"),
        ("/rerank", {"query": "a", "documents": [], "top_k": 1}, 422, "top_k: Unknown"),
        ("/rerank?top_n=1", {"query": "a", "documents": []}, 422, "top_n: Unknown"),
        ("/rerank", ["a"], 422, "body"),
        ("/click", CLICK | {"weight": 2}, 422, "weight: Unknown"),
        ("/click", CLICK, 422, "not in the catalog"),
    ],
    ids=range(20),
)
def test_bad_requests_are_refused_by_name(client, path, body, status, message):
    content = {"content": json.dumps(body), "headers": {"content-type": "application/json"}}
    answer = client.get(path) if body is None else client.post(path, **content)
    assert answer.status_code == status
    assert message in answer.text


def test_health_metrics_and_the_schema(client):
    client.get("/search?q=qzxjv-secret")
    client.get("/qzxjv-secret")
    health = client.get("/health").json()
    assert (health["status"], health["items"], health["recording"]) == ("ok", 66, False)
    metrics = client.get("/metrics").text
    assert 'nis_request_seconds_count{route="/search",status="200"}' in metrics
    assert "secret" not in metrics
    assert {"/search", "/rerank", "/click"} <= set(client.get("/openapi.json").json()["paths"])


def test_the_log_reads_back_as_it_was_shown_even_when_cut_short(live, tmp_path):
    client = recording(live, tmp_path)
    chosen = type_and_click(client, "007", "the ", lambda ids: 2)
    client.get("/search", params={"q": "qzxjv", "session_id": "007"})
    client.get("/search", params={"q": "é\u2028\n", "session_id": "007"})
    [file] = tmp_path.iterdir()
    assert file.stat().st_mode & 0o077 == 0
    written = file.read_bytes()
    for cut in (0, 1, 30):
        file.write_bytes(written[: len(written) - cut])
        file.with_stem(file.stem + "0").write_bytes(written[: cut + 20])
        (tmp_path / "mid-letter.jsonl").write_bytes(written[: written.rindex("é".encode()) + 1])
        log = read_log([file.parent], None, ReadOptions())
        lists = Lists.concatenate(log.parts)
        assert list(lists.prefix) == ["t", "th", "the", "the "]
        shown = [hit.item_id for hit in live.engine.search("the ").hits]
        assert [log.catalog.item_id[item] for item in lists.item[-lists.length[-1] :]] == shown
        assert [log.catalog.item_id[item] for item in lists.item[lists.clicked]] == [chosen]
    file.write_bytes(written[: written.index(b"\n", written.index(b'"click": 1'))])
    assert read_log([file], None, ReadOptions()).parts[0].clicked.sum() == 1
    assert len(read_log([tmp_path / "mid-letter.jsonl"], None, ReadOptions()).parts[0]) == 4
    file.write_bytes(written.replace(b'"nis_jax_log": 2', b'"nis_jax_log": 99'))
    with pytest.raises(NisError, match="format 99"):
        read_log([file], None, ReadOptions())


def test_a_click_has_the_person_and_filter_of_its_search(live, logs):
    client = recording(live, logs)
    for parameters in ({"type": " Podcast", "user_id": "ann"}, {"type": "", "session_id": "s"}):
        client.post("/click", json=search_for_click(client, **parameters))
    expected = [("ann", "type:podcast"), (None, None)]
    assert [(row["user_id"], row["filter"]) for row in clicks(logs)] == expected
    assert {(row["user_id"], row["filter"]) for row in logged_rows(logs)} == set(expected)


def test_searches_with_no_session_are_all_one_person(live, logs):
    client = recording(live, logs)
    for _ in range(5):
        client.post("/click", json=search_for_click(client))
    lists = Lists.concatenate(read_log([logs], None, ReadOptions()).parts)
    assert len(set(lists.session)) == 5
    [person] = set(lists.user)
    assert person != 0


def test_a_click_on_what_was_not_shown_is_refused(live, logs, tmp_path):
    client = recording(live, logs)
    click, other = search_for_click(client, user_id="ann"), search_for_click(client, "baila")
    elsewhere = search_for_click(recording(live, tmp_path / "elsewhere"))
    issued = click["request_id"]
    altered = [issued[:n] + "AB"[issued[n] == "A"] + issued[n + 1 :] for n in range(len(issued))]
    for change in [
        *({"request_id": each} for each in ["made-up", "../" * 8 + "r", *altered]),
        {"request_id": other["request_id"]},
        {"item_id": other["item_id"]},
        {"rank": 2},
        {"rank": 100},
        {"q": "th"},
        {"session_id": "another"},
        {"user_id": "bob"},
        elsewhere,
    ]:
        assert client.post("/click", json=click | change).status_code == 422, change
    assert not clicks(logs)
    assert client.post("/click", json=click | {"user_id": "ann"}).status_code == 204


def test_a_repeated_click_is_recorded_once(live, logs):
    client = recording(live, logs)
    found = client.get("/search?q=the").json()
    for place in (0, 0, 1, 0, 1):
        assert client.post("/click", json=click_on(found, "the", place)).status_code == 204
    assert [row["rank"] for row in clicks(logs)] == [1, 2]


def test_a_click_sent_again_after_a_restart_counts_once(live, logs):
    click = search_for_click(recording(live, logs), place=1)
    for _ in range(3):
        assert recording(live, logs).post("/click", json=click).status_code == 204
    log = read_log([logs], None, ReadOptions())
    lists = Lists.concatenate(log.parts)
    assert len(lists) == 1
    assert [log.catalog.item_id[item] for item in lists.item[lists.clicked]] == [click["item_id"]]


def test_another_server_takes_clicks_on_lists_from_all_over_the_log(live, logs):
    client = recording(live, logs)
    shown = [search_for_click(client, "t", 9, limit=50, user_id="u" * 128) for _ in range(30)]
    [file] = logs.iterdir()
    assert file.stat().st_size > 2 * BLOCK_BYTES
    sibling = recording(live, logs)
    assert {sibling.post("/click", json=click).status_code for click in shown} == {204}
    assert [row["request_id"] for row in clicks(logs)] == [click["request_id"] for click in shown]
    assert not any(click["request_id"][-1].isdigit() for click in shown)


def test_a_log_folder_that_was_moved_away_is_made_again(live, logs, tmp_path):
    client = recording(live, logs)
    before = search_for_click(client)
    moved = logs.rename(tmp_path / "moved")
    after = search_for_click(client)
    assert client.post("/click", json=before).status_code == 503
    assert client.post("/click", json=after).status_code == 204
    assert [row["request_id"] for row in clicks(logs)] == [after["request_id"]]
    assert client.get("/health").json()["recording"]
    assert not set(os.listdir(logs)) & set(os.listdir(moved))


def test_health_finds_a_lost_log_folder_before_any_search_does(live, logs):
    client = recording(live, logs)
    logs.rmdir()
    logs.write_text("in the way")
    health = client.get("/health").json()
    assert (health["status"], health["recording"]) == ("degraded", False)


def test_on_a_full_disk_searches_go_on_and_clicks_fail(live, logs):
    notices = Notices()
    client = recording(live, logs, notices)
    recorded = search_for_click(client)
    [file] = logs.iterdir()
    written = file.read_bytes()
    with files_limited_to(len(written) + 50):
        unrecorded = search_for_click(client)
        refused = client.post("/click", json=recorded)
        health = client.get("/health").json()
    assert (refused.status_code, health["recording"]) == (503, False)
    assert file.read_bytes() == written
    assert notices.text.count("Cannot record") == 1
    assert "nis_log_errors_total 2" in client.get("/metrics").text

    assert client.post("/click", json=unrecorded).status_code == 503
    assert client.post("/click", json=recorded).status_code == 204
    assert len(clicks(logs)) == 1
    assert client.get("/health").json()["status"] == "ok"


OWN, PROXY, OTHER = "127.0.0.1:8000", "search.example.com", "https://other.example"


@pytest.mark.parametrize(
    ("allowed", "headers", "status"),
    [
        ([], {"host": "localhost:8000"}, 200),
        ([], {"host": "[::1]:8000"}, 200),
        ([], {"host": "192.168.1.5"}, 200),
        ([], {"host": socket.gethostname()}, 200),
        ([], {"host": "other.example:8000", "sec-fetch-site": "same-origin"}, 403),
        ([], {"host": "127.0.0.1.other.example"}, 403),
        ([], {"host": "["}, 403),
        ([], {"origin": f"http://{OWN}"}, 200),
        ([], {"referer": f"http://{OWN}/"}, 200),
        ([], {"sec-fetch-site": "none"}, 200),
        ([], {"origin": f"https://{PROXY}", "sec-fetch-site": "same-origin"}, 200),
        ([], {"origin": OTHER}, 403),
        ([], {"origin": "null"}, 403),
        ([], {"origin": "http://127.0.0.1:3000"}, 403),
        ([], {"referer": f"{OTHER}/page"}, 403),
        ([], {"sec-fetch-site": "cross-site"}, 403),
        ([], {"sec-fetch-site": "same-site"}, 403),
        ([PROXY], {"host": "Search.Example.com:443"}, 200),
        ([PROXY], {"origin": f"http://{PROXY}"}, 200),
        ([PROXY], {"host": PROXY, "origin": OTHER}, 403),
        (
            ["*.example.com"],
            {"origin": "https://a.example.com", "sec-fetch-site": "same-site"},
            200,
        ),
        (["*.example.com"], {"host": "notexample.com"}, 403),
    ],
)
def test_other_sites_are_refused_and_not_recorded(live, logs, allowed, headers, status):
    app = Callers("0.0.0.0", allowed).guard(recording(live, logs).app)
    client = TestClient(app, base_url=f"http://{OWN}")
    assert client.get("/search?q=the", headers=headers).status_code == status
    assert bool(logged_rows(logs)) == (status == 200)
    clicked = client.post("/click", json=search_for_click(client), headers=headers)
    assert clicked.status_code == (204 if status == 200 else 403)


def test_an_allowed_host_is_a_name_and_not_an_address(run):
    with pytest.raises(NisError, match="no scheme or port"):
        nis("serve", run, "--allow-host", "https://search.example.com")


def test_a_new_model_is_taken_and_a_broken_one_is_not(run, model, tmp_path):
    folder = shutil.copytree(run / "model", tmp_path / "model")
    live = LiveEngine(Files(str(folder)), Monitor())

    def after_two_looks():
        look(live)
        return live.engine.search("the").podcast_probability

    first = after_two_looks()
    network = model.params["network"]
    output = network["intent_output"] | {"bias": network["intent_output"]["bias"] + 5}
    params = model.params | {"network": network | {"intent_output": output}}
    saved.save(replace(model, params=params), epath.Path(tmp_path / "newer"))
    shutil.copy(tmp_path / "newer" / "model.json", folder)
    assert after_two_looks() == first
    assert "make the model again" in live.problem
    shutil.copytree(tmp_path / "newer", folder, dirs_exist_ok=True)
    assert after_two_looks() > first
    assert (live.problem, live.reloads) == (None, 1)


def test_a_failed_reload_is_tried_again_less_and_less_often(run, tmp_path, monkeypatch):
    catalog, notices, tries = songs(tmp_path / "catalog.csv", 2), Notices(), []
    live = LiveEngine(Files(str(run), str(catalog)), notices)

    def fail(*arguments, **_):
        tries.append(arguments)
        raise OSError("A passing fault")

    songs(catalog, 3)
    with monkeypatch.context() as patch:
        patch.setattr("nis_jax.serving.files.load", fail)
        look(live, 30)
    assert len(tries) == 5  # After 1, 2, 4, 8 and 16 looks.
    assert notices.text.count("A passing fault") == 1
    look(live, 3)
    assert (len(live.engine.model.catalog), live.problem) == (3, None)


def test_a_catalog_that_goes_missing_is_reported_until_it_is_back(run, tmp_path):
    catalog = songs(tmp_path / "catalog.csv", 2)
    live = LiveEngine(Files(str(run), str(catalog)), Monitor())
    moved = catalog.rename(tmp_path / "moved.csv")
    look(live)
    assert "no such file" in live.problem
    moved.rename(catalog)
    look(live)
    assert live.problem is None


def test_a_collapse_of_the_catalog_waits_until_it_is_confirmed(run, tmp_path):
    catalog, notices = songs(tmp_path / "catalog.csv", 40), Notices()
    live = LiveEngine(Files(str(run), str(catalog)), notices)

    def served_after_writing(count, name="song"):
        songs(catalog, count, name)
        look(live, 4)
        return len(live.engine.model.catalog)

    live.confirm()  # Nothing is held yet, so this covers nothing.
    assert served_after_writing(3) == 40
    health = TestClient(build_app(live)).get("/health").json()
    assert health["status"] == "degraded"
    assert "lacks 37 of the 40" in health["reload_held"]
    assert notices.text.count(health["reload_held"]) == 1

    live.confirm()  # Of the three items, and not of what replaces them.
    assert served_after_writing(41, "renamed") == 40
    assert served_after_writing(25) == 25
    assert (live.problem, live.is_holding) == (None, False)
    assert served_after_writing(3) == 25
    live.confirm()
    look(live, 1)
    assert (len(live.engine.model.catalog), live.problem) == (3, None)


def test_files_of_an_owner_with_no_name_are_followed(run, tmp_path, monkeypatch):
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    catalog = songs(tmp_path / "catalog.csv", 2)
    live = LiveEngine(Files(str(run), str(catalog)), Monitor())
    songs(catalog, 3)
    look(live)
    assert len(live.engine.model.catalog) == 3


def test_a_running_server_changes_catalog_without_dropping_a_request(run, tmp_path):
    catalog = songs(tmp_path / "catalog.csv", 20, "old")
    options = "--catalog", catalog, "--allow-host", PROXY
    with serving(run, *options, cwd=tmp_path, env={"NIS_ADMIN_KEY": ""}) as (client, process):

        def ask_until(done):
            deadline = time.monotonic() + 60
            while not done(client.get("/health").json()):
                assert client.get("/search?q=dai").json()["hits"]
                assert time.monotonic() < deadline
            return client.get("/search?q=dai").json()["hits"][0]["item_id"][:3]

        assert client.get("/health", headers={"host": PROXY}).status_code == 200
        assert client.get("/health", headers={"host": "other.example"}).status_code == 403
        assert client.get("/", headers={"sec-fetch-site": "cross-site"}).status_code == 200
        with ThreadPoolExecutor(2) as pool:
            other = pool.submit(ask_until, lambda health: health["reloads"])
            write_csv(catalog, [["no", "columns"], ["of", "ours"]])
            assert ask_until(lambda health: health["reload_failed"]) == "old"
            songs(catalog, 1, "new")
            assert ask_until(lambda health: health["reload_held"]) == "old"
            held = client.get("/health").json()["reload_held"]
            assert held.endswith(f"kill -USR1 {process.pid}")
            process.send_signal(signal.SIGUSR1)
            assert ask_until(lambda health: health["reloads"]) == other.result() == "new"
        process.terminate()
        out, err = process.communicate()
    assert re.search("Still serving .* has no .* column", err)
    assert "dai" not in (out + err).replace(str(tmp_path), "")
    assert os.listdir(tmp_path) == ["catalog.csv"]


def test_a_taken_port_is_named(run):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(NisError, match="--port"):
        nis("serve", run, "--port", taken.getsockname()[1])
