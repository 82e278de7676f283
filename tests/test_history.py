"""A caller's own `History`, with the built-in model."""

import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import nis_jax
from nis_jax import Engine, History, NisError
from nis_jax.features.counter import Counter

NOW = datetime.datetime(2026, 6, 1, tzinfo=datetime.UTC)
NAMED = [  # ID, title, creator, type, popularity.
    ("marble", "Marble Arch", "", "artist", 5),
    ("quarry", "Quarry", "Marble Arch", "track", 4),
    ("chisel", "Chisel", "Marble Arch", "track", 2),
    ("kino", "Кино", "", "artist", 1),
    ("bread", "Making Bread", "", "show", 3),
    ("new", "Marble Archer", "", "artist", 0),
]
CROWD = [
    (f"{start}{n}", f"{start}{chr(97 + n % 26)}{chr(97 + n // 26)}on", "", "artist", 20 + n)
    for start in ("Ma", "Qu", "Ch", "Ki")
    for n in range(80)
]


@pytest.fixture(scope="module")
def engine():
    columns = ["item_id", "title", "creator", "type", "popularity"]
    return Engine.open(catalog=pa.table(list(zip(*NAMED, *CROWD, strict=True)), columns))


def plays(item_id, count=20, days_ago=1):
    first = NOW - datetime.timedelta(days=days_ago)
    moments = (first - datetime.timedelta(hours=7 * n) for n in range(count))
    return [{"item_id": item_id, "timestamp": moment} for moment in moments]


def hits(engine, prefix, rows=None, **options):
    history = None if rows is None else History(rows)
    return engine.search(prefix, history=history, **{"time": NOW} | options).hits


def ids(*arguments, **options):
    return [hit.item_id for hit in hits(*arguments, **options)]


@pytest.mark.parametrize(
    ("typed", "played", "wanted"),
    [
        ("q", "quarry", "quarry"),
        ("m", "quarry", "marble"),
        ("ch", "quarry", "chisel"),
        ("quur", "quarry", "quarry"),
        ("ki", "kino", "kino"),
        ("к", "kino", "kino"),
    ],
)
def test_what_a_person_plays_and_its_creators_come_early(engine, typed, played, wanted):
    assert wanted in ids(engine, typed, plays(played))[:3]


def test_without_a_history_those_are_not_on_the_page(engine):
    assert not {"quarry", "marble", "chisel"} & {*ids(engine, "q"), *ids(engine, "m")}


def test_only_what_was_played_is_marked(engine):
    assert [hit.item_id for hit in hits(engine, "marble", plays("quarry")) if hit.played] == [
        "quarry"
    ]


def test_recent_plays_count_for_more_than_old_ones(engine):
    for recent, old in (("Ma1", "Ma2"), ("Ma2", "Ma1")):
        assert ids(engine, "m", plays(recent) + plays(old, days_ago=300))[0] == recent


def test_a_search_sees_no_later_play(engine):
    assert hits(engine, "m", plays("marble", 3, days_ago=-5)) == hits(engine, "m")


@pytest.mark.parametrize("rows", [[], ["not in the catalog"]])
def test_a_history_of_nothing_known_changes_nothing(engine, rows):
    assert hits(engine, "ma", rows) == hits(engine, "ma")


def test_a_new_name_that_is_typed_out_comes_first(engine):
    assert ids(engine, "marble archer", plays("marble", 300))[0] == "new"


def test_an_empty_box_offers_the_latest_choices(engine):
    rows = plays("quarry", 9, days_ago=3) + plays("bread", 1) + plays("gone", 1)
    assert ids(engine, "", rows) == ["bread", "quarry"]
    assert ids(engine, " ", rows, type="music") == ["quarry"]
    assert ids(engine, "") == []


def test_the_intent_follows_the_persons_lean(engine):
    music, podcasts = (
        engine.search("ma", history=History(plays(item_id, 60)), time=NOW).podcast_probability
        for item_id in ("marble", "bread")
    )
    assert podcasts > 0.5 > music


def test_one_persons_history_never_reaches_anothers_results(engine):
    people = [None, History(plays("quarry")), History(plays("bread")), History(plays("Ma3"))]
    asked = [(prefix, person) for prefix in ("m", "ma", "q", "") for person in people] * 5

    def answer(by, prefix, person):
        return by.search(prefix, history=person, time=NOW)

    alone = [answer(Engine(engine.model, cache=False), *each) for each in asked[:16]]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda each: answer(engine, *each), asked)) == alone * 5
    assert len({each.hits[0].item_id for each in alone[:4]}) == 4


def test_a_callers_own_candidates_are_ranked_with_the_history():
    model = nis_jax.load()
    candidates = [{"item_id": name, "title": name, "type": "artist"} for name in ("Abba", "Abbe")]
    for name in ("Abba", "Abbe"):
        history = History(plays(name))
        ranking = model.rank("ab", candidates, history=history, time=NOW)
        assert ranking.hits[0].item_id == name
        inputs = model.encode("ab", candidates, history=history, time=NOW)
        relevance, _ = nis_jax.score(model.params, inputs, model.config)
        assert candidates[int(np.argmax(relevance[:2]))]["item_id"] == name


def test_every_form_of_a_history_gives_the_same_results(engine):
    rows = plays("quarry", 4)
    forms = [
        pa.Table.from_pylist(rows),
        [row | {"timestamp": row["timestamp"].isoformat()} for row in rows],
        [row | {"timestamp": row["timestamp"].timestamp()} for row in reversed(rows)],
    ]
    expected = hits(engine, "q", rows)
    assert [hits(engine, "q", form) for form in forms] == [expected] * len(forms)
    unpickled = pickle.loads(pickle.dumps(History(rows)))
    assert engine.search("q", history=unpickled, time=NOW).hits == expected
    counted = [{"item_id": "quarry", "count": 3}]
    assert hits(engine, "q", ["quarry"] * 3) == hits(engine, "q", counted) != hits(engine, "q")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("quarry", "expected a list of rows"),
        ([{"id": "a"}], "needs an item_id"),
        ([{"item_id": None}], "item_id in a history is None"),
        ([{"item_id": "a", "timestamp": "soon"}], "timestamp in a history is 'soon'"),
        ([{"item_id": "a", "count": -1}], "count in a history is -1"),
    ],
)
def test_a_bad_history_is_named(rows, message):
    with pytest.raises(NisError, match=message):
        History(rows)


@pytest.mark.parametrize("half_life", [None, 0.5, 40.0])
def test_the_counter_agrees_with_a_plain_sum(half_life):
    rng = np.random.default_rng(0)
    key, time, amount = rng.integers(0, 9, 400), rng.integers(0, 200, 400) * 1.0, rng.random(400)
    asked, now = rng.integers(0, 11, 300), rng.integers(-5, 220, 300) * 1.0

    def plain(one, moment):
        before = (key == one) & (time < moment)
        return amount[before] @ np.exp2((time[before] - moment) / (half_life or np.inf))

    counter, close = Counter(key, time, amount), {"rtol": 1e-4, "atol": 1e-6}
    [sums] = counter.at(asked, now, [half_life])
    np.testing.assert_allclose(sums, list(map(plain, asked, now)), **close)
    at_once = counter.before(100, half_life).of(asked)
    np.testing.assert_allclose(at_once, [plain(one, 100) for one in asked], **close)
