import json
import random
from dataclasses import replace

import jax
import numpy as np
import pyarrow.compute as pc
import pytest
from helpers import ROOT, nis, random_texts, whole

import nis_jax
from nis_jax import Engine, NisError
from nis_jax.core.catalog import PODCAST, Catalog, Item, built_in_catalog
from nis_jax.features.built_in import COUNTS
from nis_jax.features.counter import Totals
from nis_jax.features.counts import ClickCounts
from nis_jax.model import saved
from nis_jax.simulation.people import population

CASES = [
    json.loads(line)
    for kind in ("search", "loose", "name")
    for line in (ROOT / f"tests/{kind}-cases.jsonl").read_text("utf-8").splitlines()
]


@pytest.fixture(scope="module")
def engine(model):
    return Engine(model)


@pytest.fixture(scope="module")
def demo():
    """The built-in model, over the demo catalog."""
    return Engine.open(catalog=built_in_catalog(), config={"catalog": {"search": ["featured"]}})


@pytest.fixture(scope="module", params=["built-in", "trained"])
def either(request, demo, model):
    return demo.model if request.param == "built-in" else model


def over(model, *items):
    return Engine(replace(model, catalog=Catalog.of(items)))


def ids(engine, prefix, **options):
    return [hit.item_id for hit in engine.search(prefix, **options).hits]


def titles(engine, prefix):
    return [hit.title for hit in engine.search(prefix).hits]


@pytest.mark.parametrize("others", [None, 50])
def test_every_case_is_first(either, others):
    lost = []
    for case in CASES:
        kind, popularity = case.get("type", "artist"), case.get("popularity", others)
        aliases = "|".join(case.get("aliases", []))
        wanted = Item("wanted", case["title"], case.get("creator", ""), kind, popularity, aliases)
        distractors = (Item(name, name, "", kind, others) for name in case["distractors"])
        if ids(over(either, *distractors, wanted), case["query"])[:1] != ["wanted"]:
            lost.append(case["query"])
    assert lost == []


def test_the_built_in_weights_rank_above_retrieval_alone(demo):
    people = population(demo.model.catalog, 12, 400, seed=9, plays=300)
    histories = {
        user: nis_jax.History(people.plays.filter(pc.field("user_id") == user))
        for user in people.plays["user_id"].unique().to_pylist()
    }

    def mrr(engine):
        gains = []
        for row in people.searches.to_pylist():
            given = {"history": histories[row["user_id"]], "time": row["timestamp"]}
            found = ids(engine, row["prefix"][:2], **given)
            gains.append(1 / (1 + found.index(row["item_id"])) if row["item_id"] in found else 0)
        return np.mean(gains)

    zeroed = replace(demo.model, params=jax.tree.map(np.zeros_like, demo.model.params))
    assert mrr(demo) > 1.1 * mrr(Engine(zeroed))


def test_the_built_in_model_is_small_and_knows_no_item():
    assert sum(file.stat().length for file in saved.BUILT_IN_MODEL.iterdir()) < 2_000_000
    model = nis_jax.load()
    assert not (len(model.catalog) or model.vocabulary.item_ids or model.taste.keys)
    assert model.counts.to_bytes() == ClickCounts().to_bytes()


def test_the_built_in_model_tells_podcasts_from_music(demo):
    assert demo.search("joe rog").podcast_probability > 0.8
    assert demo.search("taylor sw").podcast_probability < 0.2


def test_a_title_by_an_artist_is_reranked_first(either):
    shows = ["Hello Internet", "Hello by the Sea", "Hello Monday"]
    candidates = [{"title": title, "type": "show"} for title in shows]
    candidates.append({"title": "Hello", "creator": "Adele", "type": "track"})
    assert either.rank("hello by adele", candidates).hits[0].creator == "Adele"


def test_finishing_a_name_never_loses_the_first_place(demo):
    catalog, lost = demo.model.catalog, []
    artists = [i for i, kind in enumerate(catalog.type) if kind == "artist"]
    for item in random.Random(0).sample(artists, 80):
        name = catalog.title[item].lower()
        if len(name) >= 9 and titles(demo, name[:-3])[0] == catalog.title[item]:
            lost += [name] * (titles(demo, name)[0] != catalog.title[item])
    assert lost == []


def test_an_alias_or_a_styled_name_scores_near_the_plain_name(model):
    names = [("Tupac", ""), ("2Pac", "Makaveli|Tupac"), ("Тупак", "")]
    engine = over(model, *(Item(name, name, "", "artist", 50, alias) for name, alias in names))
    scores = [hit.score for hit in engine.search("tupa").hits]
    assert len(scores) == 3
    assert min(scores) > 0.2 * max(scores)


def with_clicks(model, items, prefix, clicks):
    """Each of `clicks`' items was chosen that many times, always after typing `prefix`."""
    of_items = Totals(np.arange(len(clicks)), np.array(list(clicks.values()), np.float32))
    of_prefix = Totals(np.zeros(1, int), of_items.sums.sum(keepdims=True))
    totals = {name: of_items if "item" in each.by else of_prefix for name, each in COUNTS.items()}
    del totals["prefix_podcast"]
    return over(replace(model, counts=ClickCounts(list(clicks), [prefix], totals)), *items)


def test_an_exact_name_is_not_lost_under_popular_partial_matches(model):
    popular = [Item(str(n), f"Love Song {n}", "", "artist", 90) for n in range(200)]
    items = [*popular, Item("exact", "Love", "Nobody", "album", 0)]
    assert "exact" in ids(over(model, *items), "love")[:5]
    assert (
        ids(over(model, *items, Item("long", "Love Song", "", "album", 0)), "love song")[0]
        == "long"
    )
    clicked = with_clicks(model, items, "love", {str(n): 30 for n in range(100)})
    hits = clicked.search("love").hits
    assert "exact" in [hit.item_id for hit in hits[:5]]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_what_people_chose_for_a_prefix_is_found_whatever_its_name(model):
    items = [Item("jre", "The Joe Rogan Experience", "", "show"), Item("b", "Blur", "", "artist")]
    engine = with_clicks(model, items, "jre", {"gone from the catalog": 50, "jre": 20})
    assert ids(engine, "JRE") == ids(engine, "jre", type="podcast") == ["jre"]
    assert ids(engine, "jre", type="music") == ids(engine, "jrexq") == []


def test_a_type_filters_before_the_candidates_are_cut(engine, model):
    assert {hit.type for hit in engine.search("t", type=" Album").hits} == {"album"}
    podcasts = ids(engine, "t", limit=50, type="podcast")
    assert len(podcasts) == 50
    assert (model.catalog.intent[[model.catalog.index[i] for i in podcasts]] == PODCAST).all()


@pytest.mark.parametrize(
    "typed", ["", "  ", "qzxjv", "xkqzw vvqj", "zzzzqqqqxxxx", "*", "qz:*", ".*", "\0", "\ud800"]
)
def test_nonsense_and_query_syntax_find_nothing(engine, typed):
    assert engine.search(typed).hits == []


def test_every_title_finds_its_item(model):
    names = [name for name in random_texts(300) if any(map(str.isalnum, name))]
    engine = over(model, *(Item(str(n), name) for n, name in enumerate(names)))
    for number, name in enumerate(names):
        hits = engine.search(name, limit=50).hits
        assert str(number) in [hit.item_id for hit in hits], ascii(name)
        for hit in hits:
            assert all(0 <= start < end <= len(hit.title) for _, start, end in hit.highlights)


def test_one_slip_anywhere_still_finds_the_item(engine, model):
    rng, catalog = random.Random(0), model.catalog
    plain = [i for i, title in enumerate(catalog.title) if title[:12].replace(" ", "").isalpha()]
    for item in rng.sample([i for i in plain if len(catalog.title[i]) >= 12], 100):
        typed, at = catalog.title[item][:12], rng.randrange(12)
        slipped = typed[:at] + rng.choice(["", "q", "q" + typed[at]]) + typed[at + 1 :]
        assert catalog.item_id[item] in ids(engine, slipped, limit=50), slipped


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a" * 257], "the limit is 256"),
        ([None], "expected text"),
        (["a", 0], "limit is 0"),
        (["a", 5, "film"], "expected one of album, artist"),
    ],
    ids=range(4),
)
def test_bad_arguments_are_named(engine, arguments, message):
    with pytest.raises(NisError, match=message):
        engine.search(*arguments)


def test_the_terminal_shows_the_engines_results(engine, run):
    found = engine.search("the", limit=3)
    printed = json.loads(nis("search", run, "the", "--limit", 3, "--json").stdout)
    assert printed == found.as_json()
    assert found.hits[0].title[:20] in nis("search", run, "the").stdout


def test_training_also_gets_the_engines_candidates_for_its_own_sessions(dataset):
    logged, again = whole(dataset.splits["train"]), whole(dataset.retrieved_again)
    assert set(again.session) <= set(logged.session)
    assert again.length.max() >= 50
    assert (again.count(again.label) > 0).mean() > (logged.count(logged.label) > 0).mean()
