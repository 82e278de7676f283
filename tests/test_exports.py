"""Other programs' logs give the lists of the same searches in an ordinary log."""

import json

import numpy as np
import pytest
from helpers import write_csv
from test_list_building import CATALOG, described

from nis_jax import NisError
from nis_jax.dataset.candidates import lacks_candidates
from nis_jax.dataset.prepare import labelled_lists
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log

START = 1_735_725_600_000
SEARCHES = [("q1", "d", "cab", None), ("q2", "da", "ba", "a")]
EXPECTED = [("d", "cAb"), ("da", "bA")]


@pytest.fixture
def read(tmp_path):
    def read(*files):
        paths = [tmp_path / f"{number}.json" for number in range(len(files))]
        for path, records in zip(paths, files, strict=True):
            is_text = isinstance(records, str)
            path.write_text(records if is_text else "\n".join(map(json.dumps, records)))
        return read_log(paths, write_csv(tmp_path / "catalog.csv", CATALOG), ReadOptions())

    return read


def shown(log):
    return described(labelled_lists(log, True), log.catalog)


def ubi_queries(hits=lambda ids: {"query_response_hit_ids": ids}):
    return [
        {"query_id": key, "client_id": "u", "user_query": typed, "timestamp": START + n}
        | hits(list(ids))
        for n, (key, typed, ids, _) in enumerate(SEARCHES)
    ]


def ubi_event(action, query_id, item, ordinal=0):
    attributes = {"object": {"object_id": item}, "position": {"ordinal": ordinal}}
    query = {"query_id": query_id, "client_id": "u", "user_query": "da", "timestamp": START + 9}
    return {"action_name": action, "event_attributes": attributes} | query


def data_prepper_queries():
    return [
        {"queryId": key, "clientId": "u", "userQuery": typed, "timestamp": START + n}
        | {"queryResponse": {"queryId": key, "queryResponseHitIds": list(ids)}}
        for n, (key, typed, ids, _) in enumerate(SEARCHES)
    ]


CLICK = ubi_event("click", "q2", "a", 1)


@pytest.mark.parametrize("action", ["item_click", "watch", "productClick", "click_through"])
def test_ubi_clicks_go_by_many_names(read, action):
    events = [ubi_event(action, "q2", "a"), ubi_event("hover", "q2", "b")]
    assert shown(read(ubi_queries(), events)) == EXPECTED


def test_ubi_impressions_give_the_list_of_a_query_without_hits(read):
    impressions = [
        ubi_event("impression", key, item, 8 + place)
        for key, _, ids, _ in SEARCHES
        for place, item in enumerate(ids)
    ]
    log = read(
        ubi_queries(lambda ids: {}), [*impressions[::-1] * 2, ubi_event("click", "q2", "a", 9)]
    )
    assert shown(log) == EXPECTED
    assert log.has_rank
    assert not any(log.tally.set_aside.values())


def test_data_prepper_keeps_the_hits_in_the_response(read):
    assert shown(read(data_prepper_queries(), [CLICK])) == EXPECTED


@pytest.mark.parametrize("queries", [ubi_queries(), data_prepper_queries()])
def test_a_bulk_file_holds_both_halves(read, queries):
    lines = [line for record in [*queries, CLICK] for line in ({"index": {"_index": "x"}}, record)]
    log = read(lines)
    assert shown(log) == EXPECTED
    assert not any(log.tally.set_aside.values())


def test_hits_that_are_the_plugins_own_numbers_are_explained(read):
    with pytest.raises(NisError, match=r'such as "0".*such as "a".*object_id_field'):
        read(ubi_queries(lambda ids: {"query_response_hit_ids": ["0", "1"]}), [CLICK])


@pytest.mark.parametrize("who", [{"user": "u", "session": "s"}, {"user": "u"}, {"session": "s"}])
def test_metarank_rankings_join_their_interactions(read, who):
    def event(kind, key, **rest):
        return {"event": kind, "id": key, "timestamp": str(START + int(key[1]))} | who | rest

    rankings = [
        event(
            "ranking",
            key,
            fields=[{"name": "tags", "value": ["x"]}, {"name": "query", "value": typed}],
            items=[{"id": item, "relevancy": 0} for item in ids],
        )
        for key, typed, ids, _ in SEARCHES
    ]
    others = [event("item", "i1", item="a", fields=[]), event("ranking", "r3", items=[{"id": "a"}])]
    clicks = [event("interaction", "i5", ranking="q2", type="click", item="a")]
    for log in (read([*others, *rankings, *clicks]), read(others, clicks, rankings)):
        assert shown(log) == EXPECTED
        assert "2  Metarank items, users and rankings without" in "\n".join(log.tally.lines())
    with pytest.raises(NisError, match=r"half of a Metarank export\. Pass the events too"):
        read(rankings)


def test_a_spotify_file_is_one_persons_clicks(read):
    def searches(*steps):
        records = [
            {"searchTime": f"2025-01-01T{time}.000Z", "searchQuery": typed}
            | {"platform": "ANDROID", "searchInteractionURIs": list(chosen)}
            for time, typed, chosen in steps
        ]
        return json.dumps(records, indent=1)

    mine = searches(("10:00:00", "d", ""), ("10:00:02", "dai", "b"), ("15:00:00", "dai", "ab"))
    log = read(mine, searches(("10:00:01", "jo", "c")))
    lists = labelled_lists(log, True)
    assert lacks_candidates(lists)
    assert not log.has_rank
    expected = [("d", ""), ("dai", "AB"), ("dai", "B"), ("jo", "C")]
    assert sorted(described(lists, log.catalog)) == expected
    assert (len(set(lists.session)), len(set(lists.user))) == (3, 2)


@pytest.mark.parametrize(
    "envelope", [lambda record: record, lambda record: {"_id": "x", "_source": record}]
)
def test_ubi_queries_join_their_events(envelope, tmp_path):
    def query(query_id, client, typed, time, hits):
        return {
            "query_id": query_id,
            "client_id": client,
            "user_query": typed,
            "timestamp": f"2024-05-01T{time}Z",
            "query_response_hit_ids": list(hits),
        }

    def event(action, query_id, item):
        return {
            "action_name": action,
            "query_id": query_id,
            "client_id": "u",
            "event_attributes": {"object": {"object_id": item}},
        }

    files = {
        "queries.jsonl": [
            query("q2", "u", "da", "10:00:01", "ab"),
            query("q1", "u", "d", "10:00:00", "bc"),
            query("q3", "u", "dai", "12:00:00", "ab"),
            query("q4", "v", "d", "10:00:00", "ab"),
        ],
        "events.jsonl": [
            event("click", "q2", "b"),
            event("impression", "q2", "a"),
            event("click", "q3", "a"),
            event("click", "gone", "a"),
        ],
    }
    for name, records in files.items():
        (tmp_path / name).write_text("\n".join(json.dumps(envelope(record)) for record in records))
    catalog = write_csv(tmp_path / "catalog.csv", CATALOG)
    log = read_log([tmp_path / "*.jsonl"], catalog, ReadOptions())
    lists = labelled_lists(log, True)
    assert sorted(described(lists, log.catalog)) == [("d", "Bc"), ("da", "aB"), ("dai", "Ab")]
    assert (len(np.unique(lists.session)), len(np.unique(lists.user))) == (2, 1)
    for line in (
        "1  sessions without a click",
        "1  UBI clicks whose query is missing",
        "1  UBI events that are not a click on an item (impression)",
    ):
        assert line in "\n".join(log.tally.lines())
    with pytest.raises(NisError, match="Pass the events too"):
        read_log([tmp_path / "queries.jsonl"], catalog, ReadOptions())
