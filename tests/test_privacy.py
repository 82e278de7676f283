"""Stored histories: who may use one, and how a person is forgotten."""

import gzip
import sqlite3
import subprocess
from contextlib import closing

import pytest
from helpers import click_on, nis, write_csv
from served import ADMIN, hits, ids, played, signed, started

from nis_jax import History, Model, NisError
from nis_jax.core.lists import Lists
from nis_jax.io.erasing import erase_person
from nis_jax.io.events import now
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log
from nis_jax.runtime.monitor import Monitor
from nis_jax.serving.files import Files
from nis_jax.serving.histories import Histories
from nis_jax.serving.server import import_history
from nis_jax.serving.state import State

MAY = "2024-05-01T10:00:00Z"


@pytest.fixture(autouse=True)
def only_needed_shapes(monkeypatch):
    monkeypatch.setattr(Model, "compile", lambda _: None)


def add(client, user_id, *item_ids):
    rows = [{"user_id": user_id, "item_id": each, "timestamp": MAY} for each in item_ids]
    assert client.post("/history", json=rows, headers=ADMIN).status_code == 204


def items_of(histories, user_id):
    history = histories.of(user_id) or History()
    return sorted(history.item_ids[item] for item in history.item)


def all_bytes(folder):
    """Read by another process: closing the database's file in this one would drop its locks."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


def test_a_history_reaches_only_its_own_person_and_the_admin(tmp_path):
    client, _ = started(tmp_path)
    add(client, "bob", "de")
    others = [
        {},
        {"user_id": "ann"},
        {"headers": signed(), "user_id": "ann"},
        {"headers": signed("bob")},
        {"headers": signed("eve")},
        {"headers": ADMIN},
    ]

    def seen_by(caller):
        found = [hit for q in ("", "d", "da", "lo") for hit in hits(client, q, **caller)]
        return [(hit["item_id"], hit["played"], round(hit["score"], 4)) for hit in found]

    before = list(map(seen_by, others))
    add(client, "ann", "us")
    assert played(client, headers=signed("ann")) == {"us"}
    assert ids(client, "", ADMIN, user_id="ann") == {"us"}
    assert list(map(seen_by, others)) == before
    assert before[0] == before[1] == before[2]


def test_only_a_verified_persons_click_joins_their_history(tmp_path):
    client, live = started(tmp_path)
    for q, headers in (("dais", {}), ("danc", signed("ann")), ("dayl", ADMIN)):
        found = client.get("/search", params={"q": q, "user_id": "ann"}, headers=headers).json()
        for _ in range(2):
            assert client.post("/click", json=click_on(found, q), headers=headers).is_success
    assert client.post("/click", json=click_on(found, q), headers=signed("bob")).status_code == 422
    assert items_of(Histories(live.state), "ann") == ["a:b/c", "us"]
    assert items_of(Histories(live.state), "bob") == []


def test_a_history_in_the_body_needs_no_key_and_adds_to_a_stored_one(tmp_path):
    client, _ = started(tmp_path)
    add(client, "ann", "us")
    body = {"q": "da", "history": [{"item_id": "de", "timestamp": MAY}, "not listed"]}
    for headers, expected in (({}, {"de"}), (signed("ann"), {"de", "us"})):
        found = client.post("/search", json=body, headers=headers).json()["hits"]
        assert {hit["item_id"] for hit in found if hit["played"]} == expected
    assert played(client, headers=signed("ann")) == {"us"}


def test_a_prepared_history_is_reused_until_any_process_changes_it(tmp_path):
    ours, theirs = Histories(State(tmp_path)), Histories(State(tmp_path))
    theirs.add({"ann": History(["a"])})
    assert ours.of("ann") is ours.of("ann")
    theirs.add({"ann": History(["b"])})
    assert items_of(ours, "ann") == ["a", "b"]
    theirs.forget("ann")
    theirs.add({"ann": History(["c"])})
    assert items_of(ours, "ann") == ["c"]


def test_only_a_persons_latest_clicks_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("nis_jax.serving.histories.MOST_CLICKS", 2)
    histories = Histories(State(tmp_path))
    histories.import_file("sum", [("ann", History(["imported"]))])
    histories.add({"ann": History(["posted"])})
    for item_id in "abc":
        histories.add_click("ann", item_id, "request")
    assert items_of(histories, "ann") == ["b", "c", "imported", "posted"]


def test_a_file_is_imported_once_and_never_brings_a_forgotten_person_back(tmp_path):
    client, live = started(tmp_path)
    histories = Histories(live.state)
    rows = [["user_id", "item_id", "timestamp"], ["ann", "de", MAY], ["ann", "de", MAY]]
    rows += [["bob", "us", ""], ["ann", "101.0", ""], ["bob", "de", MAY]]

    def restart(*more):
        file = write_csv(tmp_path / "plays.csv", [*rows, *more])
        import_history(str(file), Files(), live.engine.model, histories, Monitor())
        return [items_of(histories, person) for person in ("ann", "bob")]

    assert restart() == restart() == [["101", "de", "de"], ["de", "us"]]
    add(client, "ann", "de", "show")  # The file has the first already.
    assert client.delete("/users/bob", headers=ADMIN).json()["plays"] == 2
    assert restart() == [["101", "de", "de", "show"], []]
    assert restart(["bob", "show", now() + 1000]) == [["101", "de", "de", "show"], ["show"]]


@pytest.mark.parametrize("by_command", [False, True])
def test_forgetting_leaves_no_trace_and_spoils_nobody_elses_click(tmp_path, by_command):
    client, _ = started(tmp_path)
    ann, bob = 'ann/"é"', 'ann/"é"2'
    add(client, ann, "us", *(f"secret-{n}" for n in range(2000)))
    add(client, bob, "de")
    clicks = {}
    for person, q in ((ann, "daisies secret"), (bob, "danc"), (ann, "dayl")):
        found = client.get("/search", params={"q": q}, headers=signed(person)).json()
        clicks[person] = click_on(found, q)
    client.post("/click", json=clicks[ann], headers=signed(ann))
    assert b"secret" in all_bytes(tmp_path / "state")

    if by_command:
        nis("forget", ann, "--state", tmp_path / "state", "--log-dir", tmp_path / "logs")
    else:
        assert client.delete("/users/ann%2F%22%C3%A9%22", headers=ADMIN).json()["plays"] == 2002
    assert b"secret" not in all_bytes(tmp_path)
    assert client.post("/click", json=clicks[ann], headers=signed(ann)).status_code == 422
    assert client.post("/click", json=clicks[bob], headers=signed(bob)).status_code == 204
    lists = Lists.concatenate(read_log([tmp_path / "logs"], None, ReadOptions()).parts)
    assert (list(lists.prefix), lists.clicked.sum()) == (["danc"], 1)
    assert played(client, headers=signed(ann)) == set()
    assert played(client, headers=signed(bob)) == {"de", "us"}


def test_a_log_of_one_forgotten_person_is_passed_over(tmp_path):
    for person in ("ann", "bob"):
        client, _ = started(tmp_path)
        found = client.get("/search", params={"q": "da", "user_id": person}).json()
        client.post("/click", json=click_on(found, "da"))
    assert erase_person("ann", tmp_path / "logs").rows == 5
    assert len(Lists.concatenate(read_log([tmp_path / "logs"], None, ReadOptions()).parts)) == 1


def test_a_log_that_cannot_be_cleared_is_named(tmp_path):
    (tmp_path / "old.jsonl.gz").write_bytes(gzip.compress(b'{"nis_jax_log": 2, "user_id": "ann"}'))
    with pytest.raises(NisError, match=r"old\.jsonl\.gz"):
        nis("forget", "ann", "--log-dir", tmp_path)
    with pytest.raises(NisError, match="has no state"):
        nis("forget", "ann", "--state", tmp_path / "mistyped")


def test_the_state_is_private_and_a_newer_format_is_refused(tmp_path):
    state = State(tmp_path / "state")
    Histories(state).of("ann")
    paths = [tmp_path / "state", *(tmp_path / "state").iterdir()]
    assert [path.stat().st_mode & 0o077 for path in paths] == [0] * 4
    with closing(sqlite3.connect(tmp_path / "state" / "state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(NisError, match="format 99"):
        State(tmp_path / "state")


def test_the_state_may_not_be_among_the_logs(tmp_path):
    with pytest.raises(NisError, match="a folder of its own"):
        nis("serve", "run", "--log-dir", tmp_path, "--state", tmp_path / "state")
