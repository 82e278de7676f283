"""Files as people really save them give the same dataset as a clean one, or a clear message."""

import bz2
import datetime
import gzip
import json
import lzma
import pwd
import random
import re
import sqlite3
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, write_csv

from nis_jax import NisError
from nis_jax.cli.options import pairs, read_options
from nis_jax.dataset.prepare import prepare
from nis_jax.io.items import read_catalog
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log

HEADER = ["session_id", "timestamp", "prefix", "rank", "item_id", "title", "click"]
TITLES = {
    "007": "'Til Dawn",
    "NA": "Stayin'",
    "null": "Hello, World; Hi",
    "7": '"Heroes" (Live)',
    "é": "Café #1",
}
ROWS = [
    [
        f"s{session}",
        1_700_000_000_000 + 60_000 * session + 1000 * key,
        prefix,
        rank,
        item,
        TITLES[item],
        int(key == 3 and rank == 1 + session % 3),
    ]
    for session in range(20)
    for key, prefix in enumerate(["h", "h ", "h", "hé"])
    for rank, item in enumerate(random.Random(session).sample(list(TITLES), 4), start=1)
]


def fingerprint(*paths, **options):
    return prepare(read_log(paths, None, ReadOptions(**options))).summary.fingerprint


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return fingerprint(write_csv(tmp_path_factory.mktemp("clean") / "logs.csv", [HEADER, *ROWS]))


def changed(column, change):
    index = HEADER.index(column)
    return [HEADER, *([*row[:index], change(row[index]), *row[index + 1 :]] for row in ROWS)]


def iso(milliseconds, hours=0):
    return datetime.datetime.fromtimestamp(
        milliseconds / 1000, datetime.timezone(datetime.timedelta(hours=hours))
    )


TABLES = {
    "title above the header": [["Search log, week 12"], [], ["query", "all"], HEADER, *ROWS],
    "blank rows": [[], HEADER, [], *ROWS[:9], [], [""] * 7, *ROWS[9:], ["  "], []],
    "other spellings": [
        ["Session ID", " TIMESTAMP", "Query Prefix", "Position", "itemId", "candidate", "Clicked"],
        *ROWS,
    ],
    "other columns": [["", *HEADER, "x"], *([n, *row, "y"] for n, row in enumerate(ROWS))],
    "a space after the comma": changed("prefix", lambda prefix: " " + prefix),
    "spaces around IDs": changed(
        "item_id", lambda item: random.Random(item).choice([" {}", "{} "]).format(item)
    ),
    "no-break spaces around titles": changed("title", lambda title: f"\xa0{title}\xa0"),
    "TRUE": changed("click", lambda click: str(bool(click)).upper()),
    "yes": changed("click", lambda click: ["no", "Yes"][click]),
    "1.0": changed("click", float),
    "ranks from 0": changed("rank", lambda rank: rank - 1),
    "epoch seconds": changed("timestamp", lambda ms: ms // 1000),
    "epoch microseconds": changed("timestamp", lambda ms: ms * 1000),
    "ISO": changed("timestamp", lambda ms: iso(ms).strftime("%Y-%m-%dT%H:%M:%SZ")),
    "ISO with offsets": changed("timestamp", lambda ms: iso(ms, hours=ms // 1000 % 5).isoformat()),
    "BigQuery times": changed("timestamp", lambda ms: iso(ms).strftime("%Y-%m-%d %H:%M:%S.%f UTC")),
    "Snowflake times": changed(
        "timestamp", lambda ms: iso(ms, hours=-(ms // 1000 % 9)).strftime("%F %T.000 %z")
    ),
    "Java times": changed("timestamp", lambda ms: iso(ms, 1).isoformat() + "[Europe/Paris]"),
    **{
        f"newest first by {name}": [[HEADER[0], name, *HEADER[2:]], *ROWS[::-1]]
        for name in ("event_time", "EVENT_TIMESTAMP", "ts", "time", "createdAt", "@timestamp")
    },
    "timestamp beside event_time": [
        ["event_time", *HEADER],
        *([2e9 - r[1] / 1e4, *r] for r in ROWS),
    ],
    "shuffled": [HEADER, *random.Random(0).sample(ROWS, len(ROWS))],
    "duplicate rows": [HEADER, *ROWS, *ROWS[:50]],
}


@pytest.mark.parametrize("name", TABLES)
def test_tables(name, clean, tmp_path):
    assert fingerprint(write_csv(tmp_path / "logs.csv", TABLES[name])) == clean


@pytest.mark.parametrize(
    "dialect",
    [
        {"delimiter": ";"},
        {"delimiter": "\t"},
        {"delimiter": "|"},
        {"lineterminator": "\r\n"},
        {"quoting": 1},
        {"delimiter": "\t", "quoting": 3, "quotechar": None},
        {"quoting": 1, "doublequote": False, "escapechar": "\\"},
        {"quoting": 1, "doublequote": False, "escapechar": "\\", "delimiter": "\t"},
    ],
    ids=str,
)
def test_dialects(dialect, clean, tmp_path):
    assert fingerprint(write_csv(tmp_path / "x[1]'s.txt", [HEADER, *ROWS], **dialect)) == clean


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_with_a_bom(ending, module, clean, tmp_path):
    data = write_csv(tmp_path / "logs.csv", [HEADER, *ROWS]).read_text().encode("utf-8-sig")
    (path := tmp_path / f"logs.csv.{ending}").write_bytes(module.compress(data))
    assert fingerprint(path) == clean
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(NisError, match="cannot be decompressed"):
        fingerprint(path)


def test_zstd_and_zip(clean, tmp_path):
    plain = write_csv(tmp_path / "logs.csv", [HEADER, *ROWS])
    (tmp_path / "logs.csv.zst").write_bytes(pa.compress(plain.read_bytes(), "zstd", asbytes=True))
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.write(plain, "logs.csv")
    assert fingerprint(tmp_path / "logs.csv.zst") == fingerprint(tmp_path / "logs.zip") == clean


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_another_encoding_must_be_named(encoding, clean, tmp_path):
    path = write_csv(tmp_path / "logs.csv", [HEADER, *ROWS])
    path.write_bytes(path.read_text().encode(encoding))
    assert fingerprint(path, encoding=encoding) == clean
    with pytest.raises(NisError, match=r"is not utf-8 text.*--encoding"):
        fingerprint(path)


def test_json_lines_and_parquet(clean, tmp_path):
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    (tmp_path / "logs.jsonl").write_text("\n".join(map(json.dumps, records)) + "\n\n")
    typed = [
        r | {"timestamp": iso(r["timestamp"]), "click": bool(r["click"]), "rank": float(r["rank"])}
        for r in records
    ]
    pq.write_table(pa.Table.from_pylist(typed), tmp_path / "logs.parquet")
    assert fingerprint(tmp_path / "logs.jsonl") == fingerprint(tmp_path / "logs.parquet") == clean


def test_tables_in_memory(clean):
    table = pa.Table.from_pylist([dict(zip(HEADER, row, strict=True)) for row in ROWS])
    assert fingerprint(table) == fingerprint(table[:101], table[:0], table[101:]) == clean
    bad = table.drop_columns("click").append_column("click", [[0] * 11 + [2] * (len(ROWS) - 11)])
    with pytest.raises(NisError, match='The log table 2, row 12: click is "2"'):
        fingerprint(table, bad)
    with pytest.raises(NisError, match="The catalog table has no items"):
        read_catalog(table[:0])


def test_a_data_frame_as_a_catalog():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(
        {"item_id": [1.0, 2.0], "title": ["A", "B"], "aliases": [["x", "y"], None]}
        | {"type": pandas.Categorical(["track", None]), "popularity": [3, None]}
    )
    expected = [("1", "A", "", "track", 3, "x|y"), ("2", "B", "", "", None, "")]
    assert list(read_catalog(frame)) == list(read_catalog(frame.set_index("item_id"))) == expected
    with pytest.raises(NisError, match=r"The catalog table cannot be read: .*column title"):
        read_catalog(frame.assign(title=["A", 1989]))


def test_a_spark_folder_and_a_glob_of_shards_with_other_column_orders(clean, tmp_path):
    (tmp_path / "day=1").mkdir()
    write_csv(tmp_path / "day=1" / "part-00000.csv", [HEADER, *ROWS[:101]])
    write_csv(tmp_path / "day=1" / "part-00001.csv", [row[::-1] for row in [HEADER, *ROWS[101:]]])
    (tmp_path / "day=1" / "part-00002.csv").touch()
    (tmp_path / "day=1" / ".part-00000.csv.crc").write_bytes(b"crc\0\xff")
    (tmp_path / "_SUCCESS").touch()
    assert fingerprint(tmp_path) == fingerprint(tmp_path / "*" / "part-*.csv") == clean


def test_empty_shards_and_sidecars_are_passed_over(clean, tmp_path):
    write_csv(tmp_path / "0.csv", [HEADER])
    write_csv(tmp_path / "1.csv", [HEADER, *ROWS])
    (tmp_path / "1.csv.metadata").write_bytes(b"\n\x1b2024\x00\xff")
    (tmp_path / "2.csv.gz").write_bytes(gzip.compress(b""))
    (tmp_path / "3.json").write_text("[ ]\n")
    (tmp_path / "4.jsonl").write_text("\n")
    (tmp_path / "5.csv").touch()
    pq.write_table(pa.table({}), tmp_path / "6.parquet")
    pq.write_table(pa.table({"x": []}), tmp_path / "7.parquet")
    assert fingerprint(tmp_path) == fingerprint(*sorted(tmp_path.iterdir())) == clean
    assert len(read_log([tmp_path], None, ReadOptions(), tag="rank").tags.value)


def test_files_of_an_owner_without_a_name_are_read(clean, tmp_path, monkeypatch):
    write_csv(tmp_path / "logs.csv", [HEADER, *ROWS])
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert fingerprint(tmp_path) == clean


@pytest.mark.parametrize(
    ("rows", "titles"),
    [
        (
            [r'a,"Mix (12\")"', r'b,"AC\\DC, \"Live\""', r"c,A\B"],
            ['Mix (12")', r'AC\DC, "Live"', r"A\B"],
        ),
        ([r'a,"Back, slash\"', r'b,"12\"" Mix"'], ["Back, slash\\", r"12\" Mix"]),
    ],
)
def test_a_backslash_escapes_a_quote_only_where_the_file_needs_it(rows, titles, tmp_path):
    (tmp_path / "catalog.csv").write_text("\n".join(["item_id,title", *rows]))
    assert read_catalog(tmp_path / "catalog.csv").title == titles


@pytest.mark.parametrize(
    "value",
    [
        lambda row: 35 + len(row[2]),
        lambda row: "12:00",
        lambda row: iso(row[1]).date(),
        lambda row: 1_700_000_000 - int(row[0][1:]),
        lambda row: 1_700_000_000 + len(row[5]),
        lambda row: row[1] if row[6] else "",
    ],
    ids=["duration", "hour", "day", "of the session", "of the item", "of the click"],
)
def test_a_time_column_that_is_not_the_keystrokes_is_left_alone(value, tmp_path):
    rows = [[row[0], *row[2:]] for row in [HEADER, *ROWS]]
    extra = ["time", *map(value, ROWS)]
    path = write_csv(tmp_path / "time.csv", [[*r, e] for r, e in zip(rows, extra, strict=True)])
    assert not read_log([path], None, ReadOptions()).has_time
    assert fingerprint(path) == fingerprint(write_csv(tmp_path / "logs.csv", rows))


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_quoted_line_breaks_and_names_that_look_like_nothing(delimiter, tmp_path):
    rows = changed("title", lambda title: title.replace(" ", "\n"))
    log = read_log([write_csv(tmp_path / "logs", rows, delimiter=delimiter)], None, ReadOptions())
    assert dict(zip(log.catalog.item_id, log.catalog.title, strict=True)) == {
        k: v.replace(" ", "\n") for k, v in TITLES.items()
    }
    assert list(log.parts[0].prefix[:4]) == ["h", "h ", "h", "hé"]


def test_shuffled_rows_with_nothing_to_order_them_are_refused(tmp_path):
    rows = [[row[0], *row[2:]] for row in TABLES["shuffled"]]
    with pytest.raises(NisError, match="no timestamp or request_id"):
        fingerprint(write_csv(tmp_path / "logs.csv", rows))


def test_an_option_maps_any_name(clean, tmp_path):
    path = write_csv(tmp_path / "logs.csv", [["sid", "ts", "typed", *HEADER[3:]], *ROWS])
    assert (
        fingerprint(path, columns={"session_id": "SID", "timestamp": "ts", "prefix": "typed"})
        == clean
    )
    with pytest.raises(
        NisError, match=r"no prefix column \(found: sid, ts, typed.*--column prefix=NAME"
    ):
        fingerprint(path, columns={"session_id": "sid"})
    with pytest.raises(NisError, match='no column "tz"'):
        fingerprint(path, columns={"session_id": "sid", "prefix": "typed", "timestamp": "tz"})


@pytest.mark.parametrize(
    "options",
    [
        read_options(["item_id=doc", "item_id=upc", "title=heading"], "utf-8"),
        read_options(["log.item_id=doc", "catalog.item_id=upc", "title=heading"], "utf-8"),
        ReadOptions({"item_id": "doc"}).with_columns(
            "catalog", {"item_id": "upc", "title": "heading"}
        ),
    ],
)
def test_a_log_and_a_catalog_name_their_ids_differently(options, clean, tmp_path):
    header = [*HEADER[:4], "doc", "unused", "click"]
    log = write_csv(tmp_path / "logs.csv", [header, *ROWS])
    catalog = write_csv(tmp_path / "catalog.csv", [["upc", "heading"], *TITLES.items()])
    stored = ReadOptions(**json.loads(json.dumps(options.settings())))
    assert stored == options
    assert prepare(read_log([log], catalog, stored)).summary.fingerprint == clean


def test_a_name_for_one_kind_of_file_must_be_there_and_binds_no_other(tmp_path):
    path = write_csv(tmp_path / "catalog.csv", [["item_id", "doc", "title"], ["a", "b", "T"]])
    assert read_catalog(path, ReadOptions().with_columns("log", {"item_id": "doc"})).item_id == [
        "a"
    ]
    with pytest.raises(NisError, match='no column "upc"'):
        read_catalog(path, ReadOptions().with_columns("catalog", {"item_id": "upc"}))
    with pytest.raises(NisError, match="expected one of item_id, title"):
        ReadOptions().with_columns("catalog", {"prefix": "typed"})
    with pytest.raises(NisError, match="is 3; expected a name"):
        ReadOptions().with_columns("catalog", {"title": 3})


def test_plain_options_are_stored_as_in_version_1():
    stored = {"columns": {"prefix": "typed"}, "encoding": "utf-8", "carry_clicks": True}
    assert read_options(["prefix=typed"], "utf-8").settings() == stored


def test_two_files_under_one_name_are_refused():
    assert pairs("--scores", "NAME=FILE", ["a=day=1", "b=y"]) == {"a": "day=1", "b": "y"}
    with pytest.raises(NisError, match='"ours" to both a and b'):
        pairs("--scores", "NAME=FILE", ["ours=a", "ours=b"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("s,1,a,1,i,T,maybe", 'click is "maybe"; expected 0 or 1'),
        ("s,1,a,1.5,i,T,0", 'rank is "1.5"'),
        ("s,1,a,,i,T,0", "rank is missing"),
        ("s,01/02/24,a,1,i,T,0", 'timestamp is "01/02/24"; expected ISO'),
        (",1,a,1,i,T,0", "session_id is empty"),
        ("s,1,a,1,i,Hello, World,0", "8 fields; expected 7"),
        ("s,1,a", "3 fields; expected 7"),
        ('s,1,a,1,i,"T,0', "a quote is not closed"),
        (f"s,1,{'a' * 5000},1,i,T,0", "prefix is 5,000 characters long; expected at most 4,096"),
        (f"s,1,{'a' * 3_000_000},1,i,T,0", "a value is longer than 4,096"),
    ],
    ids=range(10),
)
def test_a_bad_row_is_named_by_its_line(line, message, tmp_path):
    path = tmp_path / "logs.csv"
    path.write_text(
        f'Title\n{",".join(HEADER)}\n\ns,1,a,1,i,"Two\nlines",0\n{line}\ns,1,a,2,j,T,1\n'
    )
    with pytest.raises(NisError, match=re.escape(f"logs.csv, line 6: {message}")):
        fingerprint(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        (",".join(HEADER), "has no rows"),
        ("session_id,prefix,item_id,click\ns,a,i,1", "Pass --catalog FILE"),
        ("session_id,prefix,title,click\ns,a,T,1\ns,a,U,0", "Too little data: 1 sessions"),
        ("session_id,prefix,title,click\ns,a,T,0", "Too little data: 0 sessions"),
        (
            "session_id,prefix,title,click\n" + "".join(f"s,a,{n},0\n" for n in range(1100)),
            "the limit is 1,024",
        ),
        (
            '{"session_id": "s", "prefix": "a", "title": "T", "click": 1}\n{"session_id',
            "cannot be read.*line",
        ),
        (
            '{"session_id": "s", "prefix": "a", "title": "T", "click": 1}\n\n'
            '{"session_id": "s", "title": "T", "click": 2}',
            'line 3: click is "2"',
        ),
        ("session_id,prefix,title,click,timestamp\ns,a,T,1,45365.38", "day numbers"),
        ("PAR1 and then nothing", "cannot be read"),
    ],
    ids=range(10),
)
def test_unusable_files_say_why(content, message, tmp_path):
    (tmp_path / "logs").write_text(content)
    with pytest.raises(NisError, match=message):
        fingerprint(tmp_path / "logs")


def test_catalog_values(tmp_path):
    rows = [
        ["Item ID", "Title", "Type", "Popularity", "aliases"],
        ["007", "NA", " Show", "", '["a", "b"]'],
        ["7", "null", "", "1e3", "c|d"],
    ]
    catalog = read_catalog(write_csv(tmp_path / "catalog.csv", [*rows, rows[1]]))
    assert [tuple(catalog[i]) for i in range(len(catalog))] == [
        ("007", "NA", "", "show", None, "a|b"),
        ("7", "null", "", "", 1000, "c|d"),
    ]
    for row, message in (
        (["8", "T", "", "-1", ""], 'line 4: popularity is "-1"'),
        (["7", "T", "", "", ""], '"7" is on rows that differ'),
    ):
        with pytest.raises(NisError, match=message):
            read_catalog(write_csv(tmp_path / "catalog.csv", [*rows, row]))


def test_the_documented_sql_export_gives_the_clean_dataset(clean, tmp_path):
    [recipe] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "logs.md").read_text(), re.DOTALL)
    warehouse = sqlite3.connect(":memory:")
    warehouse.executescript("""
        CREATE TABLE requests (request_id PRIMARY KEY, session_id, sent_at, query);
        CREATE TABLE impressions (request_id, position, item_id, title);
        CREATE TABLE clicks (request_id, item_id);
    """)
    for session, time, prefix, rank, item, title, click in ROWS:
        warehouse.execute(
            "INSERT OR IGNORE INTO requests VALUES (?, ?, ?, ?)", (time, session, time, prefix)
        )
        warehouse.execute("INSERT INTO impressions VALUES (?, ?, ?, ?)", (time, rank, item, title))
        warehouse.executemany("INSERT INTO clicks VALUES (?, ?)", [(time, item)] * 2 * click)
    cursor = warehouse.execute(recipe)
    assert (
        fingerprint(write_csv(tmp_path / "logs.csv", [[c[0] for c in cursor.description], *cursor]))
        == clean
    )
