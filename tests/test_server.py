import json
import os
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from etils import epath
from fastapi.testclient import TestClient
from helpers import (
    Notices,
    nis,
    serving,
    type_and_click,
    write_csv,
)

from nis_jax import NisError
from nis_jax.features.lists import Lists
from nis_jax.logs.events import EventLog
from nis_jax.logs.options import ReadOptions
from nis_jax.logs.reader import read_log
from nis_jax.model import saved, scorer
from nis_jax.monitor import Monitor
from nis_jax.serving.app import build_app
from nis_jax.serving.live import LiveEngine

HEADER = ["item_id", "title"]


@pytest.fixture(scope="module")
def live(run):
    return LiveEngine(str(run), None, Monitor())


@pytest.fixture(scope="module")
def client(live):
    return TestClient(build_app(live))


def test_search_gives_the_engines_hits(client, live):
    answer = client.get("/search", params={"q": "the", "limit": 4, "type": "show"}).json()
    expected = live.engine.search("the", 4, "show")
    assert [(hit["item_id"], hit["score"]) for hit in answer["hits"]] == [
        (hit.item_id, hit.score) for hit in expected.hits
    ]
    assert set(answer["hits"][0]) == {"item_id", "title", "creator", "type", "score", "highlights"}
    assert answer["podcast_probability"] == expected.podcast_probability
    assert answer["took_ms"] > 0


def test_rerank_takes_titles_and_objects(client, model):
    known = model.catalog.item_id[0]
    documents = ["Blur", {"item_id": known}, {"title": "Daisies", "creator": "K"}, {"text": "Dai"}]
    body = {"query": "dais", "documents": documents, "top_n": 3, "model": "ignored"}
    hits = model.rank("dais", [{"title": "Blur"}, known, documents[2], {"title": "Dai"}]).hits
    assert client.post("/rerank", json=body).json() == {
        "results": [{"index": hit.position, "relevance_score": hit.score} for hit in hits[:3]]
    }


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
    ],
    ids=range(12),
)
def test_bad_requests_are_refused_by_name(client, path, body, status, message):
    content = {"content": json.dumps(body), "headers": {"content-type": "application/json"}}
    answer = client.get(path) if body is None else client.post(path, **content)
    assert answer.status_code == status
    assert message in answer.text


def test_health_metrics_and_the_schema(client, model):
    client.get("/search?q=qzxjv-secret")
    client.get("/qzxjv-secret")
    assert client.get("/health").json()["items"] == len(model.catalog)
    metrics = client.get("/metrics").text
    assert 'nis_request_seconds_count{route="/search",status="200"}' in metrics
    assert "secret" not in metrics
    assert {"/search", "/rerank", "/click"} <= set(client.get("/openapi.json").json()["paths"])


def test_the_log_reads_back_as_it_was_shown_even_when_cut_short(live, tmp_path):
    client = TestClient(build_app(live, EventLog(str(tmp_path), Monitor())))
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
        assert [log.catalog.item_id[item] for item in lists.item[-10:]] == shown
        assert [log.catalog.item_id[item] for item in lists.item[lists.clicked]] == [chosen]
    file.write_bytes(written[: written.index(b"\n", written.index(b'"click": 1'))])
    assert read_log([file], None, ReadOptions()).parts[0].clicked.sum() == 1
    assert len(read_log([tmp_path / "mid-letter.jsonl"], None, ReadOptions()).parts[0]) == 4
    file.write_bytes(written.replace(b'"nis_jax_log": 1', b'"nis_jax_log": 99'))
    with pytest.raises(NisError, match="format 99"):
        read_log([file], None, ReadOptions())


def test_searches_go_on_when_they_cannot_be_recorded(live, tmp_path):
    notices = Notices()
    client = TestClient(build_app(live, EventLog(str(tmp_path / "logs"), notices)))
    (tmp_path / "logs").rmdir()
    assert [client.get("/search?q=a").status_code for _ in range(2)] == [200, 200]
    assert notices.text.count("Cannot record") == 1
    assert "nis_log_errors_total 2" in client.get("/metrics").text


def test_a_new_model_is_taken_and_a_broken_one_is_not(run, model, tmp_path):
    folder = shutil.copytree(run / "model", tmp_path / "model")
    live = LiveEngine(str(folder), None, Monitor())

    def after_two_looks():
        live.look()
        live.look()
        return live.engine.search("the").podcast_probability

    first = after_two_looks()
    network = model.params["network"]
    output = network["intent_output"] | {"bias": network["intent_output"]["bias"] + 5}
    params = model.params | {"network": network | {"intent_output": output}}
    saved.save(replace(model, params=params), epath.Path(tmp_path / "newer"))
    shutil.copy(tmp_path / "newer" / "model.json", folder)
    assert after_two_looks() == first
    assert "weights.npz is damaged" in live.problem
    shutil.copy(tmp_path / "newer" / "weights.npz", folder)
    assert after_two_looks() > first
    assert (live.problem, live.reloads) == (None, 1)


def test_a_running_server_changes_catalog_without_dropping_a_request(run, tmp_path):
    catalog = write_csv(tmp_path / "catalog.csv", [HEADER, ["old", "Daisies"]])
    with serving(run, "--catalog", catalog, cwd=tmp_path) as (client, process):

        def ask_until(done):
            deadline = time.monotonic() + 60
            while not done(client.get("/health").json()):
                assert client.get("/search?q=dai").json()["hits"]
                assert time.monotonic() < deadline
            return client.get("/search?q=dai").json()["hits"][0]["item_id"]

        with ThreadPoolExecutor(2) as pool:
            other = pool.submit(ask_until, lambda health: health["reloads"])
            write_csv(catalog, [["no", "columns"], ["of", "ours"]])
            assert ask_until(lambda health: health["reload_failed"]) == "old"
            write_csv(catalog, [HEADER, ["new", "Daily"]])
            assert ask_until(lambda health: health["reloads"]) == other.result() == "new"
        process.terminate()
        out, err = process.communicate()
    assert "has no item_id column" in err
    assert "dai" not in (out + err).replace(str(tmp_path), "")
    assert os.listdir(tmp_path) == ["catalog.csv"]


def test_a_taken_port_is_named(run):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(NisError, match="--port"):
        nis("serve", run, "--port", taken.getsockname()[1])
