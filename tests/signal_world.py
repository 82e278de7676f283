"""A small catalog and log in which the user's own columns decide the click."""

import datetime
import functools
import json
import math
import random

import pyarrow as pa
import pyarrow.parquet as pq
from helpers import built_once, nis, write_csv

from nis_jax.dataset.data import Data
from nis_jax.io.config_file import ConfigFile
from nis_jax.io.options import ReadOptions
from nis_jax.runtime.monitor import Monitor

TODAY = datetime.date(2025, 3, 1)
NOW = 1_740_787_200  # That day, in seconds.
WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "haven", "iris", "jade"]
LANGUAGE_OF = {"DE": "de", "NO": "no", "NA": "en"}  # NA is Namibia, and no missing value.
SHOWN = 6
FEATURES = {
    "catalog": {"features": ["language", "release_date", "genres", "duration"]},
    "log": {"features": ["country", "platform", "bm25"]},
}
GONE = {"removed-track": "Quokka Waltz", "private-list": "Quarrel with Dana"}
CONFIG = """
[catalog]
features = ["language", "release_date", "genres", "duration"]
[log]
features = ["country", "platform", "bm25"]
[model]
encoder = "none"
intent = false
[training]
steps = 400
validations = 1
item_min_clicks = 25
"""


@functools.cache
def items(count=600):
    rng = random.Random(0)
    return tuple(
        {
            "item_id": f"i{number}",
            "title": f"{WORDS[number % 10]} {rng.choice(WORDS)} {number}",
            "creator": rng.choice(["Ann Lee", "Björn Ek", "Cy Young"]),
            "type": rng.choice(["song", "podcast_episode"]),
            "aliases": "zebra" if number % 100 == 0 else None,
            "language": rng.choice(["de", "no", "en"]),
            "release_date": TODAY - datetime.timedelta(rng.choice([1, 3, 400, 2000])),
            "genres": rng.sample(["pop", "hip hop", "música", "news"], rng.randrange(3)),
            "duration": rng.choice([None, 90.5, 180, 240, 3600]),
        }
        for number in range(count)
    )


@functools.cache
def rows(sessions=60, catalog=600):
    """People prefer their country's language, new episodes, old songs, and a high `bm25`."""
    rng, made = random.Random(1), []
    for session in range(sessions):
        word, country = rng.randrange(10), rng.choice(list(LANGUAGE_OF))
        shared = {
            "session_id": f"s{session}",
            "timestamp": NOW + 10 * session,
            "prefix": WORDS[word][: rng.randint(1, 4)],
            "country": country,
            **dict.fromkeys(["user_id", "filter", "title"]),
            "platform": rng.choice(["ios", "web"]),
        }
        shown = rng.sample(items(catalog)[word::10], SHOWN)
        scores = [round(rng.gauss(0, 1), 3) for _ in shown]
        appeal = [_appeal(item, country) + score for item, score in zip(shown, scores, strict=True)]
        [chosen] = rng.choices(range(SHOWN), list(map(math.exp, appeal)))
        for place, item in enumerate(shown):
            own = {"rank": place + 1, "item_id": item["item_id"], "click": int(place == chosen)}
            made.append(shared | own | {"bm25": scores[place]})
    return tuple(made)


def _appeal(item, country):
    is_new = (TODAY - item["release_date"]).days < 10
    suits_its_type = is_new == (item["type"] == "podcast_episode")
    return 3 * (item["language"] == LANGUAGE_OF[country]) + 3 * suits_its_type


def search(session, prefix, shown, second, **others):
    """The rows of one list, whose first item is clicked."""
    shared = dict.fromkeys(rows()[0]) | {"session_id": session, "timestamp": NOW + second} | others
    return [
        shared
        | {"prefix": prefix, "rank": rank, "item_id": item, "click": int(rank == 1)}
        | {"title": GONE.get(item)}
        for rank, item in enumerate(shown, start=1)
    ]


def searches(count, prefix, shown, **others):
    """In sessions of their own, all through the time of the first 300 of `rows`."""
    each = (
        search(f"{prefix}{n}", prefix, shown, 3000 * n // count, **others) for n in range(count)
    )
    return [row for one in each for row in one]


def trained_folder(tmp_path_factory):
    """A run, its dataset and config, and its catalog: in cp1252, with creators as `performer`."""
    return built_once(tmp_path_factory, "signals", _train)


def _train(folder):
    listed = [*items(), items()[1] | {"item_id": "1989", "title": "Style", "creator": "Björk"}]
    catalog = folder / "catalog.csv"
    saved(catalog, listed)
    catalog.write_text(catalog.read_text("utf-8").replace("creator", "performer"), "cp1252")
    log = [*rows(1500), *search("alone", "qua", ["private-list", "i1"], 5)]
    for end in (2, 3):
        log += searches(20, "quo"[:end], ["removed-track", "i1"])
        log += searches(20, "sty"[:end], ["1989", "i1"])
    (folder / "config.toml").write_text(CONFIG)

    config = "--config", folder / "config.toml"
    reading = "--catalog", catalog, "--encoding", "cp1252", "--column", "creator=performer"
    nis("prepare", saved(folder / "log.csv", log), "--out", folder / "dataset", *reading, *config)
    nis("train", folder / "dataset", "--out", folder / "run", *config)


def table(records):
    return pa.Table.from_pylist(list(records))


def saved(path, records):
    """In the format of the path's ending. In CSV, a list has | between its values."""
    if path.suffix == ".parquet":
        pq.write_table(table(records), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record, default=str) + "\n" for record in records))
    else:
        cells = [["|".join(x) if isinstance(x, list) else x for x in r.values()] for r in records]
        write_csv(path, [list(records[0]), *cells])
    return str(path)


def prepared(logs, catalog, config=FEATURES, monitor=None):
    """Each of the two is a path, a table or records."""

    def readable(given):
        return table(given) if isinstance(given, list | tuple) else given

    options = ConfigFile.read(config).applied_to(ReadOptions())
    return Data([readable(logs)], readable(catalog), options).load(monitor or Monitor())
