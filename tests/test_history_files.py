"""A history file, from reading it to the saved model."""

import collections
import datetime
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers import built_once, count, nis, optimized, small_catalog, whole, write_catalog

import nis_jax
from nis_jax import Engine, History, NisError
from nis_jax.core.catalog import Catalog, Item
from nis_jax.core.history import NO_TIME
from nis_jax.dataset.prepare import prepare
from nis_jax.io.histories import read_plays
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log
from nis_jax.io.tally import Tally
from nis_jax.model.head_inputs import affinity
from nis_jax.simulation.people import population

ARTISTS = Catalog.of([Item(f"a{n}", f"Band {n:03}", "", "artist") for n in range(120)])
START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)


def read(given, catalog=ARTISTS):
    return read_plays(given, catalog, ReadOptions(), Tally())


def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path):
    clean, saved = tmp_path / "clean.csv", tmp_path / "saved.csv"
    clean.write_text("user_id,item_id,timestamp,count\nann,a1,2026-01-02T03:04:05Z,2\nbo,a2,,1\n")
    saved.write_text(
        "Plays\n\nUser ID;Item ID;Timestamp;Count\nann;a1;2026-01-02 03:04:05;2\n;;;\nbo;a2;;\n"
        "bo;gone;;4\n",
        encoding="utf-8-sig",
    )
    for plays in (read(str(clean)), read(str(saved))):
        rows = sorted(zip(plays.item, plays.time, plays.count, strict=True))
        assert rows == [(1, 1767323045000, 2), (2, NO_TIME, 1)]
        assert plays.length.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item_id\na1\n", "user_id"),
        ("user_id,item_id,count\nann,a1,often\n", "often"),
        ("user_id,item_id,timestamp\nann,a1,soon\n", "soon"),
        ("user_id,item_id,count\nann,a1,1.200\n", "between thousands"),
        ("user_id,item_id,timestamp\nann,a1,46044.127\n", "day numbers"),
        ("user_id,item_id\nann,spotify:a1\n", "use the same IDs"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "plays.csv").write_text(text)
    with pytest.raises(NisError, match=message):
        read(str(tmp_path / "plays.csv"))


def random_choices(dating):
    """People choose at random among eight, whatever they play, and then play what they chose."""
    rng, log, plays = np.random.default_rng(0), [], []
    for search in range(900):
        user, time = f"u{search % 60}", START + datetime.timedelta(hours=search, seconds=7.25)
        shown = rng.choice(len(ARTISTS), 8, replace=False)
        chosen = rng.choice(shown)
        row = {"session_id": search, "user_id": user, "timestamp": time, "prefix": "band"}
        log += [row | {"item_id": f"a{item}", "click": int(item == chosen)} for item in shown]
        for item, seconds in ((chosen, 0.5), (chosen, 200), (rng.integers(len(ARTISTS)), -900)):
            when = dating(time + datetime.timedelta(seconds=seconds))
            plays.append({"user_id": user, "item_id": f"a{item}", "timestamp": when})
    log = read_log([pa.Table.from_pylist(log)], ARTISTS, ReadOptions())
    return prepare(log, history=read(pa.Table.from_pylist(plays)))


DATINGS = {
    "exact": lambda time: time,
    "whole seconds": lambda time: time.replace(microsecond=0),
    "days": lambda time: time.date().isoformat(),
    "no times": lambda time: "",
}


@pytest.mark.parametrize("dating", DATINGS)
def test_what_is_played_after_a_choice_does_not_give_it_away(dating):
    dataset = random_choices(DATINGS[dating])
    for split in ("train", "test"):
        lists = whole(dataset.splits[split])
        signals = {name: each for name, each in lists.pair_features.items() if "plays" in name}
        assert signals["item_plays"].any()
        rows = lists.pair_features["taste"].reshape(-1, 8)
        taste = affinity(dataset.embeddings.vectors, lists.request_features["taste_pool"], rows)
        assert taste[..., 0].mean() > 0.8
        signals |= {f"taste {n}": np.asarray(taste[..., n]) for n in range(1, 4)}
        for name, values in signals.items():
            values = values.reshape(-1, 8).astype(float)
            chosen = values[lists.clicked.reshape(-1, 8)][:, None]
            beaten = np.sign(chosen - values).sum(axis=1) / 7
            assert abs(beaten.mean()) <= 3.5 * beaten.std() / len(lists) ** 0.5 + 0.01, name


def test_earlier_clicks_count_without_a_history_file():
    rows = [
        {"session_id": n, "user_id": f"u{n % 2}", "prefix": "band", "item_id": item}
        | {"timestamp": START + datetime.timedelta(days=n), "click": int(item == f"a{n % 2}")}
        for n in range(20)
        for item in ("a0", "a1")
    ]
    dataset = prepare(read_log([pa.Table.from_pylist(rows)], ARTISTS, ReadOptions()))
    lists = whole(dataset.splits["train"])
    plays = count(lists, "item_plays").round()
    assert sorted(plays[lists.clicked]) == sorted([*range(8)] * 2)
    assert not plays[~lists.clicked].any()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    @optimized()
    def build(folder):
        people = population(small_catalog(), 40, 400, plays=150)
        write_catalog(folder / "catalog.csv", small_catalog())
        pq.write_table(people.plays, folder / "plays.parquet")
        pq.write_table(people.searches, folder / "clicks.parquet")
        files = "--catalog", folder / "catalog.csv", "--history", folder / "plays.parquet"
        nis("train", folder / "clicks.parquet", *files, "--out", folder / "run", "--steps", 30)

    return built_once(tmp_path_factory, "people", build)


def test_the_saved_model_holds_no_person_and_no_creator_of_fewer_than_five(folder):
    plays, model = pq.read_table(folder / "plays.parquet"), nis_jax.load(folder / "run")
    stored = b"".join(file.read_bytes() for file in (folder / "run/model").iterdir())
    assert not any(user.encode() in stored for user in plays["user_id"].unique().to_pylist())

    creators, listeners = model.audience.creators, collections.defaultdict(set)
    for row in plays.to_pylist():
        listeners[creators.of_item[model.catalog.index[row["item_id"]]]].add(row["user_id"])
    enough = {key for key, number in creators.number_of.items() if len(listeners[number]) >= 5}
    assert set(model.taste.keys) == enough
    assert 0 < len(enough) < len(listeners)
    assert len(model.taste.vectors) == 1 + len(enough)


@pytest.fixture(scope="module")
def strangers():
    """They search a year after the people in training, once each."""
    people = population(small_catalog(), 50, 120, seed=1, plays=150)
    a_year = pa.scalar(datetime.timedelta(days=365), pa.duration("ms"))

    def later(table):
        moved = pc.add(table["timestamp"], a_year)
        return table.drop_columns("timestamp").append_column("timestamp", moved)

    once = {row["user_id"]: row for row in later(people.searches).to_pylist()}
    return later(people.plays), [row | {"prefix": row["prefix"][:2]} for row in once.values()]


def test_evaluation_and_serving_give_the_same_scores(folder, strangers, tmp_path):
    plays, searches = strangers
    given = {"data": pa.Table.from_pylist(searches), "engine": True, "baselines": "none"}
    known = nis_jax.evaluate(folder / "run", history=plays, trec=tmp_path, quiet=True, **given)
    evaluated = collections.defaultdict(list)
    for query, _, item_id, *_ in map(str.split, (tmp_path / "run.run").read_text().splitlines()):
        evaluated[query] += [item_id] * (item_id != "!nothing")

    engine, served = Engine.open(folder / "run"), []
    for search in searches:
        history = History(plays.filter(pc.equal(plays["user_id"], search["user_id"])))
        for typed in {search["prefix"][:1], search["prefix"]}:
            found = engine.search(typed, 20, history=history, time=search["timestamp"])
            served.append([hit.item_id for hit in found.hits])
    # Far down a list, scores tie to within rounding.
    assert sorted(ids[:20] for ids in evaluated.values()) == sorted(served)

    unknown = nis_jax.evaluate(folder / "run", quiet=True, **given)
    assert known["rankers"]["run"]["mrr@10"] > 1.2 * unknown["rankers"]["run"]["mrr@10"]


def test_a_run_with_a_history_is_evaluated_on_its_own_test_split(folder):
    printed = nis("evaluate", folder / "run", "--baselines", "pmip", "--json").stdout
    rankers = json.loads(printed)["rankers"]
    assert rankers["run"]["ndcg@10"] > rankers["pmip"]["ndcg@10"]
