"""What training makes of the filter that a log holds."""

import numpy as np
import pyarrow as pa
import pytest

from nis_jax.core.catalog import MUSIC, UNKNOWN_INTENT
from nis_jax.dataset.candidates import retrieved
from nis_jax.dataset.counting import Timeline
from nis_jax.dataset.people import People
from nis_jax.features.counts import ClickCounts
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log

CATALOG = pa.table(
    {
        "item_id": ["a", "b", "c", "d"],
        "title": ["Love A", "Love B", "Love C", "Love C"],
        "type": ["track", "track", "album", "album"],
        "markets": ["DE", "US", "DE|US", "DE|US"],
        "isrc": [None, None, "C", "C"],
    }
)
FILTERS = {
    "where:markets=de": ("ac", MUSIC),
    "where:markets=de&type=track": ("a", UNKNOWN_INTENT),
    "where:type=album|track": ("abc", UNKNOWN_INTENT),
    "type:track": ("ab", UNKNOWN_INTENT),
    "where:gone=1": ("abc", MUSIC),
    "markets:US": ("abc", MUSIC),  # Some other system's column.
}


@pytest.fixture(scope="module")
def log():
    """Five people chose `a` under each filter."""
    rows = [
        {"session_id": f"{text} {n}", "prefix": "love", "item_id": "a", "click": 1, "filter": text}
        for text in FILTERS
        for n in range(5)
    ]
    options = ReadOptions(catalog_filter=["markets"], catalog_distinct="isrc")
    return read_log([pa.Table.from_pylist(rows)], CATALOG, options)


def test_candidates_respect_the_filter_and_only_a_type_costs_the_intent(log):
    [logged] = log.parts
    counted = [(np.arange(len(logged)), ClickCounts())]
    lists, catalog = retrieved(logged, counted, log.catalog, People(log.served))
    assert set(lists.filter) == set(FILTERS) - {"markets:US"} | {""}
    for number, text in enumerate(lists.filter):
        items = "".join(sorted(catalog.item_id[i] for i in lists.span(number, number + 1).item))
        assert (items, lists.intent[number]) == FILTERS[text or "markets:US"]


def test_a_prefix_is_counted_under_any_filter_but_one_by_type(log):
    [lists] = log.parts
    counts = Timeline(lists, np.zeros(len(lists), int), log.catalog, has_time=False).counts()
    assert counts["prefix_lists"].sums.tolist() == [15]


@pytest.mark.parametrize("version", "cd")
def test_a_click_on_any_version_of_a_song_is_a_click_on_its_one_hit(version):
    row = {"session_id": "s", "prefix": "love", "item_id": version, "click": 1}
    log = read_log([pa.Table.from_pylist([row])], CATALOG, ReadOptions(catalog_distinct="isrc"))
    counted = [(np.arange(1), ClickCounts())]
    lists, catalog = retrieved(log.parts[0], counted, log.catalog, People(log.served))
    assert [catalog.title[item] for item in lists.item[lists.clicked]] == ["Love C"]
    assert lists.missed.tolist() == [0]
