"""The user's own columns, from their files to a dataset. Nothing here trains."""

import datetime
import math
import random
import re
import unicodedata
from importlib.metadata import version

import numpy as np
import pytest
from helpers import Notices, nis, whole
from signal_world import FEATURES, items, prepared, rows, saved, table

from nis_jax import NisError
from nis_jax.core.catalog import Catalog, Item
from nis_jax.core.lists import Lists
from nis_jax.dataset.fitting import fitted
from nis_jax.dataset.leaks import check_no_leak
from nis_jax.features.compute import item_features
from nis_jax.features.schema import Feature, Kind, Level, Provider
from nis_jax.features.signals import inferred, raw_values
from nis_jax.io.config_file import ConfigFile
from nis_jax.io.items import read_catalog
from nis_jax.io.options import ReadOptions

ITEMS, ROWS = items(60), rows(60, 60)


def contents(dataset):
    """All that a model is given."""
    statistics = dataset.statistics
    arrays = whole(dataset.training(all_splits=True, again=True)).columns()
    arrays |= item_features(dataset.catalog, statistics.schema)
    return statistics.schema, statistics.scales, arrays


def of_catalog(name, values):
    feature = inferred(name, Level.ITEM, Provider.CATALOG, values)
    return feature, raw_values(feature, values)


@pytest.fixture(scope="module")
def clean():
    return prepared(ROWS, ITEMS)


def test_each_column_gets_its_kind_and_level(clean):
    own = {f.name: (f.kind, f.level, f.categories) for f in clean.statistics.schema if f.is_own}
    assert own == {
        "language": ("category", "item", 1 + 3),
        "release_date": ("date", "item", 0),
        "genres": ("category", "item", 1 + 4),
        "duration": ("number", "item", 0),
        "country": ("category", "request", 1 + 3),
        "platform": ("category", "request", 1 + 2),
        "bm25": ("number", "pair", 0),
    }


def test_each_pair_keeps_its_own_value(clean):
    lists = whole(clean.training(all_splits=True))
    logged = {(row["timestamp"] * 1000, row["item_id"]): row["bm25"] for row in ROWS}
    pairs = zip(lists.time[lists.owner], lists.item, strict=True)
    expected = [logged[time, clean.catalog.item_id[item]] for time, item in pairs]
    np.testing.assert_allclose(lists.pair_features["bm25"], expected, rtol=1e-6)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_every_format_gives_the_same_dataset(clean, tmp_path, ending):
    files = saved(tmp_path / f"log.{ending}", ROWS), saved(tmp_path / f"items.{ending}", ITEMS)
    np.testing.assert_equal(contents(prepared(*files)), contents(clean))


def test_data_frames_and_their_csv_give_the_same_dataset(clean, tmp_path):
    pandas = pytest.importorskip("pandas")
    log, catalog = pandas.DataFrame(ROWS), pandas.DataFrame(ITEMS)
    log["country"] = log["country"].astype("category")
    catalog["release_date"] = pandas.to_datetime(catalog["release_date"])
    catalog.to_csv(tmp_path / "items.csv")
    np.testing.assert_equal(contents(prepared(log, catalog)), contents(clean))
    np.testing.assert_equal(contents(prepared(log, str(tmp_path / "items.csv"))), contents(clean))


def test_a_log_has_lists_and_dates_on_the_request_and_the_pair():
    def with_more(row):
        number, day = int(row["session_id"][1:]), datetime.date(2025, 1, 1)
        return row | {
            "tests": ["a", "b", "c"][: 1 + number % 3],
            "signed_up": day + datetime.timedelta(number),
            "age": 20 + number,
            "sources": ["text", "vector"][: 1 + row["rank"] % 2],
            "last_played": day + datetime.timedelta(row["rank"]) if row["rank"] % 3 else None,
        }

    names = ["tests", "signed_up", "age", "sources", "last_played", "rank"]
    dataset = prepared(list(map(with_more, ROWS)), ITEMS, {"log": {"features": names}})
    assert [(f.kind, f.level, f.slots) for f in dataset.statistics.schema if f.is_own] == [
        ("category", "request", 3),
        ("date", "request", 1),
        ("number", "request", 1),
        ("category", "pair", 2),
        ("date", "pair", 1),
        ("number", "pair", 1),
    ]
    first = dataset.splits["train"].block(0).pair_features["last_played"][:3]
    np.testing.assert_equal(first, [20090, 20091, np.nan])


def test_every_spelling_of_a_list_gives_the_same_categories(tmp_path):
    spellings = [
        "hip hop|música",
        "Música | Hip Hop",
        "hip hop,música",
        "hip hop; música",
        '["hip hop", "m\\u00fasica"]',
        "['hip hop', 'música']",
        "[hip hop, música]",
        '{"hip hop",música}',
        unicodedata.normalize("NFD", "hip hop|música"),
    ]
    records = [{"title": f"t{n}", "Genres": cell} for n, cell in enumerate(spellings)]
    options = ReadOptions(catalog_features=["genres"])
    catalog = read_catalog(saved(tmp_path / "items.csv", records), options)
    feature, raw = of_catalog("genres", catalog.fields["genres"])
    assert feature.slots == 2
    assert (raw == raw_values(feature, [["hip hop", "música"]])).all()


@pytest.mark.parametrize(
    "value",
    [
        *("2024-05-01", "2024-05", "2024/5/1", "2024.05.01", "20240501", "20240501.0"),
        *("1 May 2024", "May 1, 2024", "01-MAY-2024", "May 2024", "1714521600", "1714521600000"),
        *("2024-05-01T00:00:00Z", "2024-05-01 00:00:00 UTC", "2024-04-30 16:00:00.000 -0800"),
        *(20240501, 1714521600, 1714521600.0, datetime.date(2024, 5, 1)),
        *(datetime.datetime(2024, 5, 1), np.datetime64("2024-05-01", "ns")),
    ],
)
def test_every_spelling_of_a_date_gives_the_same_day(value):
    feature, raw = of_catalog("release_date", [value, None, "", "N/A", "0000-00-00"])
    assert feature.kind == Kind.DATE
    np.testing.assert_equal(raw, [19844, *[np.nan] * 4])


@pytest.mark.parametrize("year", ["1971", "1971.0", 1971, 1971.0, np.int64(1971)])
def test_a_year_stands_for_its_first_day(year):
    assert of_catalog("release_date", [year])[1].tolist() == [365]


@pytest.mark.parametrize(
    ("name", "value"), [("year", "1999"), ("upc", "602445790000"), ("candidate_count", "20000")]
)
def test_a_number_is_not_taken_for_a_date(name, value):
    assert of_catalog(name, [value])[0].kind == Kind.NUMBER


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("release_date", "01/02/2024", "dates as in 2024-05-31"),
        ("release_date", "1.2.2024 10:00", "dates as in 2024-05-31"),
        ("release_date", "01-Feb-24", "dates as in 2024-05-31"),
        ("release_date", "45413", "day numbers"),
        ("bm25", "1,250", "numbers as in 1250.5"),
        ("bm25", "1 250", "numbers as in 1250.5"),
        ("skip_rate", "12%", "numbers as in 1250.5"),
        ("duration", "3:45", "in seconds"),
    ],
)
def test_an_ambiguous_column_gets_a_message_and_can_be_given_a_kind(name, value, advice):
    with pytest.raises(NisError, match=f'"{name}" has values such as "?{value}.*{advice}'):
        of_catalog(name, [value])
    assert of_catalog(f"{name}:category", [value])[0].kind == Kind.CATEGORY


@pytest.mark.parametrize("value", ["high", 10**400, 1e39, math.inf, [1, 2]], ids=type)
def test_what_is_no_number_is_refused(value):
    with pytest.raises(NisError, match=r"bm25 is .* expected a number"):
        raw_values(Feature("bm25", Level.PAIR, Kind.NUMBER), [value])


def test_a_stray_value_is_named_with_its_file(tmp_path):
    log = saved(tmp_path / "log.csv", [*ROWS[:-1], ROWS[-1] | {"bm25": "high"}])
    with pytest.raises(NisError, match="In the log, bm25 is 'high'; expected a number"):
        prepared(log, ITEMS)


@pytest.mark.parametrize("kind", ["log", "catalog"])
def test_a_misspelled_column_is_named(kind):
    with pytest.raises(NisError, match=f'{kind}.* no column "contry"'):
        prepared(ROWS, ITEMS, {kind: {"features": ["contry"]}})


def test_unused_columns_are_listed_once(tmp_path):
    saved(tmp_path / "a.csv", ROWS[:180])
    saved(tmp_path / "b.csv", ROWS[180:])
    config = {"catalog": {"features": ["genres"]}, "log": {"features": ["Country"]}}
    prepared(str(tmp_path), table(ITEMS), config, notices := Notices())
    assert re.findall(r"Unused columns of the (.*?)\.", notices.text) == [
        "catalog: language, release_date, duration",
        "log: platform, bm25",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[log]\nfeature = ["a"]', r'\[log\] has no setting "feature"'),
        ('[logs]\nfeatures = ["a"]', '"logs" is outside the tables'),
        ('[log]\nfeatures = "a"', r"features in \[log\] is 'a'"),
        ('[log]\nfeatures = ["a", "A"]', "twice"),
        ('[catalog]\nfeatures = ["popularity"]', "built-in feature already"),
        ('[log]\nfeatures = ["zip:categorical"]', "category, number or date"),
        ("[log]\nfeatures = [a]", "line 2"),
    ],
)
def test_a_bad_config_names_its_file_and_fault(tmp_path, text, message):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(NisError, match=rf"config\.toml: .*{message}"):
        ConfigFile.read(tmp_path / "config.toml")


def test_no_scale_holds_what_is_one_persons_own():
    people = np.array([1] * 50 + list(range(2, 21)), np.uint64)
    age = Feature("age", Level.REQUEST, Kind.NUMBER, Provider.LOG)
    town = Feature("town", Level.REQUEST, Kind.CATEGORY, Provider.LOG)
    values = {
        "age": people.astype(np.float32) ** 2,
        "town": raw_values(town, ["Hell"] * 50 + ["Oslo"] * 19),
    }
    lists = Lists.of(values, user=people, length=[0] * len(people))
    assert fitted((age, town), lists, Catalog.of([])).scales == {
        "age": [11, 66, 171, 326],
        "town": raw_values(town, ["Oslo"])[0].tolist(),
    }


def check_column(value_of, level=Level.PAIR, clicked_share=1.0):
    """`value_of` is given a row's click, its rank, and the clicked item's type."""
    rng = random.Random(0)
    catalog = Catalog.of(Item(str(n), "t", type=["song", "show"][n % 2]) for n in range(6))
    clicked, values = [], []
    for _ in range(1000):
        chosen = 0 if rng.random() < 0.85 else rng.randrange(6)
        order = rng.sample(range(6), 6)
        has_click = rng.random() < clicked_share
        kind = catalog.type[order[chosen]] if has_click else None
        clicked += [(item, has_click and rank == chosen) for rank, item in enumerate(order)]
        values += [value_of(click, rank, kind, rng) for rank, (_, click) in enumerate(clicked[-6:])]
    feature = inferred("suspect", level, Provider.LOG, set(values))
    raw, (item, click) = raw_values(feature, values), zip(*clicked, strict=True)
    columns = {"length": [6] * 1000, "item": item, "clicked": click, "label": click}
    lists = Lists.of({"suspect": raw[::6]}, {"suspect": raw}, **columns)
    check_no_leak((feature,), lists, catalog)


PAIR_LEAKS = {
    "dwell time": lambda click, rank, kind, rng: click * rng.uniform(1, 300),
    "hover time": lambda click, rank, kind, rng: rng.uniform(0, 2) + click * rng.uniform(2, 300),
    "an ID on clicks": lambda click, rank, kind, rng: f"c{rng.random()}" if click else None,
    "a rare like": lambda click, rank, kind, rng: click and rng.random() < 0.05,
}
REQUEST_LEAKS = {
    "clicked type": lambda click, rank, kind, rng: kind,
    "its usual name": lambda click, rank, kind, rng: kind.replace("song", "track"),
    "its intent": lambda click, rank, kind, rng: "music" if kind == "song" else "podcast",
}
HONEST = {
    "the logged rank": lambda click, rank, kind, rng: rank,
    "a strong score": lambda click, rank, kind, rng: rng.gauss(3 * click, 1),
    "a rare hint": lambda click, rank, kind, rng: rng.random() < (0.2 if click else 0.004),
}


@pytest.mark.parametrize("name", PAIR_LEAKS)
def test_a_column_written_after_the_click_is_caught(name):
    with pytest.raises(NisError, match='"suspect" gives the click away'):
        check_column(PAIR_LEAKS[name])


@pytest.mark.parametrize("name", REQUEST_LEAKS)
def test_a_column_that_describes_the_clicked_item_is_caught(name):
    with pytest.raises(NisError, match="holds the clicked item's type"):
        check_column(REQUEST_LEAKS[name], Level.REQUEST)


def test_a_column_on_clicked_lists_alone_is_caught():
    with pytest.raises(NisError, match="only where a list was clicked"):
        check_column(lambda click, rank, kind, rng: kind and 7, Level.REQUEST, clicked_share=0.3)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_column_is_no_leak(name):
    check_column(HONEST[name])


def test_preparing_stops_at_a_leak():
    leaky = [row | {"dwell": row["click"] * (5 + row["timestamp"] % 97)} for row in ROWS]
    with pytest.raises(NisError, match=r'"dwell" gives the click away.*\[log\] features'):
        prepared(leaky, ITEMS, FEATURES | {"log": {"features": ["bm25", "dwell"]}})


def test_the_version_is_printed():
    assert nis("--version").stdout == f"nis-jax {version('nis-jax')}\n"
