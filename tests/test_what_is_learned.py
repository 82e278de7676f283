"""What a log may, and may not, leave in a dataset and a saved model."""

import json

import numpy as np
import pytest
from fastapi.testclient import TestClient
from helpers import nis, whole
from signal_world import GONE, items, prepared, rows, saved, search, searches, trained_folder

import nis_jax
from nis_jax.core.catalog import MUSIC, PODCAST, UNKNOWN_INTENT, Catalog, Item
from nis_jax.core.request import Request
from nis_jax.features.compute import item_features
from nis_jax.features.listening import Audience
from nis_jax.matching.kept import kept_index
from nis_jax.retrieval.retriever import Retriever
from nis_jax.retrieval.shelf import Shelf
from nis_jax.runtime.monitor import Monitor
from nis_jax.serving import server
from nis_jax.serving.app import build_app
from nis_jax.serving.live import LiveEngine

ITEMS = items(60)
ROWS = rows(300, 60)


def clicks_on(dataset, item_id):
    counts = dataset.counts("everything")
    return float(counts["item_clicks"].of(counts.item_rows([item_id]))[0])


def retrieved(dataset, prefix):
    served = dataset.served
    index = kept_index(served, served.texts)
    retriever = Retriever(Shelf(Audience(served, []), index, dataset.counts("everything")))
    return [served.item_id[item] for item in retriever.retrieve(Request(prefix)).item]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return trained_folder(tmp_path_factory)


def test_items_outside_the_catalog_are_neither_saved_nor_served(exported):
    model = b"".join(file.read_bytes() for file in (exported / "run/model").iterdir())
    assert model.count(b'"1989"') == 3  # The catalog, the counts and the vocabulary.
    for name in (*GONE, *GONE.values()):
        assert name.encode() not in model
    engine = nis_jax.Engine.open(exported / "run")
    for prefix in ("quo", "qua", *GONE.values()):
        assert not {hit.item_id for hit in engine.search(prefix, 50).hits} & GONE.keys()


def test_a_title_is_not_taken_for_another_items_id(exported):
    model, documents = nis_jax.load(exported / "run"), [{"title": "1989"}, {"item_id": "1989"}]
    hits = sorted(model.rank("sty", documents, explain=True).hits, key=lambda hit: hit.position)
    assert [hit.creator for hit in hits] == ["", "Björk"]
    assert [hit.explanation["features"]["pair_clicks"] for hit in hits] == [0, 20]
    assert (model.encode("sty", documents).item_row[:2] > 0).tolist() == [False, True]


@pytest.mark.parametrize("kind", ["track", "song", "Songs", "music"])
def test_a_filter_for_music_finds_songs(exported, kind):
    hits = nis_jax.Engine.open(exported / "run").search("a", 50, kind).hits
    assert {hit.type for hit in hits} == {"song"}


def test_the_catalog_that_was_trained_on_is_served_with_its_creators(exported):
    engine = nis_jax.Engine.open(exported / "run", exported / "catalog.csv")
    assert engine.search("style").hits[0].creator == "Björk"


def test_a_newer_catalog_with_our_own_names_still_loads(exported, tmp_path):
    newer = saved(tmp_path / "new.csv", [ITEMS[0] | {"title": "Só", "creator": "Björk"}])
    assert nis_jax.load(exported / "run", newer).catalog[0][:3] == ("i0", "Só", "Björk")


def test_search_and_serve_are_told_how_to_read_a_catalog(exported, tmp_path, monkeypatch):
    text = "upc,heading,maker,language,release_date,genres,duration\n7,Style,Björk,,,,\n"
    (tmp_path / "new.csv").write_text(text, encoding="utf-16")
    (tmp_path / "new.toml").write_text(
        '[catalog]\ncolumns = { item_id = "upc", creator = "maker" }'
    )
    options = ["--catalog", tmp_path / "new.csv", "--config", tmp_path / "new.toml"]
    options += ["--column", "title=heading", "--encoding", "utf-16"]
    answers = [json.loads(nis("search", exported / "run", "sty", "--json", *options).stdout)]

    def answer_once(setup, *_):
        client = TestClient(build_app(LiveEngine(setup.files, Monitor())))
        answers.append(client.get("/search?q=sty").json())

    monkeypatch.setattr(server, "serve", answer_once)
    monkeypatch.setattr(nis_jax.Model, "compile", lambda _: None)
    nis("serve", exported / "run", *options)
    firsts = [answer["hits"][0] for answer in answers]
    assert [(hit["item_id"], hit["creator"]) for hit in firsts] == [("7", "Björk")] * 2


def test_other_names_of_a_type_give_its_intent_and_its_code():
    names = {"song": "track", "Songs": "track", "podcast_episode": "episode"}
    catalog = [item | {"type": list(names)[n % 3]} for n, item in enumerate(ITEMS)]
    dataset = prepared(ROWS, catalog, None)
    lists = whole(dataset.splits["train"])
    numbers = [int(dataset.catalog.item_id[item][1:]) for item in lists.item[lists.clicked]]
    assert lists.intent.tolist() == [[MUSIC, MUSIC, PODCAST][n % 3] for n in numbers]

    usual = [list(names.values())[int(item_id[1:]) % 3] for item_id in dataset.catalog.item_id]
    renamed = Catalog.of(Item("", "", type=kind) for kind in usual)
    codes = [
        item_features(c, dataset.statistics.schema)["type"] for c in (dataset.catalog, renamed)
    ]
    np.testing.assert_equal(*codes)


def test_one_person_counts_once_and_fills_little_of_training():
    dataset = prepared([*ROWS, *searches(2000, "zz", ["i7", "i1"], user_id="fan")], ITEMS, None)
    others = sum(row["click"] for row in ROWS if row["item_id"] == "i7")
    assert 0 < clicks_on(dataset, "i7") <= others + 1
    assert "zz" not in dataset.counts("everything").prefixes
    assert (whole(dataset.training(all_splits=True, again=True)).prefix == "zz").mean() < 0.05


def test_a_giant_session_is_set_aside():
    giant = [row for n in range(2500) for row in search("bot", f"z{n}", ["i7", "i1"], n)]
    dataset = prepared([*ROWS, *giant], ITEMS, None)
    assert len(whole(dataset.training(all_splits=True))) == 300
    assert "2,500  lists of sessions far longer" in "\n".join(dataset.summary.report)


def test_a_flood_for_one_query_lifts_its_item_for_no_other():
    episode = ITEMS[1] | {"item_id": "spam", "title": "Each and every tip", "type": "episode"}
    dataset = prepared(
        [*ROWS, *searches(10_000, "each and", ["spam", "i1"])], [*ITEMS, episode], None
    )
    assert retrieved(dataset, "each and")[0] == "spam"
    assert "spam" not in retrieved(dataset, "e")[:3] + retrieved(dataset, "a")[:3]
    assert clicks_on(dataset, "spam") <= 5
    embedded = dataset.vocabulary(min_clicks=6).item_ids
    assert embedded
    assert "spam" not in embedded
    assert (whole(dataset.training()).prefix == "each and").sum() < 150


def test_a_filtered_search_is_not_taken_for_an_unfiltered_one():
    episodes = [item["item_id"] for item in ITEMS[::10] if item["type"] == "podcast_episode"]
    filtered = searches(30, "amber", episodes, filter="type:podcast")
    dataset = prepared([*ROWS, *filtered], ITEMS, None)
    assert "amber" not in dataset.counts("everything").prefixes
    for blocks in (dataset.splits["train"], dataset.retrieved_again):
        lists = whole(blocks)
        lists = lists.take(np.flatnonzero(lists.prefix == "amber"))
        assert set(lists.filter) == {"type:podcast"}
        assert set(lists.intent) == {UNKNOWN_INTENT}
        assert set(dataset.catalog.intent[lists.item]) == {PODCAST}
