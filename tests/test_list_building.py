import random

import pytest
from helpers import whole, write_csv

from nis_jax.core.catalog import MUSIC, PODCAST, UNKNOWN_INTENT
from nis_jax.dataset.prepare import labelled_lists, prepare
from nis_jax.io import ordering
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log

CATALOG = [
    ["item_id", "title", "type"],
    ["a", "Daisies", "track"],
    ["b", "The Daily", "show"],
    ["c", "Joe", "audiobook"],
]


@pytest.fixture
def build(tmp_path):
    def build(*steps, header=(), carry=True):
        """A step is (prefix, items shown with a clicked one in capitals, values for `header`)."""
        rows = [
            ["s", prefix, item.lower(), int(item.isupper()), *rest]
            for prefix, shown, *rest in steps
            for item in shown
        ]
        path = write_csv(
            tmp_path / "logs.csv", [["session_id", "prefix", "item_id", "click", *header], *rows]
        )
        log = read_log([path], write_csv(tmp_path / "catalog.csv", CATALOG), ReadOptions())
        lists = labelled_lists(log, carry)
        return described(lists, log.catalog), lists, "\n".join(log.tally.lines())

    return build


def described(lists, catalog):
    return [(prefix, "".join(names)) for prefix, names in named(lists, catalog)]


def named(lists, catalog):
    """Each list's prefix and items, with the relevant ones in capitals."""
    names = [
        catalog.item_id[i].upper() if label else catalog.item_id[i]
        for i, label in zip(lists.item, lists.label, strict=True)
    ]
    return [
        (prefix, names[start : start + n])
        for prefix, start, n in zip(lists.prefix, lists.start, lists.length, strict=True)
    ]


def test_a_click_labels_the_earlier_lists_that_showed_the_item(build):
    steps = ("d", "ac"), ("da", "ab"), ("dai", "aB")
    assert build(*steps)[0] == [("d", "ac"), ("da", "aB"), ("dai", "aB")]
    assert build(*steps, carry=False)[0] == list(steps)


def test_a_prefix_shown_twice_is_two_lists(build):
    assert build(("d", "ab"), ("dx", "ca"), ("d", "aB"))[0] == [
        ("d", "aB"),
        ("dx", "ca"),
        ("d", "aB"),
    ]
    assert build(("d", "ab"), ("d", "aB"))[0] == [("d", "aB"), ("d", "aB")]


def test_labels_and_intent_stop_at_a_click(build):
    shown, lists, _ = build(("d", "Ab"), ("da", "ab"), ("dai", "aB"), ("dail", "bC"))
    assert shown == [("d", "Ab"), ("da", "aB"), ("dai", "aB"), ("dail", "bC")]
    assert list(lists.intent) == [MUSIC, PODCAST, PODCAST, UNKNOWN_INTENT]


@pytest.mark.parametrize(
    "before",
    [
        [("jo", "ab", 0)],
        [("da", "ab", 0), ("", "c", 1)],
        [("da", "ab", -1000)],
        [("dancing queen", "ab", 0)],
    ],
    ids=["replaced", "cleared", "idle", "replaced by a similar start"],
)
def test_a_search_ends(build, before):
    steps = [
        (prefix, shown, 1_700_000_000 + seconds)
        for prefix, shown, seconds in [*before, ("da", "aB", 2)]
    ]
    shown, _, report = build(*steps, header=["timestamp"])
    assert shown == [("da", "aB")]
    assert "1  searches without a click" in report


def test_search_ids_decide_even_when_searches_interleave(build):
    steps = ("d", "ab", 1), ("j", "ab", 2), ("x", "Ab", 1), ("jo", "aB", 2), ("xy", "aB", 1)
    shown, lists, _ = build(*steps, header=["search_id"])
    assert shown == [("d", "AB"), ("x", "AB"), ("xy", "aB"), ("j", "aB"), ("jo", "aB")]
    assert set(lists.intent) == {PODCAST}


def test_a_stated_intent_wins_and_spreads_over_its_search(build):
    assert (
        list(
            build(("d", "ab", ""), ("da", "Ab", "Podcast"), header=["query intent type"])[1].intent
        )
        == [PODCAST] * 2
    )


@pytest.mark.parametrize(
    "ids", [("r9", "r10", "r11"), ("f3a", "09c", "7be")], ids=["counted", "opaque"]
)
def test_request_ids_order_keystrokes_without_times(build, ids):
    steps = [("d", "ab", ids[0]), ("da", "ab", ids[1]), ("dai", "aB", ids[2])]
    assert build(*steps[::-1], header=["request_id"])[0] == [
        ("d", "aB"),
        ("da", "aB"),
        ("dai", "aB"),
    ]


def test_what_is_set_aside_is_counted(build):
    shown, _, report = build(("d", "abbBzy"), ("", "ab"))
    assert shown == [("d", "aB")]
    for line in (
        "1  duplicate rows",
        "1  clicks on rows of their own",
        "2  rows of 2 items missing from the catalog",
        "2  rows with an empty prefix",
        '1  catalog items of unknown type ("audiobook")',
    ):
        assert line in report
    assert "1  sessions without a click" in build(("d", "ab"))[2]


def prepared_session(tmp_path, header, rows, catalog=None):
    """A session's lists in the dataset of a log with ten such sessions."""
    rows = [[session, *row] for session in range(10) for row in rows]
    log = read_log([write_csv(tmp_path / "logs.csv", [header, *rows])], catalog, ReadOptions())
    dataset = prepare(log)
    assert dataset.summary.retrieved
    lists = whole(dataset.splits["test"])
    lists = lists.take(lists.turn.argsort())
    return [(prefix, sorted(names)) for prefix, names in named(lists, dataset.catalog)], lists


def test_a_log_of_clicks_takes_candidates_from_retrieval_and_counts_misses(tmp_path):
    """They are all one person's, so the clicks are too few to make the item a candidate."""
    header = ["session_id", "user_id", "prefix", "item_id", "click"]
    rows = [["ann", "dai", "b", 1], ["ann", "joe", "a", 1]]
    catalog = write_csv(tmp_path / "catalog.csv", CATALOG)
    shown, lists = prepared_session(tmp_path, header, rows, catalog)
    assert shown == [("dai", ["B", "a"]), ("joe", ["c"])]
    assert list(lists.missed) == [0, 1]


def test_the_papers_six_columns(tmp_path):
    header = ["session id", "query prefix", "rank", "candidate", "click", "query intent type"]
    rows = [
        ["d", 1, "Daisies", 0, "podcast"],
        ["da", 1, "Daisies", 0, "podcast"],
        ["dail", 1, "The Daily", 1, "podcast"],
    ]
    shown, lists = prepared_session(tmp_path, header, rows)
    assert shown[:2] == [("d", ["Daisies", "THE DAILY"]), ("da", ["Daisies", "THE DAILY"])]
    assert shown[2][0] == "dail"
    assert "THE DAILY" in shown[2][1]
    assert set(lists.intent) == {PODCAST}


@pytest.mark.parametrize("seed", range(6))
def test_random_sessions_in_any_row_order_equal_a_plain_loop(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(ordering, "ROWS_AT_ONCE", 300)
    rng, rows, expected = random.Random(seed), [], []
    for session in range(40):
        time = 0
        for letter in rng.sample("abcdef", rng.randint(1, 3)):
            steps = [
                (letter * rng.randint(1, 3), rng.sample("pqrstu", rng.randint(2, 5)))
                for _ in range(rng.randint(1, 4))
            ]
            wanted = rng.choice([*steps[-1][1], None])
            for index, (prefix, shown) in enumerate(steps):
                time += 1
                rows += [
                    [
                        session,
                        time,
                        prefix,
                        rank,
                        item,
                        int(item == wanted and index == len(steps) - 1),
                    ]
                    for rank, item in enumerate(shown)
                ]
                expected += [
                    (prefix, "".join(i.upper() if i == wanted else i for i in shown))
                ] * bool(wanted)
    rng.shuffle(rows)
    header = [
        "session_id",
        ["timestamp", "request_id"][seed % 2],
        "prefix",
        "rank",
        "title",
        "click",
    ]
    log = read_log([write_csv(tmp_path / "logs.csv", [header, *rows])], None, ReadOptions())
    assert sorted(described(labelled_lists(log, True), log.catalog)) == sorted(expected)
