"""Simulated people beside real listeners: `python benchmarks/calibration.py CATALOG [PEOPLE]`."""

import sys
import time
from dataclasses import replace

import numpy as np

from nis_jax.core.catalog import Catalog
from nis_jax.retrieval.plain import PlainSearch
from nis_jax.simulation.calibration import REAL, measure
from nis_jax.simulation.fields import read_with_fields
from nis_jax.simulation.people import SEARCHES_EACH, Population, population
from nis_jax.simulation.sessions import forgiving
from nis_jax.simulation.shelves import creators_of, types_of

OTHER_PEOPLE, REPLAYED = 25, 2_346


def popular_among(people: Population, catalog: Catalog) -> Catalog:
    """The catalog, with those people's plays for its popularity."""
    played = [catalog.index[item_id] for item_id in people.plays["item_id"].to_pylist()]
    plays, creator = np.bincount(played, minlength=len(catalog)), creators_of(catalog)
    is_creator = np.isin(types_of(catalog), ("artist", "show"))
    plays = np.where(is_creator, np.bincount(creator, plays)[creator], plays)
    return replace(catalog, popularity=plays.tolist())


def without_history(people: Population, catalog: Catalog) -> str:
    """How a plain search does when their queries are typed again, key by key."""
    search, by_search = forgiving(PlainSearch(catalog).search), []
    for row in people.searches.slice(0, REPLAYED).to_pylist():
        wanted, query = catalog.index[row["item_id"]], row["prefix"]
        lists = [search(query[:keys])[:10] for keys in range(1, len(query) + 1)]
        by_search.append([1 / (hits.index(wanted) + 1) if wanted in hits else 0 for hits in lists])
    overall = np.concatenate(by_search).mean()
    third_key = np.mean([each[2] for each in by_search if len(each) > 2])
    never = np.mean([max(each) < 1 / 5 for each in by_search])
    return f"MRR@10 {overall:.3f}; after 3 keys {third_key:.3f}; never in the top 5 {never:.0%}"


def main(path: str, count: str = "1000") -> None:
    catalog = read_with_fields(path)
    start = time.process_time()
    people = population(catalog, int(count), int(count) * SEARCHES_EACH)
    seconds = time.process_time() - start
    print(f"{len(catalog):,} items, {len(people.plays):,} plays, {seconds:.0f} s of CPU time")

    for name, value in measure(people, catalog).items():
        simulated = "-" if value is None else f"{round(value, 3):g}"
        print(f"| {name} | {REAL[name]:g} | {simulated} |")
    others = population(catalog, OTHER_PEOPLE, 0, seed=1)
    print("Without history:", without_history(people, popular_among(others, catalog)))


if __name__ == "__main__":
    main(*sys.argv[1:])
