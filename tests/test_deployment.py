"""`nis serve` as real processes: workers, kills, signals and Cohere's client."""

import os
import re
import signal
import time
from contextlib import contextmanager, suppress

import cohere
import httpx
import httpx2
import pytest
from helpers import serving, wait_for, write_csv
from served import ADMIN, ITEMS, KEY, ids, played, signed, started, write_files

from nis_jax import Model
from nis_jax.runtime import storage
from nis_jax.serving.files import writable_cache
from nis_jax.serving.workers import _start


@contextmanager
def serving_folder(folder, *options):
    files = write_files(folder)
    options += "--config", files.config, "--state", folder / "state", "--log-dir", folder / "logs"
    environment = {"NIS_ADMIN_KEY": KEY, "TMPDIR": str(folder)}
    with serving(f"--catalog={files.catalog}", *options, env=environment) as (client, process):
        client.headers["connection"] = "close"
        yield client, process


def eventually(is_done):
    deadline = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_listening(client):
    with suppress(httpx2.TransportError):
        return client.get("/health").is_success
    return False


def test_coheres_client_works_and_what_was_acknowledged_survives_a_kill(tmp_path, monkeypatch):
    with serving_folder(tmp_path) as (client, process), httpx.Client(trust_env=False) as direct:
        for kind, more in ((cohere.ClientV2, {}), (cohere.Client, {"return_documents": True})):
            reranker = kind("their-key", base_url=str(client.base_url), httpx_client=direct)
            asked = {"model": "rerank-v3.5", "query": "dais", "documents": ["Blur", "Daisies"]}
            [best] = reranker.rerank(**asked, top_n=1, **more).results
            assert best.index == 1
        assert best.document.text == "Daisies"

        client.headers.update(ADMIN)
        client.post("/history", json=[{"user_id": "ann", "item_id": "us"}]).raise_for_status()
        client.put("/items", json=[{"item_id": "new", "title": "Dawn"}]).raise_for_status()
        client.delete("/items/a:b/c").raise_for_status()
        process.kill()
    monkeypatch.setattr(Model, "compile", lambda _: None)
    client, _ = started(tmp_path)
    assert ids(client) == {"de", "us", "show", "new"}
    assert played(client, headers=signed("ann")) == {"us"}


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="It finds workers in /proc.")
def test_workers_share_the_port_the_state_and_signals(tmp_path):
    plays = write_csv(tmp_path / "plays.csv", [["user_id", "item_id"], ["ann", "us"]])
    with serving_folder(tmp_path, "--workers", 2, "--history", plays) as (client, process):
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
            workers = list(map(int, children.read().split()))[-2:]

        def on_each_worker(check):
            for paused in workers:
                os.kill(paused, signal.SIGSTOP)
                try:
                    eventually(check)
                finally:
                    os.kill(paused, signal.SIGCONT)

        on_each_worker(lambda: played(client, headers=signed("ann")) == {"us"})
        assert "nis_lists_total 2.0" in client.get("/metrics").text
        client.delete("/items/de", headers=ADMIN).raise_for_status()
        client.delete("/users/ann", headers=ADMIN).raise_for_status()
        on_each_worker(lambda: "de" not in ids(client))
        on_each_worker(lambda: not played(client, headers=signed("ann")))

        def health(name):
            return client.get("/health").json()[name]

        write_csv(tmp_path / "catalog.csv", [*ITEMS, *([n, "Song", *[""] * 4] for n in range(20))])
        on_each_worker(lambda: health("items") == 24)
        write_csv(tmp_path / "catalog.csv", ITEMS)
        on_each_worker(lambda: str(health("reload_held")).endswith(f"USR1 {process.pid}"))
        process.send_signal(signal.SIGUSR1)
        on_each_worker(lambda: health("items") == 4)

        os.kill(workers[0], signal.SIGKILL)
        assert re.search("status -9. Starting another", wait_for(process, f"Worker {workers[0]}"))
        assert is_listening(client)
        process.terminate()
        _, errors = process.communicate(timeout=60)
        assert "Traceback" not in errors
        assert not is_listening(client)
    assert not list(tmp_path.glob("nis-*"))


def test_a_user_with_no_home_gets_a_cache_that_can_be_written(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    with writable_cache():
        storage.cache_folder().mkdir()
        assert os.access(storage.cache_folder(), os.W_OK)


def test_a_worker_that_is_starting_when_the_server_is_stopped_is_listed(monkeypatch):
    def interrupted(work):
        signal.raise_signal(signal.SIGINT)
        return "started"

    monkeypatch.setattr("nis_jax.serving.workers._Worker", interrupted)
    before, listed = signal.signal(signal.SIGINT, signal.default_int_handler), []
    try:
        with pytest.raises(KeyboardInterrupt):
            _start(listed, 0, None)
    finally:
        signal.signal(signal.SIGINT, before)
    assert listed == ["started"]
