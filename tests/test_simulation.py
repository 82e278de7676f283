import json
import random
from collections import Counter
from dataclasses import replace
from datetime import datetime

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import nis, write_catalog, write_csv

from nis_jax import NisError
from nis_jax.core.catalog import Catalog, Item
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log
from nis_jax.simulation.calibration import REAL, measure
from nis_jax.simulation.invented import invented_catalog
from nis_jax.simulation.people import Population, population
from nis_jax.simulation.queries import at_click, query_for
from nis_jax.simulation.sessions import is_simulated, simulate
from nis_jax.simulation.world import World, demand

HELLO = Item("hello", "Hello", "Adele", "track")


def made_up_catalog(artists):
    """Each artist has an album and 1 to 9 tracks. One in ten comes with a playlist and a show."""
    rng, items = random.Random(0), []
    syllables = [consonant + vowel for consonant in "bcdfghklmnprstvz" for vowel in "aeiou"]

    def add(kind, creator=""):
        words = ("".join(rng.choices(syllables, k=rng.randint(2, 3))) for _ in range(3))
        title = " ".join(list(words)[: rng.choice((1, 2, 2, 3))])
        items.append(Item(f"{kind}{len(items)}", title, creator, kind, rng.randrange(100)))
        return title

    for number in range(artists):
        artist = add("artist")
        for kind in ["album"] + ["track"] * rng.randint(1, 9):
            add(kind, artist)
        if number % 10 == 0:
            add("playlist")
            add("episode", add("show"))
    return Catalog.of(items)


def test_keystroke_logs_are_near_the_published_facts(tmp_path):
    """The first three depend on the catalog: a small one takes fewer keys than a real one."""
    logs, catalog = tmp_path / "logs.parquet", tmp_path / "catalog.parquet"
    pq.write_table(invented_catalog(10_000), catalog)
    nis("simulate", "--catalog", catalog, "--sessions", 4_000, "--out", logs)
    result = json.loads(nis("analyze", logs, "--catalog", catalog, "--json").stdout)
    clicks = [sum(counts.values()) for counts in result["clicks_by_rank"].values()]
    assert 0.78 <= clicks[0] / sum(clicks) <= 0.92
    assert 5 <= result["mean_prefix_length"] <= 6.5
    assert 0.25 <= result["effort"]["share with a deletion"]["all"] <= 0.42
    assert result["effort"]["query length in characters"]["interval"][0] > 0
    published = {
        "characters deleted": 0.5325,
        "download": 5.9302,
        "add to playlist": -0.5912,
        "stream": 0.0313,
    }
    for name, difference in published.items():
        low, high = (result["effort"] | result["actions"])[name]["interval"]
        assert abs(difference - (low + high) / 2) < high - low, name


def test_simulated_logs_stay_the_same(tmp_path):
    """Results on simulated logs are comparable only for as long as this holds."""

    def digest(seed, name):
        simulate(made_up_catalog(200), tmp_path / name, sessions=200, seed=seed)
        rows = "request_id || prefix || item_id || click"
        return duckdb.sql(f"SELECT md5(string_agg({rows})) FROM '{tmp_path / name}'").fetchall()[0][
            0
        ]

    assert digest(0, "a.parquet") == digest(0, "a.jsonl.gz") == "e580e27ccb07693c35e5ca3bfc899df7"
    assert digest(1, "b.parquet") != digest(0, "a.parquet")
    with pytest.raises(NisError, match="Pass --overwrite"):
        nis("simulate", "--out", tmp_path / "a.parquet")


def test_people_favour_their_countrys_language_only_when_asked(tmp_path):
    rows = [[f"{code}{n}", f"{code} song {n}", code] for code in ("de", "fr") for n in range(20)]
    catalog = write_csv(tmp_path / "catalog.csv", [["item_id", "title", "language"], *rows])
    command = ["simulate", "--catalog", catalog, "--sessions", 400, "--out"]
    nis(*command, tmp_path / "plain.csv")
    assert "country" not in duckdb.read_csv(tmp_path / "plain.csv").columns

    nis(*command, tmp_path / "logs.csv", "--home-language", 0.8)
    logs = duckdb.read_csv(tmp_path / "logs.csv")
    at_home = logs.filter("click = 1").aggregate("avg((item_id[:2] = lower(country))::INT)")
    assert at_home.fetchall()[0][0] == pytest.approx(0.8 + 0.2 / 2, abs=0.05)
    assert len(set(homes := logs.select("user_id, country").fetchall())) == len(dict(homes))


def test_a_new_episode_is_wanted_much_more_and_a_new_track_a_little():
    kinds = ["episode"] * 3 + ["track"] * 2
    catalog = Catalog.of(Item(str(n), "title", type=kind) for n, kind in enumerate(kinds))
    dates = {"release_date": ["2024-01-07", "2023-12-31", None, "2024-01-07 09:00:00", "1999"]}
    catalog = replace(catalog, fields=dates)
    fresh = demand(catalog, World(freshness=30))
    gain = fresh[-1] / demand(catalog, World())[-1]
    assert gain[:3] / gain[2] == pytest.approx([31, 16, 1])
    assert gain[3] / gain[4] == pytest.approx(1.3)
    assert np.all(fresh[:-1, [0, 3]] < 1e-9), "Nobody wants what is not out yet."


@pytest.mark.parametrize(
    ("world", "column"),
    [(World(home_language=0.5), "language"), (World(freshness=1), "release_date")],
)
def test_a_world_names_the_column_that_it_lacks(tmp_path, world, column):
    catalog = Catalog.of([Item("a", "Hello")])
    with pytest.raises(NisError, match=f"needs a catalog with a {column} column"):
        simulate(catalog, tmp_path / "logs.csv", sessions=1, world=world)


def texts(item, kind, fields=None):
    rng = random.Random(0)
    queries = [query_for(item, rng, fields, kind) for _ in range(600)]
    return {query.text for query in queries if query.kind == kind}


@pytest.mark.parametrize(
    ("item", "kind", "expected"),
    [
        (Item("", "The Beatles", "", "artist"), "start", {"the beatles", "beatles"}),
        (Item("", "Beyoncé", "", "artist"), "start", {"beyonce", "beyoncé"}),
        (Item("", "Don't Stop - 2004 Remaster"), "start", {"dont stop"}),
        (Item("", "!!!"), "start", {"!!!"}),
        (Item("", "Rihanna"), "typo", {"rhanna", "rihnana", "rihana", "rianna"}),
        (Item("", "7 Rings"), "typo", {"seven rings"}),
        (Item("", "Twenty One Pilots"), "typo", {"21 pilots"}),
        (Item("", "U R"), "typo", {"you are"}),
        (Item("", "Кино"), "typo", {"kino"}),
        (Item("", "Red Hot Chili Peppers", aliases="RHCP"), "typo", {"rhcp"}),
        (Item("", "Smells Like Teen Spirit"), "later words", {"teen spirit"}),
        (HELLO, "creator and title", {"adele hello", "hello adele", "hello by adele"}),
        (HELLO, "creator alone", {"adele"}),
        (Item("", "Pink Floyd"), "spacing", {"pinkfloyd"}),
        (Item("", "Coldplay"), "spacing", {"cold play"}),
        (Item("", "Rage Against the Machine"), "initials", {"ratm"}),
        (HELLO, "partly in the name", {"hello song", "the hello"}),
        (Item("", "Serial", "", "show"), "partly in the name", {"serial podcast"}),
        (Item("", "Work (feat. Drake)", "Rihanna"), "partly in the name", {"rihanna drake"}),
        (Item("", "Sunday Chill", "", "playlist"), "genre or mood", {"chill", "chill music"}),
    ],
)
def test_each_kind_of_query_is_typed(item, kind, expected):
    assert expected <= texts(item, kind)


def test_queries_use_the_catalogs_own_columns():
    fields = {"featured": "Drake|SZA", "genres": "soul"}
    assert {"sza", "adele drake", "hello soul"} <= texts(HELLO, "partly in the name", fields)


def test_a_query_still_shows_its_kind_at_the_click():
    rng, item = random.Random(0), Item("", "Bohemian Rhapsody", "Queen", "track")
    kinds = Counter()
    for _ in range(3000):
        query = query_for(item, rng)
        kinds[query.kind] += 1
        assert "bohemian rhapsody".startswith(at_click(query, rng)) == (query.kind == "start")
    assert kinds["typo"] / 3000 == pytest.approx(0.09, abs=0.02)


def test_the_log_has_clicks_for_queries_with_an_extra_word(tmp_path):
    simulate(Catalog.of([HELLO]), tmp_path / "logs.csv", sessions=500)
    clicked = duckdb.read_csv(tmp_path / "logs.csv").filter("click = 1").select("prefix")
    assert any(prefix.startswith("hello by a") for (prefix,) in clicked.fetchall())


def test_people_are_calibrated_to_real_listeners():
    catalog = made_up_catalog(4000)
    measured = measure(population(catalog, people=60, searches=5400), catalog)
    # No artist here has more than nine tracks, and there are only 60 people.
    wider = {"Played artists, median plays": 20, "People with twice the median plays": 0.08}
    for name, real in REAL.items():
        margin = 0.2 * real if real > 1 else min(0.05, 0.6 * real)
        assert measured[name] == pytest.approx(real, abs=wider.get(name, margin)), name


def test_the_figures_count_only_a_persons_own_earlier_plays():
    catalog = Catalog.of(
        [HELLO, Item("adele", "Adele", "", "artist"), Item("skyfall", "Skyfall", "Adele", "track")]
    )

    def table(rows, **columns):
        users, items, days = zip(*rows, strict=True)
        times = [datetime(2024, 1, day) for day in days]
        return pa.table({"user_id": users, "item_id": items, "timestamp": times, **columns})

    plays = [("a", "hello", 1), ("a", "hello", 2), ("a", "skyfall", 9), ("b", "skyfall", 1)]
    clicks = [("a", "hello", 5), ("a", "skyfall", 5), ("a", "adele", 10), ("a", "adele", 20)]
    searches = table(clicks, session_id=list("1234"), prefix=["hel"] * 4, kind=["start"] * 4)
    measured = measure(Population(table(plays), searches), catalog)
    assert measured["Tracks played before"] == 0.5
    assert measured["Tracks whose artist was played before"] == 1
    assert measured["Played tracks, median plays"] == 2
    assert measured["Played artists, median plays"] == 3
    assert measured["Played artists, last within a week"] == 0.5
    assert measured["Chosen in an earlier search"] == 0.25


def plays_by_person(catalog, **options):
    """How often each person played each item."""
    plays = population(catalog, people=80, searches=0, plays=300, **options).plays
    _, person = np.unique(plays["user_id"].to_pylist(), return_inverse=True)
    counts = np.zeros((80, len(catalog)))
    np.add.at(counts, (person, [catalog.index[i] for i in plays["item_id"].to_pylist()]), 1)
    return counts


def test_strangers_share_the_tastes_of_their_world():
    catalog = Catalog.of(Item(str(n), f"artist {n}", type="artist") for n in range(200))

    def liked_together(**options):
        played = plays_by_person(catalog, **options) > 0
        centred = played - played.mean(axis=0)
        return (centred.T @ centred)[np.triu_indices(200, 1)]

    ours = liked_together(seed=0)
    assert 0.15 < np.corrcoef(ours, liked_together(seed=1))[0, 1] < 0.9
    assert np.corrcoef(ours, liked_together(world=World(seed=1)))[0, 1] < 0.05


def test_tastes_follow_the_catalogs_genres():
    catalog = Catalog.of(Item(str(n), f"artist {n}", type="artist") for n in range(400))
    counts = plays_by_person(
        replace(catalog, fields={"genres": [f"genre {n // 40}" for n in range(400)]})
    )
    by_genre = counts.reshape(80, 10, 40).sum(axis=2)
    by_last_digit = counts.reshape(80, 40, 10).sum(axis=1)
    assert by_genre.max(axis=1).mean() > 1.4 * by_last_digit.max(axis=1).mean()


def test_people_with_tastes_favour_their_language():
    catalog = Catalog.of(Item(f"{code}{n}", "song") for code in ("de", "fr") for n in range(300))
    fields = {"language": [item_id[:2] for item_id in catalog.item_id]}
    catalog = replace(catalog, fields=fields)
    people = population(catalog, 20, 400, world=World(home_language=0.9), plays=300)
    at_home = [row["item_id"][:2] == row["country"].lower() for row in people.searches.to_pylist()]
    assert np.mean(at_home) > 0.8


@pytest.mark.parametrize("kind", ["track", "artist", "album", "playlist", "show", "episode", ""])
def test_a_catalog_of_one_item_has_listeners(kind):
    people = population(Catalog.of([Item("a", "Hello", type=kind)]), 3, searches=5, plays=2)
    assert people.searches["item_id"].to_pylist() == ["a"] * 5
    assert set(people.plays["item_id"].to_pylist()) == {"a"}


def test_a_chosen_track_is_usually_played_right_after():
    people = population(made_up_catalog(200), people=5, searches=300, plays=500)
    searches, plays = people.searches, people.plays  # noqa: F841
    [(share,)] = duckdb.sql("""
        SELECT avg(EXISTS (
            FROM plays p WHERE p.user_id = s.user_id AND p.item_id = s.item_id
                AND p.timestamp BETWEEN s.timestamp AND s.timestamp + INTERVAL 1 MINUTE
        )::INT) FROM searches s WHERE item_id LIKE 'track%'
    """).fetchall()
    assert 0.8 < share < 0.98


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl.gz"])
def test_the_command_writes_peoples_plays_and_a_log_that_is_marked_as_simulated(tmp_path, ending):
    path = write_catalog(tmp_path / "catalog.csv", made_up_catalog(50))
    logs, plays = tmp_path / f"logs.{ending}", tmp_path / f"plays.{ending}"
    command = ["simulate", "--catalog", path, "--people", 3, "--plays", 100, "--seed", 12345]
    nis(*command, "--out", logs, "--history-out", plays)

    assert duckdb.sql(f"FROM '{plays}'").columns == ["user_id", "item_id", "timestamp"]
    assert duckdb.sql(f"SELECT sum(click) FROM '{logs}'").fetchall() == [(270,)]
    assert is_simulated(read_log([logs], path, ReadOptions()).parts[0])
    with pytest.raises(NisError, match="exists"):
        nis(*command, "--out", tmp_path / "new.csv", "--history-out", plays)
    with pytest.raises(NisError, match="the same file"):
        nis(*command, "--out", logs, "--history-out", logs, "--overwrite")
