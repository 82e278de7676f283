import json

import duckdb
import numpy as np
import pytest
from helpers import nis, small_catalog, write_csv

from nis_jax import NisError
from nis_jax.core.catalog import Catalog, Item, built_in_catalog
from nis_jax.simulation.sessions import simulate
from nis_jax.simulation.world import World, demand


def test_the_simulator_is_calibrated_to_published_facts(tmp_path):
    nis("simulate", "--sessions", 12_000, "--out", tmp_path / "logs.parquet")
    result = json.loads(
        nis("analyze", tmp_path / "logs.parquet", "--catalog", built_in_catalog(), "--json").stdout
    )
    clicks = [sum(counts.values()) for counts in result["clicks_by_rank"].values()]
    assert 0.80 <= clicks[0] / sum(clicks) <= 0.85
    assert result["mean_prefix_length"] == pytest.approx(6, abs=0.5)
    assert result["effort"]["share with a deletion"]["all"] == pytest.approx(0.38, abs=0.03)
    published = {
        "characters deleted": 0.5325,
        "query length in characters": 0.1263,
        "download": 5.9302,
        "add to playlist": -0.5912,
        "stream": 0.0313,
    }
    for name, difference in published.items():
        low, high = (result["effort"] | result["actions"])[name]["interval"]
        assert abs(difference - (low + high) / 2) < high - low, name


def test_simulated_logs_stay_the_same(tmp_path):
    """Results on simulated logs are comparable only for as long as this holds."""

    def digest(seed, name):
        simulate(small_catalog(), tmp_path / name, sessions=200, seed=seed)
        rows = "request_id || prefix || item_id || click"
        return duckdb.sql(f"SELECT md5(string_agg({rows})) FROM '{tmp_path / name}'").fetchall()[0][
            0
        ]

    assert digest(0, "a.parquet") == digest(0, "a.jsonl.gz") == "0cd40b40bc9253f837e0593a290bf322"
    assert digest(1, "b.parquet") != digest(0, "a.parquet")
    with pytest.raises(NisError, match="Pass --overwrite"):
        nis("simulate", "--out", tmp_path / "a.parquet")


def test_people_favour_their_countrys_language_only_when_asked(tmp_path):
    rows = [[f"{code}{n}", f"{code} song {n}", code] for code in ("de", "fr") for n in range(20)]
    catalog = write_csv(tmp_path / "catalog.csv", [["item_id", "title", "language"], *rows])
    command = ["simulate", "--catalog", catalog, "--sessions", 400, "--out"]
    nis(*command, tmp_path / "plain.csv")
    assert "country" not in duckdb.read_csv(tmp_path / "plain.csv").columns

    nis(*command, tmp_path / "logs.csv", "--home-language", 0.8)
    logs = duckdb.read_csv(tmp_path / "logs.csv")
    at_home = logs.filter("click = 1").aggregate("avg((item_id[:2] = lower(country))::INT)")
    assert at_home.fetchall()[0][0] == pytest.approx(0.8 + 0.2 / 2, abs=0.05)
    assert len(set(homes := logs.select("user_id, country").fetchall())) == len(dict(homes))


def test_a_new_episode_is_wanted_much_more_and_a_new_track_a_little():
    kinds = ["episode"] * 3 + ["track"] * 2
    catalog = Catalog.of(Item(str(n), "title", type=kind) for n, kind in enumerate(kinds))
    dates = {"release_date": ["2024-01-07", "2023-12-31", None, "2024-01-07 09:00:00", "1999"]}
    fresh = demand(catalog, World(freshness=30), dates)
    gain = fresh[-1] / demand(catalog, World(), dates)[-1]
    assert gain[:3] / gain[2] == pytest.approx([31, 16, 1])
    assert gain[3] / gain[4] == pytest.approx(1.3)
    assert np.all(fresh[:-1, [0, 3]] < 1e-9), "Nobody wants what is not out yet."


@pytest.mark.parametrize(
    ("world", "column"),
    [(World(home_language=0.5), "language"), (World(freshness=1), "release_date")],
)
def test_a_world_names_the_column_that_it_lacks(tmp_path, world, column):
    catalog = Catalog.of([Item("a", "Hello")])
    with pytest.raises(NisError, match=f"needs a catalog with a {column} column"):
        simulate(catalog, tmp_path / "logs.csv", sessions=1, world=world)
