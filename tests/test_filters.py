"""Filters, shown columns, paging, distinct, rules and changes, with the built-in model."""

import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from etils import epath

from nis_jax import Engine, History, Model, NisError, load
from nis_jax.core.request import Request
from nis_jax.features.compute import featurized, unanswered
from nis_jax.features.counter import Totals
from nis_jax.features.counts import ClickCounts
from nis_jax.features.inputs import sigmoid
from nis_jax.features.listening import Audience
from nis_jax.features.schema import Feature, Kind, Level, Provider
from nis_jax.features.taste import Taste
from nis_jax.features.vocabulary import ItemTable
from nis_jax.io.items import read_catalog
from nis_jax.io.options import ReadOptions
from nis_jax.matching.index import Index
from nis_jax.model.saved import save
from nis_jax.retrieval.retriever import Retriever
from nis_jax.retrieval.shelf import Shelf
from nis_jax.search import changes
from nis_jax.search.arrange import arrange
from nis_jax.search.asking import filter_text
from nis_jax.search.blocks import ranked
from nis_jax.search.path import as_matched, with_found
from nis_jax.search.rules import Rules

NOW = 1_750_000_000
CONFIG = {
    "catalog": {"filter": ["markets", "explicit"], "show": ["url", "markets"], "distinct": "isrc"}
}
WORDS = ["love", "lonely", "night", "river", "summer"]
ARTISTS = [f"Singer {letter}" for letter in "ABCDEFGH"]


def song(item_id, rng, **columns):
    return {
        "item_id": item_id,
        "title": f"Love {rng.choice(WORDS)} {rng.randrange(1000)}",
        "creator": rng.choice(ARTISTS),
        "type": rng.choice(["track", "track", "album", "episode"]),
        "popularity": rng.randrange(100, 1000),
        "markets": rng.sample(["DE", "US", "NO"], rng.randrange(4)),
        "explicit": rng.choice([True, False, None]),
        "isrc": rng.choice([None, f"R{rng.randrange(3000)}"]),
        "url": f"https://example.com/{item_id}",
        "cost": "secret",
    } | columns


def songs():
    rng = random.Random(0)
    rows = [song(f"t{n}", rng) for n in range(1300)]
    rows += [song(f"rare{n}", rng, markets=["IS"], popularity=1, isrc=None) for n in range(12)]
    rows += [song(f"same{n}", rng, title="Yesterday", isrc="Y", popularity=900) for n in range(70)]
    rows += [song(f"y{n}", rng, title=f"Yesterday {n}", isrc=None, popularity=1) for n in range(12)]
    rows.append(song("beatles", rng, title="The Beatles", creator="", type="artist", isrc=None))
    return {row["item_id"]: row for row in rows}


ROWS = songs()


@pytest.fixture(scope="module")
def engine():
    """People have chosen t0 to t29 for "lo" and "zz", and every singer has an embedding."""
    model = load(None, pa.Table.from_pylist(list(ROWS.values())), CONFIG)
    clicked = np.arange(30)
    totals = {
        "item_clicks": Totals(clicked, np.full(30, 9, np.float32)),
        "pair_relevant": Totals(np.append(clicked, 1 << 32 | clicked), np.full(60, 9, np.float32)),
    }
    counts = ClickCounts([f"t{n}" for n in clicked], ["lo", "zz"], totals)
    vectors = np.random.default_rng(0).random((1 + len(ARTISTS), 4), np.float32)
    taste = Taste([name.lower() for name in ARTISTS], vectors)
    return Engine(replace(model, counts=counts, taste=taste))


def ids(engine, prefix, limit=10, **options):
    return [hit.item_id for hit in engine.search(prefix, limit, time=NOW, **options).hits]


def played(item_ids):
    return History([{"item_id": i, "timestamp": NOW - 60 - n} for n, i in enumerate(item_ids)])


def test_a_rare_market_fills_its_page(engine):
    assert not any(each.startswith("rare") for each in ids(engine, "love", 50))
    assert set(ids(engine, "love", 50, filter={"markets": "IS"})) == {f"rare{n}" for n in range(12)}


def test_values_are_alternatives_and_mappings_must_all_hold(engine):
    forced, asked = {"markets": "DE"}, {"markets": ["us", "IS"], "Explicit": "no"}
    found = [ROWS[i] for i in ids(engine, "love", 50, filter=[forced, asked])]
    assert len(found) == 50
    assert all({"DE", "US"} <= set(row["markets"]) and row["explicit"] is False for row in found)
    assert ids(engine, "love", filter={"markets": []}) == []
    assert ids(engine, "love", filter={"markets": False}) == []  # NO is Norway.


def test_several_types_at_once(engine):
    hits = engine.search("love", 200, ["album", "podcast"]).hits
    assert {hit.type for hit in hits} == {"album", "episode"}


@pytest.mark.parametrize(
    ("filter", "message"),
    [
        ({"cost": "secret"}, "no filter on 'cost'; there is on type, markets, explicit"),
        ({"markets": None}, "filter on markets is None"),
        ({"markets": {"a": 1}}, "expected text, a number"),
        ({"type": "film"}, "type is 'film'"),
        ("markets:DE", "expected a dict"),
    ],
)
def test_a_bad_filter_is_explained(engine, filter, message):
    with pytest.raises(NisError, match=message):
        engine.search("love", filter=filter)


def passing(catalog, filter):
    shelf = Shelf(Audience(catalog, []), None, ClickCounts())
    return "".join(np.array(catalog.item_id)[shelf.allowed(filter_text(catalog, None, filter))])


def test_lists_booleans_and_numbers_filter_however_they_are_written(tmp_path):
    (tmp_path / "c.csv").write_text(
        "item_id,title,Markets,explicit,year\n"
        "a,A,DE|NA,TRUE,1999\n"
        "b,B,\"['de', 'R&B=|']\",1,1999.0\n"
        'c,C,"{US,DEU}",no,19990\n'
        "d,D,,,\n"
        "e,E, US | DE ,0.0,2001\n"
    )
    options = ReadOptions(catalog_filter=["markets", "explicit", "year", "title"])
    catalog = read_catalog(tmp_path / "c.csv", options)
    assert passing(catalog, {"markets": "DE"}) == "abe"
    assert passing(catalog, {"markets": ["NA", "r&b="]}) == "ab"
    assert passing(catalog, {"explicit": True}) == passing(catalog, {"explicit": "1"}) == "ab"
    assert passing(catalog, {"explicit": "false"}) == "ce"
    assert passing(catalog, {"year": 1999}) == passing(catalog, {"year": "1999.0"}) == "ab"
    assert passing(catalog, {"title": "d"}) == "d"


def test_hits_carry_the_shown_columns_and_no_others(engine):
    for hit in engine.search("love").hits:
        row = ROWS[hit.item_id]
        assert hit.fields == {"url": row["url"], "markets": row["markets"]}
    assert engine.notices() == ["Unused columns of the catalog: cost. A --config can name them."]
    offers = engine.offers()
    assert offers["show"] == ["url", "markets"]
    assert offers["filters"]["markets"][-1] == "IS"
    assert set(offers["types"]) == {"track", "album", "episode", "artist", "music", "podcast"}


def test_a_column_of_lists_of_one_is_lists_and_a_name_with_a_bar_is_text():
    table = {"title": ["A", "B"], "genres": [["pop"], ["rock"]], "album": ["Up | Down", "X"]}
    catalog = read_catalog(pa.table(table), ReadOptions(catalog_show=["genres", "album"]))
    row = catalog.title.index("A")
    assert (catalog.value("genres", row), catalog.value("album", row)) == (["pop"], "Up | Down")


def test_a_saved_model_remembers_its_columns_and_a_config_changes_them(engine, tmp_path):
    save(engine.model, epath.Path(tmp_path / "model"))
    assert load(tmp_path / "model").catalog == engine.model.catalog
    config = {"catalog": {"filter": ["ISRC"], "distinct": ""}}
    catalog = load(tmp_path / "model", config=config).catalog
    assert (catalog.filtered, catalog.shown, catalog.groups) == (["ISRC"], ["url", "markets"], None)
    assert passing(catalog, {"isrc": "Y"}).count("same") == 70
    assert load(tmp_path / "model", config={"catalog": {"show": []}}).catalog.shown == []
    with pytest.raises(NisError, match=r'no column "cost".*--catalog'):
        load(tmp_path / "model", config={"catalog": {"show": ["cost"]}})


@pytest.mark.parametrize("prefix", ["lo", ""])
def test_pages_neither_repeat_nor_skip(engine, prefix):
    history = played([f"t{n}" for n in range(100, 300)])
    for person in (None, history) if prefix else (history,):
        whole = ids(engine, prefix, 5000, history=person)
        assert len(set(whole)) == len(whole)
        assert len(whole) == 1000 if prefix else 190 < len(whole) <= 200
        pages = [ids(engine, prefix, 77, offset=n, history=person) for n in range(0, 1100, 77)]
        assert [each for page in pages for each in page] == whole


def test_paging_reaches_every_thing_that_matches(engine):
    def thing(item_id):
        return ROWS[item_id]["isrc"] or item_id

    wanted = {thing(i) for i, row in ROWS.items() if "river" in row["title"]}
    assert sorted(map(thing, ids(engine, "river", 1000))) == sorted(wanted)


def test_one_song_on_seventy_albums_is_one_hit_and_the_persons_own(engine):
    found = ids(engine, "yesterday", 50)
    assert len(found) == 13
    assert sum(each.startswith("same") for each in found) == 1
    own = ids(engine, "yesterday", 50, history=played(["same33"]))
    assert [each for each in own if each.startswith("same")] == ["same33"]
    german = [i for i in ids(engine, "yesterday", 50, filter={"markets": "DE"}) if "same" in i]
    assert len(german) == 1


def test_synonyms_pins_and_blocks(engine, tmp_path):
    first = ids(engine, "love")[0]
    (tmp_path / "rules.toml").write_text(
        '[synonyms]\n"Fab Four" = "the beatles"\n'
        f'[pins]\nLove = ["y3", "gone", "{first}", "rare1"]\n'
        f'[blocks]\nitems = ["{first}"]\n'
    )
    ruled = engine.with_rules(Rules.read(tmp_path / "rules.toml"))
    assert ids(ruled, "fab four")[0] == ids(ruled, "fab fo")[0] == "beatles"
    assert "beatles" not in ids(engine, "fab four")
    hits = ruled.search("love ", 50, history=played(["t5"])).hits
    assert [hit.item_id for hit in hits[:2]] == ["y3", "rare1"]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert first not in ids(ruled, "love", 1000)
    assert ids(ruled, "love", filter={"markets": "IS"})[0] == "rare1"
    assert ruled.notices()[-1] == "Pinned or blocked, but not in the catalog: gone."
    assert ids(engine, "love")[0] == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('blocks = ["a"]', "outside the tables"),
        ('[blocks]\nitem = ["a"]', 'no setting "item"'),
        ('[pins]\nr.e.m = "a"', "needs quotes"),
        ("[pins", "rules.toml"),
    ],
)
def test_a_bad_rules_file_is_explained(tmp_path, text, message):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(NisError, match=message):
        Rules.read(tmp_path / "rules.toml")


def test_a_change_is_searched_ranked_and_counted(engine):
    history, first = played(["new", "t500"]), ids(engine, "yesterday")[0]
    assert ids(engine, "", history=history) == ["t500"]
    new = {"item_id": "new", "title": "Zebra Crossing", "markets": ["SE"], "explicit": False}
    changed = engine.changed([new, ROWS["t3"] | {"title": "Quagga"}], [first, "never there"])
    assert ids(changed, "zebra cr", filter={"markets": "SE", "explicit": 0}) == ["new"]
    assert ids(changed, "", history=history) == ["new", "t500"]
    assert first not in ids(changed, "yesterday", 1000)
    hit = changed.search("quagga", explain=True).hits[0]
    assert (hit.item_id, hit.explanation["features"]["item_clicks"]) == ("t3", 9)
    assert changed.item_count == len(changed.model.catalog) == len(ROWS)
    assert changed.model.rank("z", ["new"]).hits[0].title == "Zebra Crossing"
    with pytest.raises(NisError, match="not in the model's catalog"):
        changed.model.rank("l", [first])
    assert ids(engine, "yesterday")[0] == ids(changed.changed([], []), "yesterday")[0] == first
    assert ids(engine.changed([], list(ROWS)), "love", history=history) == []


def test_many_changes_are_not_indexed_again_and_can_still_be_changed(engine, monkeypatch):
    monkeypatch.setattr(changes, "MOST_UNSETTLED", 3)
    indexed, index_of = [], Index.of
    monkeypatch.setattr(Index, "of", lambda *given: indexed.append(given[0]) or index_of(*given))
    put = [{"item_id": f"t{n}", "title": f"Zebra {n}", "markets": "SE"} for n in range(6)]
    engine.changed(put, [])
    put[0]["title"] = "Quagga"
    changed = engine.changed([*put, {"item_id": "new", "title": "Zebra"}], ["t1"])
    assert [each.title for each in indexed[1:]] == [["Quagga", "Zebra"]]
    assert sorted(ids(changed, "zebra")) == ["new", "t2", "t3", "t4", "t5"]
    assert ids(changed, "quagga", filter={"markets": "SE"}) == ["t0"]
    undone = engine.changed(put[5:], []).model.catalog
    assert undone[undone.index["t2"]].title == ROWS["t2"]["title"]


def test_a_hit_scores_as_it_would_if_it_were_encoded_for_the_request(engine):
    aliased = [{"item_id": "big", "title": "The Notorious B.I.G.", "aliases": ["Lovey"]}]
    stock = engine.changed(aliased, ["t1"])._stock
    model, request = stock.model, Request("lovey")
    found = Retriever(Shelf(model.audience, stock.index, model.counts)).retrieve(request)
    lists = with_found(unanswered([request], model.config.features), [found])
    read, names = as_matched(featurized(lists, model.catalog, model.counts), model.catalog)
    assert len(names) > len(model.catalog)
    table = ItemTable.of(names.take(read.item.tolist()), model.vocabulary, model.config.features)
    order, relevance = arrange(read, model.score_list(read, table)[0], names)
    block = ranked(stock, request, None, found, explain=False)
    assert block.item.tolist() == found.item[order].tolist()
    assert block.score.tolist() == sigmoid(relevance).tolist()


def test_an_answer_is_not_reused_for_another_day_or_context(engine, monkeypatch):
    own = (
        Feature("released", Level.ITEM, Kind.DATE, Provider.CATALOG),
        Feature("country", Level.REQUEST, Kind.CATEGORY, Provider.LOG),
    )
    model = replace(engine.model, config=replace(engine.model.config, features=own))
    scored = []

    def score_list(_, lists, table):
        scored.append(lists)
        return np.zeros(len(lists.item)), None

    monkeypatch.setattr(Model, "score_list", score_list)
    engine = Engine(model)
    for time, context, scorings in [
        (NOW, {"country": "DE"}, 1),
        (NOW, {"country": "DE", "unread": 1}, 1),
        (NOW, {"country": "US"}, 2),
        (NOW + 3600, {"country": "US"}, 3),
    ]:
        engine.search("love", time=time, context=context)
        assert len(scored) == scorings


def test_putting_an_item_as_it_was_changes_no_score(engine):
    def scores(engine):
        hits = engine.search("love ni", 20, time=NOW, history=played(["t7", "t900"])).hits
        return {hit.item_id: hit.score for hit in hits}

    before = scores(engine)
    assert scores(engine.changed([ROWS[i] for i in before], [])) == pytest.approx(before, rel=1e-4)


@pytest.mark.parametrize(
    "row",
    [
        {"item_id": "a"},
        {"title": "A"},
        {"item_id": "a", "title": ["A"]},
        {"item_id": "a", "title": "\ud800"},
        {"item_id": "a", "title": "A", "popularity": -1},
        {"item_id": "a", "title": "A", "markets": {"DE": True}},
        "a",
    ],
)
def test_a_bad_row_is_refused(engine, row):
    with pytest.raises(NisError, match="Item "):
        engine.changed([row], [])


def test_the_caches_change_no_answer_and_cannot_be_edited(engine):
    uncached = Engine(engine.model, cache=False)
    for options in [{}, {"history": played(["t200"])}, {"filter": {"markets": "DE"}}, {}]:
        found = engine.search("lo", time=NOW, **options)
        assert found == uncached.search("lo", time=NOW, **options)
        found.hits[0].highlights.clear()
        found.hits[0].fields["markets"].append("XX")


def test_no_source_returns_an_item_that_is_filtered_out_blocked_or_deleted(engine, monkeypatch):
    monkeypatch.setattr(Model, "feature_values", lambda _, lists, *__: lists.item)  # It is slow.
    rng, sources = random.Random(1), set()
    for _ in range(4):
        common = [f"t{n}" for n in range(80)]
        put = [song(i, rng) for i in [*rng.sample(common, 15), "new1", "new2"]]
        deleted, blocked = (rng.sample([*common, "new1"], 12) for _ in range(2))
        pins = {query: rng.sample(common, 15) for query in ("lo", "")}
        rules = {"pins": pins, "synonyms": {"amor": "love"}, "blocks": {"items": blocked}}
        changed = engine.with_rules(Rules.of(rules)).changed(put, deleted)
        rows, history = ROWS | {row["item_id"]: row for row in put}, played(rng.sample(common, 60))
        for prefix in ["lo", "zz", "", "amor", "love rivre", "yesterday"] * 2:
            market, kind = rng.choice(["DE", "NO", None]), rng.choice(["track", None])
            hits = changed.search(
                prefix,
                70,
                kind,
                offset=rng.choice([0, 0, 40, 300]),
                filter=market and {"markets": market},
                history=rng.choice([history, history, None]),
                time=NOW,
                explain=True,
            ).hits
            for hit in hits:
                row = rows[hit.item_id]
                assert hit.item_id not in [*deleted, *blocked]
                assert (hit.title, hit.type) == (row["title"], kind or row["type"])
                assert market is None or market in row["markets"]
                sources.update(hit.explanation["sources"])
            recordings = [rows[hit.item_id]["isrc"] or hit.item_id for hit in hits]
            assert len(set(recordings)) == len(hits)
    assert sources == {"exact", "names", "typos", "clicks", "history", "taste", "recent", "pins"}
