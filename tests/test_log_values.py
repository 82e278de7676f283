"""IDs, nulls, lists and times mean the same whichever tool exported them."""

import hashlib
import json
import re
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import make_lists, write_csv

from nis_jax import NisError
from nis_jax.core.catalog import Catalog, Item
from nis_jax.io.cells import as_list
from nis_jax.io.columns import LOG
from nis_jax.io.database import open_database
from nis_jax.io.files import open_table
from nis_jax.io.finding import find_files
from nis_jax.io.items import read_catalog
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log
from nis_jax.io.scores import read_scores
from nis_jax.io.sheet import milliseconds


@pytest.fixture(scope="module")
def database():
    with open_database() as database:
        yield database


@pytest.fixture
def save(tmp_path):
    def save(name, /, **columns):
        path, rows = tmp_path / name, list(zip(*columns.values(), strict=True))
        if name.endswith(".parquet"):
            pq.write_table(pa.table(columns), path)
        elif name.endswith(".jsonl"):
            path.write_text("\n".join(json.dumps(dict(zip(columns, r, strict=True))) for r in rows))
        else:
            write_csv(path, [list(columns), *rows])
        return path

    return save


@pytest.fixture
def save_log(save):
    """One list in which every row is clicked, unless `columns` says otherwise."""

    def save_log(name="log.csv", **columns):
        rows = len(next(iter(columns.values())))
        usual = {"session_id": "s", "prefix": "a", "item_id": "i", "click": 1}
        return save(name, **{k: [v] * rows for k, v in usual.items()} | columns)

    return save_log


def values(database, path, column, options=None):
    options = options or ReadOptions()
    with open_table(database, find_files([path])[0], LOG, options) as table:
        rows, _ = table.select(LOG, options.columns)
        return database.arrow(f"SELECT {column} FROM {rows} ORDER BY __record")[0].to_pylist()


def shown(log, catalog=None):
    read = read_log([log], catalog, ReadOptions())
    return sorted(read.catalog[item][:2] for item in read.parts[0].item)


NUMBERS = [
    ("csv", [101.0, 12345678.0]),
    ("csv", ["101.000", "1.2345678E7"]),
    ("csv", ["101", "12345678.0"]),
    ("jsonl", [101.0, 12345678.0]),
    ("parquet", [101.0, 12345678.0]),
    ("parquet", [Decimal("101.000"), Decimal("12345678.000")]),
]


@pytest.mark.parametrize(("ending", "ids"), NUMBERS)
def test_ids_saved_as_floats_are_whole_numbers(ending, ids, database, save, save_log):
    items = [("101", "A"), ("12345678", "B")]
    catalog = read_catalog(save(f"catalog.{ending}", item_id=ids, title="AB"))
    assert list(zip(catalog.item_id, catalog.title, strict=True)) == items
    assert shown(save_log(f"log.{ending}", item_id=ids), catalog) == items
    assert shown(save_log(f"log.{ending}", item_id=ids, title="AB")) == items

    columns = ["session_id", "user_id", "request_id", "search_id"]
    log = save_log(f"log.{ending}", **dict.fromkeys(columns, ids))
    assert [values(database, log, name) for name in columns] == [["101", "12345678"]] * 4

    scores = save(f"scores.{ending}", prefix="aa", item_id=ids, score=[3, 4])
    assert list(read_scores(str(scores), make_lists([[1, 0]]), catalog, ReadOptions())) == [3, 4]


def test_ids_that_differ_stay_apart(database, save, save_log):
    ids = ["007", "007.0", "1", "1.0", "1.1", "1.10", "5e10", "7"]
    catalog = save("catalog.csv", item_id=ids, title="ABCDEFGH")
    assert read_catalog(catalog).item_id == ids
    assert shown(save_log(item_id=ids), catalog) == list(zip(ids, "ABCDEFGH", strict=True))
    assert shown(save_log(item_id=["1.0", "7.0"]), catalog) == [("1.0", "D"), ("7", "H")]
    assert read_catalog(save("two.csv", item_id=["1", "1.0"], title="AA")).item_id == ["1", "1.0"]
    assert shown(save_log(item_id=["1", "1.0"], title="AB")) == [("1", "A"), ("1.0", "B")]
    assert values(database, save_log(request_id=["3.0", "3.1"]), "request_id") == ["3.0", "3.1"]


@pytest.mark.parametrize("name", ["a", "s1", "é"])
def test_sessions_keep_the_hashes_that_saved_runs_hold(name, database):
    expected = int.from_bytes(hashlib.md5(name.encode()).digest()[8:], "little")
    assert database.value("SELECT md5_number_lower(?)", name) == expected


def test_a_saved_catalog_with_float_ids_still_matches(save_log):
    catalog = Catalog.of([Item("101.0", "A"), Item("102.0", "B")])
    assert shown(save_log(item_id=["101.0", "102"]), catalog) == [("101.0", "A"), ("102.0", "B")]


@pytest.mark.parametrize(
    ("name", "column", "rounded", "place"),
    [
        ("log.csv", "item_id", 1.2e17, "line 3"),
        ("log.csv", "item_id", "1.23457E+11", "line 3"),
        ("log.jsonl", "user_id", 1.2e17, "line 2"),
        ("log.parquet", "session_id", 2.0**53, "row 2"),
    ],
)
def test_a_rounded_id_is_refused(name, column, rounded, place, save_log):
    with pytest.raises(NisError, match=f"{place}: {column} is .* has rounded it"):
        shown(save_log(name, title="AB", **{column: [1.0, rounded]}))


def test_a_32_bit_float_rounds_shorter_ids(save):
    ids = pa.array([101, 16_777_217.0], pa.float32())
    with pytest.raises(NisError, match=r"row 2: item_id is .* has rounded it"):
        read_catalog(save("catalog.parquet", item_id=ids, title="AB"))


def test_scores_match_a_prefix_in_either_unicode_form_but_not_with_other_spaces(save):
    lists, catalog = make_lists([[1]], prefix=["hé"]), Catalog.of([Item("a", "A")])
    scores = save("scores.csv", prefix=["he\u0301"], item_id="a", score=[3])
    assert list(read_scores(str(scores), lists, catalog, ReadOptions({"prefix": "typed"}))) == [3]
    scores = save("scores.csv", prefix=["hé "], item_id="a", score=[3])
    with pytest.raises(NisError, match='It has "hé ", but a trailing space'):
        read_scores(str(scores), lists, catalog, ReadOptions())


def test_a_stray_nul_is_not_another_encoding(save):
    assert read_catalog(save("catalog.csv", item_id="a", title=["A\0B"])).title == ["A\0B"]


def test_a_comment_above_json_lines_is_named(tmp_path):
    (tmp_path / "catalog").write_text('// Exported today\n{"item_id": "a", "title": "A"}\n')
    with pytest.raises(NisError, match="line 1: expected a JSON object"):
        read_catalog(tmp_path / "catalog")


def test_a_long_decimal_id_keeps_its_digits(save):
    path = save("catalog.parquet", item_id=[Decimal("120000000000000001.0")], title="A")
    assert read_catalog(path).item_id == ["120000000000000001"]


@pytest.mark.parametrize("null", [r"\N", "NULL", "null", "None", "nan", "NA", "<NA>"])
def test_null_markers_are_not_names(null, database, save, save_log):
    for column in ("session_id", "user_id", "request_id", "search_id"):
        assert values(database, save_log(**{column: [null, "Nan"]}), column) == [None, "Nan"]
    nulls = dict.fromkeys(["creator", "type", "popularity", "aliases"], (null,))
    assert read_catalog(save("catalog.csv", item_id="a", title="T", **nulls))[0] == Item("a", "T")


def test_words_for_nothing_stay_titles_prefixes_and_item_ids(database, save_log):
    words = ["NA", "null", "None", r"\N"]
    log = save_log(prefix=words, item_id=words, title=words, action=words)
    for column in ("prefix", "item_id", "title", "action"):
        assert values(database, log, column) == ["NA", "null", "None", None]
    log = save_log(prefix=["NULL"] * 2, item_id=["a", "NULL"], title=["NULL"] * 2)
    assert values(database, log, "[prefix, item_id, title]") == [
        ["NULL", "a", "NULL"],
        ["NULL", None, None],
    ]


def test_the_servers_log_is_read_as_written_whatever_other_logs_call_things(database, tmp_path):
    row = {"session_id": "null", "prefix": r"\N", "item_id": "1.2e+17", "click": 0}
    (tmp_path / "events.jsonl").write_text(json.dumps({"nis_jax_log": 1} | row) + "\n")
    options = ReadOptions({"prefix": "typed"})
    found = values(database, tmp_path, "[session_id, prefix, item_id]", options)
    assert found == [["null", r"\N", "1.2e+17"]]


@pytest.mark.parametrize(
    ("cell", "elements"),
    [
        ("a b| c||", ["a b", "c"]),
        ("Crosby, Stills & Nash", ["Crosby, Stills & Nash"]),
        ('["a, b", "\\u00e9", null, 3]', ["a, b", "é", "3"]),
        ("{a,b}", ["a", "b"]),
        (r'{"a, b",NULL,"NULL","12\" Mix","AC\\DC"}', ["a, b", "NULL", '12" Mix', r"AC\DC"]),
        ("{'Til,Stayin'}", ["'Til", "Stayin'"]),
        (str(["a, b", "it's", '"it\'s"', None, "a\xa0b"]), ["a, b", "it's", '"it\'s"', "a b"]),
        ("['a' 'b c']", ["a", "b c"]),
        ("[a b, it's]", ["a b", "it's"]),
        ("[Live] at {home}", ["[Live] at {home}"]),
        ("[a]|[b]", ["[a]", "[b]"]),
        ("{}", []),
        ("[]", []),
        (None, None),
    ],
)
def test_a_list_is_read_however_it_was_printed(cell, elements, database):
    assert database.value(f"SELECT {as_list('x')} FROM (SELECT ?::TEXT AS x)", cell) == elements


def test_lists_of_aliases_and_creators(save):
    path = save(
        "catalog.csv",
        item_id="ab",
        title="AB",
        creator=["['X', 'Y']", "[dunkelbunt]"],
        aliases=['{"a b",c}', "{}"],
    )
    catalog = read_catalog(path)
    assert (catalog.creator, catalog.aliases) == (["X, Y", "[dunkelbunt]"], ["a b|c", ""])


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-02 12:00:00.123 -0800",
        "2024-03-02 12:00:00.123000 -08:00",
        "2024-03-02 20:00:00.123 Z",
        "2024-03-02 12:00:00.123 -0800 PST",
        "2024-03-02 12:00:00.123 America/Los_Angeles",
        "2024-03-02T20:00:00.123Z[UTC]",
        "2024-03-02T21:00:00.123+01:00[Europe/Paris]",
        "2024-03-02 20:00:00,123",
        "20240302T200000.123Z",
    ],
)
def test_times_from_warehouses(text, database):
    query = f"SELECT {milliseconds('x')} FROM (SELECT ? AS x)"
    assert database.value(query, text) == 1_709_409_600_123


def test_an_exportify_playlist_is_a_catalog(tmp_path):
    header = ["Track URI", "Track Name", "Artist URI(s)", "Artist Name(s)", "Popularity"]
    path = write_csv(tmp_path / "liked.csv", [header, ["spotify:track:1", "T", "u", "A", 40]])
    assert read_catalog(path)[0] == Item("spotify:track:1", "T", "A", "", 40)


def test_other_columns_are_guessed_only_where_they_fit(save):
    path = save("a.csv", name="T", artist=[17], streams=["many"], id="a")
    assert read_catalog(path)[0] == Item("a", "T")
    path = save("b.csv", title="T", artist="A", streams=[3], item_id="a")
    assert read_catalog(path)[0] == Item("a", "T")


def test_a_catalog_without_ids_gets_stable_ones(tmp_path, save_log):
    header = ["track_name", "artist(s)_name", "streams"]
    rows = [["Half Moon", "A", 900], ["Half Moon", "B", 500], ["Harvest", "A", 100]]
    path = write_csv(tmp_path / "a.csv", [header, *rows, ["Harvest", "A", 7]])
    catalog = read_catalog(path)
    items = sorted(catalog, key=lambda item: -item.popularity)
    assert [[item.title, item.creator, item.popularity] for item in items] == rows
    # printf '["Half Moon","A",""]' | md5sum
    assert items[0].item_id == "282e0e31d89482e1"
    later = read_catalog(write_csv(tmp_path / "b.csv", [header, ["Half Moon", "B", 1]]))
    assert later.item_id == [items[1].item_id]
    assert shown(save_log(item_id=later.item_id), path) == [items[1][:2]]


def test_an_id_column_that_was_not_named_is_not_replaced_in_silence(save, save_log):
    catalog = save("catalog.csv", upc="ab", title="AB")
    message = re.escape("catalog.csv has no item_id column (found: upc, title)")
    with pytest.raises(NisError, match=message):
        shown(save_log(item_id="ab", title="AB"), catalog)
    with pytest.raises(NisError, match=message):
        read_catalog(catalog, ReadOptions({"item_id": "ucp"}))


def test_items_that_only_logs_name_are_not_listed(save, save_log):
    catalog, log = save("c.csv", item_id="ac", title="AC"), save_log(item_id="ab", title="AB")
    read = read_log([log], catalog, ReadOptions())
    listed = dict(zip(read.catalog.item_id, read.listed, strict=True))
    assert listed == {"a": True, "b": False, "c": True}
