import hashlib
import runpy
import statistics
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from nis_jax.core.catalog import built_in_catalog
from nis_jax.core.errors import NisError
from nis_jax.io.items import read_catalog
from nis_jax.simulation import invented
from nis_jax.simulation.invented import invented_catalog

ROOT = Path(__file__).parent.parent
build = runpy.run_path(str(ROOT / "scripts/build_catalog.py"))["build"]


@pytest.fixture(scope="module")
def built_in():
    return read_catalog(built_in_catalog())


@pytest.fixture(scope="module")
def items():
    return invented_catalog(10_000).to_pylist()


def of_type(items, *types):
    return [item for item in items if item["type"] in types]


def share(items, condition):
    return statistics.mean(bool(condition(item)) for item in items)


def test_the_built_in_catalog_is_what_its_text_gives():
    table = pq.read_table(built_in_catalog())
    assert table.equals(build(ROOT / "data/catalog.txt")), "Run scripts/build_catalog.py."
    assert len(set(table["item_id"].to_pylist())) == len(table) > 3000


def test_the_readmes_id_names_the_show_that_it_did_in_the_first_release(built_in):
    assert built_in[built_in.index["show:b366aa9962"]].title == "Daily Tech News Show"


@pytest.mark.parametrize(
    ("prefix", "title", "creator"),
    [
        ("the dai", "The Daily", "The New York Times"),
        ("the joe", "The Joe Rogan Experience", "Joe Rogan"),
        ("billie", "Billie Eilish", ""),
        ("bey", "Beyoncé", ""),
        ("tay", "Taylor Swift", ""),
        ("daisi", "Daisies", "Katy Perry"),
        ("hello", "Hello", "Adele"),
        ("rhcp", "Red Hot Chili Peppers", ""),
        ("biggie", "The Notorious B.I.G.", ""),
    ],
)
def test_the_most_popular_match_is_the_one_that_people_expect(built_in, prefix, title, creator):
    matches = [
        item
        for item in map(built_in.__getitem__, range(len(built_in)))
        if any(name.lower().startswith(prefix) for name in [item.title, *item.aliases.split("|")])
    ]
    best = max(matches, key=lambda item: item.popularity)
    assert (best.title, best.creator) == (title, creator)


def test_each_part_of_an_entry_goes_to_its_column(tmp_path):
    text = """# A comment.
genres: pop|soul
artist: A, B & C @90 aka ABC|Эй
  tracks: Stand by Me @80 feat. D|E aka SBM; No. 5: Live @0
genres: news
show: 20/20 @100 by F feat. G
"""
    (tmp_path / "catalog.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    rows = build(tmp_path / "catalog.txt").drop_columns("item_id").to_pylist()
    assert [tuple(row.values()) for row in rows] == [
        ("artist", "A, B & C", "", 90, "ABC|Эй", "", "pop|soul"),
        ("track", "Stand by Me", "A, B & C", 80, "SBM", "D|E", "pop|soul"),
        ("track", "No. 5: Live", "A, B & C", 0, "", "", "pop|soul"),
        ("show", "20/20", "F", 100, "", "G", "news"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("artist: A @1\nsongs: B @1", "expected genres, artist"),
        ("artist: A @1\ntracks: B", 'cannot read "B"'),
        ("artist: A @1\ntracks: B @101", 'cannot read "B @101"'),
        ("artist: A @1\ntracks: B @1 C @2", 'cannot read "B @1 C @2"'),
        ("artist: A @1\ntracks: B @1; B @2", '"B" is listed twice'),
        ("show: A @1\ntracks: B @1", "these tracks have no artist"),
    ],
)
def test_a_mistake_in_the_text_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "catalog.txt").write_text(text)
    with pytest.raises(ValueError, match=f"line 2: {message}"):
        build(tmp_path / "catalog.txt")


def test_a_seed_gives_the_same_catalog_in_every_environment(items):
    assert hashlib.sha256(ascii(items).encode()).hexdigest()[:16] == "61ccdb153495a1b7"
    assert invented_catalog(100, seed=1).to_pylist() != items[:100]


@pytest.mark.parametrize("size", [0, 1, 64, 150])
def test_a_smaller_invented_catalog_begins_a_larger_one(items, size, monkeypatch):
    monkeypatch.setattr(invented, "ROWS_AT_ONCE", 64)
    assert invented_catalog(size).to_pylist() == items[:size]


def test_a_negative_size_is_refused():
    with pytest.raises(NisError, match="items is -1"):
        invented_catalog(-1)


def test_an_invented_catalog_is_read_whole(tmp_path):
    table = invented_catalog(2000)
    pq.write_table(table, tmp_path / "catalog.parquet")
    catalog = read_catalog(tmp_path / "catalog.parquet")
    for name in ("item_id", "title", "creator", "popularity", "aliases"):
        assert getattr(catalog, name) == table.sort_by("item_id")[name].to_pylist()


@pytest.mark.parametrize("size", [1000, 10_000])
def test_about_a_fifth_of_invented_items_are_podcasts(items, size):
    types = Counter(item["type"] for item in items[:size])
    assert types.keys() == {"artist", "album", "track", "playlist", "show", "episode"}
    assert (types["show"] + types["episode"]) / size == pytest.approx(0.2, abs=0.04)


def test_invented_works_have_a_listed_creator_and_its_language(items):
    creators = {item["title"]: item for item in of_type(items, "artist", "show")}
    languages = defaultdict(set)
    for item in of_type(items, "album", "track", "episode"):
        creator = creators[item["creator"]]
        assert creator["type"] == ("show" if item["type"] == "episode" else "artist")
        languages[item["creator"]] |= {item["language"], creator["language"]}
    assert {len(each) for each in languages.values()} == {1}
    assert len(set.union(*languages.values())) >= 8


def test_invented_titles_have_the_habits_of_real_ones(items):
    tracks = [item["title"] for item in of_type(items, "track")]
    episodes = [item["title"] for item in of_type(items, "episode")]
    words = Counter(word for title in tracks for word in title.lower().split())
    assert {"the", "love"} <= dict(words.most_common(10)).keys()
    assert share(words.values(), lambda count: count == 1) > 0.5
    assert statistics.mean(map(len, episodes)) > 2 * statistics.mean(map(len, tracks))
    assert 0.8 < len(set(tracks)) / len(tracks) < 0.98
    assert 0.03 < share(tracks, lambda title: "(feat. " in title) < 0.15
    assert 0.01 < share(tracks, lambda title: " - Remastered" in title) < 0.1
    assert 0.05 < share(tracks, lambda title: not title.isascii()) < 0.3


def test_few_invented_items_are_popular_and_some_have_no_figure(items):
    known = [item["popularity"] for item in items if item["popularity"] is not None]
    assert 0.8 < len(known) / len(items) < 0.95
    assert min(known) >= 0 and 90 < max(known) <= 100
    assert statistics.median(known) < 30
    assert share(known, lambda popularity: popularity > 80) < 0.03


def test_invented_episodes_are_mostly_recent_and_nothing_is_from_the_future(items):
    def is_recent(item):
        return item["release_date"].year >= 2023

    dated = of_type(items, "album", "track", "show", "episode")
    assert max(item["release_date"] for item in dated) == date(2024, 1, 7)
    assert share(of_type(items, "episode"), is_recent) > 0.5
    assert share(of_type(items, "track"), is_recent) < 0.25
