"""The CPU time that matching takes, without its cache.

python benchmarks/matching_speed.py CATALOG.parquet
"""

import random
import sys
import time

import numpy as np
from forms import by_popularity, edited, read_catalog

from nis_jax.core.catalog import Catalog
from nis_jax.matching.highlights import highlights
from nis_jax.matching.index import Index

SEARCHES, POPULAR = 500, 20_000


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def keystrokes(catalog):
    """Popular titles, some with a typo or their creator, typed to a median of 7 characters."""
    rng = random.Random(0)
    popular = sorted(range(len(catalog)), key=lambda item: -(catalog.popularity[item] or 0))
    for number in rng.choices(popular[:POPULAR], k=SEARCHES):
        item = catalog[number]
        ways = item.title, edited(item.title[:8] + " ", rng), f"{item.creator} {item.title}"
        [query] = rng.choices(ways, weights=(80, 10, 10))
        query = query.lower().strip()[: max(1, round(rng.lognormvariate(np.log(7), 0.55)))]
        yield from (query[:end] for end in range(1, len(query) + 1))


def main():
    catalog = read_catalog(sys.argv[1])
    seconds, index = timed(Index.of, catalog)
    print(f"Indexing {len(catalog):,} items: {seconds:.1f} s")
    alone = [timed(Index.of, Catalog.of([catalog[item]]))[0] for item in range(100)]
    print(f"Indexing one: {1000 * np.median(alone):.1f} ms")

    index, typed = index.with_cache(0), list(keystrokes(catalog))
    median, p99 = 1000 * np.percentile([timed(index.matches, each)[0] for each in typed], [50, 99])
    print(f"Matching {len(typed):,} keystrokes: median {median:.2f} ms, p99 {p99:.2f} ms")

    search = by_popularity(catalog, index)
    hits = [(each, catalog[catalog.index[hit]]) for each in typed for hit in search(each)]
    micros = [1e6 * timed(highlights, *hit)[0] for hit in hits]
    print(f"Highlighting a hit: median {np.median(micros):.0f} µs, mean {np.mean(micros):.0f} µs")


if __name__ == "__main__":
    main()
