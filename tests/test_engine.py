import json
import random
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, nis, random_texts, whole

from nis_jax import Engine, NisError
from nis_jax.core.catalog import PODCAST, Catalog, Item
from nis_jax.features.counts import ClickCounts, CountTable
from nis_jax.retrieval import index
from nis_jax.runtime import storage
from nis_jax.search.highlights import highlights

# Failures of other products, restated from public bug reports. The distractors are model-written.
CASES = list(map(json.loads, (ROOT / "tests/search-cases.jsonl").read_text().splitlines()))
MORE_CASES = [  # The query, the title, and its distractors.
    ("asap", "A$AP Rocky", "Asaf Avidan", "Aap"),
    ("p!nk", "P!nk", "Pink", "Pink Floyd"),
    ("ke$h", "Kesha", "Keith", "Kel"),
    ("!!!", "!!!", "?", "!"),
    ("+", "+", "×", "=", "Plus"),
    ("★", "★", "×", "Star"),
    ("c++", "C++", "C", "C#"),
    ("rem", "R.E.M.", "Rema", "Remi Wolf"),
    ("jayz", "JAY-Z", "Jayzon", "Jay Sean"),
    ("radio head", "Radiohead", "Radio Headlines", "Head Radio"),
    ("thejoerog", "The Joe Rogan Experience", "The Joe Budden Podcast"),
    ("do not stop me", "Don't Stop Me Now", "Do Not Disturb", "Stop Me"),
    ("i'm yours", "I Am Yours", "I'm Young", "Yours"),
    ("staying alive", "Stayin’ Alive", "Staying Power", "Alive"),
    ("guns and roses", "Guns N' Roses", "Guns and Ships", "Roses"),
    ("simon & gar", "Simon and Garfunkel", "Simon Says", "Garbage"),
    ("florence and the", "Florence + The Machine", "Florence Foster", "The Machine"),
    ("strasse", "Straße", "Strauss", "Strasser Trio"),
    ("lodz", "Łódź", "Lodi", "Lodz Quartet"),
    ("bjö", "Björk", "Bjorn Again", "Bjo Band"),
    ("ΜΑΡΙΝΕΛ", "Μαρινέλλα", "Μαρία", "Marina"),
    ("елка", "Ёлка", "Белка", "Елена"),
    ("zemfi", "Земфира", "Zemlya", "Zero"),
    ("кино", "Kino", "Кипелов", "King"),
    ("王菲", "王菲", "王飞", "王非"),
    ("鄧麗", "永远的邓丽君", "美丽的君山", "邓紫棋"),
    ("zhou jie lun", "周杰倫", "周华健", "Zhou Shen"),
    ("すぴっ", "スピッツ", "スピード", "すばる"),
    ("ｽﾋﾟｯﾂ", "スピッツ", "スピード", "スヒツツ"),
    ("살", "사랑", "상처", "소녀"),
    ("호", "화사", "하루", "후회"),
    ("ＹＯＡＳＯＢＩ", "YOASOBI", "Yo Gotti", "Yoasobi Covers"),
    ("दिल", "दिल से", "दल", "देल्ही"),
    ("👍", "Good 👍🏽", "Good", "Bad 👎"),
    ("❤", "Love ❤️ Songs", "Love Songs", "💔"),
    ("metalika", "Metallica", "Metal Church", "Malik"),
    ("beaty slep", "Sleep for Beauty", "Beat It", "Slap"),
    ("dke", "Duke Ellington", "Abba", "Blur"),
]


@pytest.fixture(scope="module")
def engine(model):
    return Engine(model)


def over(model, *items):
    return Engine(replace(model, catalog=Catalog.of(items)))


def ids(engine, prefix, **options):
    return [hit.item_id for hit in engine.search(prefix, **options).hits]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
@pytest.mark.parametrize("others", ["unknown", "as popular"])
def test_search_case(model, case, others):
    usual = None if others == "unknown" else 50
    fields = case["title"], case["creator"], case["type"], case.get("popularity", usual)
    wanted = Item("wanted", *fields, "|".join(case.get("aliases", [])))
    distractors = (Item(name, name, "", case["type"], usual) for name in case["distractors"])
    assert ids(over(model, *distractors, wanted), case["query"])[0] == "wanted"


@pytest.mark.parametrize("case", MORE_CASES, ids=lambda case: ascii(case[0]))
def test_other_names_of_those_kinds(model, case):
    query, title, *distractors = case
    items = [Item(name, name, "", "artist") for name in (*distractors, title)]
    assert ids(over(model, *items), query)[0] == title


def test_an_alias_or_a_styled_name_scores_as_the_plain_name_does(model):
    names = [("Tupac", ""), ("2Pac", "Makaveli|Tupac"), ("Тупак", "")]
    engine = over(model, *(Item(name, name, "", "artist", 50, alias) for name, alias in names))
    scores = [hit.score for hit in engine.search("tupa").hits]
    assert len(scores) == 3
    assert min(scores) > 0.5 * max(scores)


def with_clicks(model, items, prefix, clicks):
    """Each of `clicks`' items was chosen that many times, always after typing `prefix`."""
    by_item = np.array([[n, n] for n in (*clicks.values(), 0)], np.float32)
    by_prefix = np.array([[sum(clicks.values())] * 2 + [0], [0, 0, 0]], np.float32)
    table = CountTable(by_item, by_prefix, np.arange(len(clicks)), by_item)
    return over(replace(model, counts=ClickCounts(list(clicks), [prefix], table)), *items)


def test_an_exact_name_is_not_lost_under_popular_partial_matches(model):
    popular = [Item(str(n), f"Love Song {n}", "", "artist", 90) for n in range(200)]
    items = [*popular, Item("exact", "Love", "Nobody", "album", 0)]
    assert ids(over(model, *items), "love")[0] == "exact"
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
    ("typed", "title", "creator", "marked"),
    [
        ("joe rog", "The Joe Rogan Experience", "", ["Joe Rog"]),
        ("the", "Other Theory", "", ["The"]),
        ("perry dai", "Daisies", "Katy Perry", ["Perry", "Dai"]),
        ("coeur", "😀 Le Cœur", "", ["Cœur"]),
        ("weve", "We’ve Got", "", ["We’ve"]),
        ("ed sheerin", "Ed Sheeran", "", ["Ed", "Sheer"]),
        ("国荣", "張國榮", "", ["國榮"]),
        ("tupac", "2Pac", "", []),
    ],
)
def test_highlights_are_the_characters_that_matched(typed, title, creator, marked):
    item = Item("", title, creator)
    assert [getattr(item, field)[a:b] for field, a, b in highlights(typed, item)] == marked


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


def test_the_index_is_built_once_and_again_if_it_is_damaged(model, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    built, build = [], index.build_index
    monkeypatch.setattr(index, "build_index", lambda *given: built.append(build(*given)))
    for _ in range(2):
        assert ids(over(model, Item("a", "Abba")), "ab") == ["a"]
    assert len(built) == 1
    [folder] = (storage.cache_folder() / "indexes").iterdir()
    next(folder.glob("*.term")).unlink()
    assert ids(over(model, Item("a", "Abba")), "ab") == ["a"]
    for number in range(index.KEPT + 2):
        assert ids(over(model, Item("a", f"Abba {number}")), f"abba {number}") == ["a"]
    assert len(list(folder.parent.iterdir())) == index.KEPT


def test_the_terminal_shows_the_engines_results(engine, run):
    found = engine.search("the", limit=3)
    printed = json.loads(nis("search", run, "the", "--limit", 3, "--json").stdout)
    assert printed == found.as_json()
    assert found.hits[0].title[:20] in nis("search", run, "the").stdout


def test_training_also_gets_the_engines_candidates_for_its_own_sessions(dataset):
    logged, again = whole(dataset.splits["train"]), whole(dataset.retrieved_again)
    assert set(again.session) <= set(logged.session)
    assert again.length.max() == 50
    assert (again.count(again.label) > 0).mean() > (logged.count(logged.label) > 0).mean()
