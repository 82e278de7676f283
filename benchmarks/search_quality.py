"""The engine against Meilisearch, for a run trained on `nis simulate`'s default world."""

import argparse
import itertools

import numpy as np
from meilisearch import RULES, meilisearch
from typists import Typist, mrr, ranks, summary, typists

from nis_jax import Engine
from nis_jax.core.catalog import Catalog
from nis_jax.features.counts import ClickCounts
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log
from nis_jax.retrieval.clicks import Clicks
from nis_jax.retrieval.index import kept_index
from nis_jax.retrieval.retriever import CANDIDATES, Retriever
from nis_jax.runtime import devices
from nis_jax.simulation.world import World, demand

TUNING_SEED, TEST_SEED = 1, 2


def against_meilisearch(run: str, program: str, count: int) -> None:
    engine = Engine.open(run)
    catalog = engine.model.catalog
    people, tuning = typists(catalog, count, TEST_SEED), typists(catalog, 300, TUNING_SEED)
    ours = ranks(
        people, lambda q: [catalog.index[h.item_id] for h in engine.search(q, CANDIDATES).hits]
    )
    recall = np.isfinite(np.concatenate(ours))
    print(f"{count:,} typists, {len(recall):,} keystrokes")
    print(f"nis-jax: {summary(ours)}; among the candidates {recall.mean():.1%}")
    by_key = (np.mean([np.isfinite(each[n]) for each in ours if len(each) > n]) for n in range(5))
    print("  after keys 1 to 5:", *(f"{share:.0%}" for share in by_key))

    print(f"Retrieval alone, told the true demand: {with_true_demand(catalog, people)}")

    settings, scores = list(itertools.product(RULES, (3, 4, 5))), {}
    with meilisearch(program, engine.model, *settings[0]) as peer:
        for setting in settings:
            peer.tune(*setting)
            scores[setting] = mrr(ranks(tuning, peer.search))
        best = max(scores, key=scores.__getitem__)
        peer.tune(*best)
        theirs = ranks(people, peer.search)
    print(f"Meilisearch, {best[0]}, typos from {best[1]} letters: {summary(theirs)}")
    print(f"nis-jax's MRR is {mrr(ours) / mrr(theirs) - 1:.1%} higher.")


def with_true_demand(catalog: Catalog, people: list[Typist]) -> str:
    """What endless clicks would teach retrieval, to show how much there is to gain."""
    wanted = demand(catalog, World())[-1]
    clicks = Clicks(ClickCounts.empty(), catalog)
    found = ranks(people, Retriever(kept_index(catalog, wanted), 0, clicks, wanted).search)
    return f"{summary(found)}; among the candidates {np.isfinite(np.concatenate(found)).mean():.1%}"


def on_real_queries(run: str, logs: str, catalog: str) -> None:
    log = read_log([logs], catalog, ReadOptions())
    engine, [lists] = Engine.open(run, catalog), log.parts
    shares = []
    for number in np.flatnonzero(lists.count(lists.clicked)):
        pairs = lists.pairs_of(np.array([number]))
        liked = {log.catalog.item_id[item] for item in lists.item[pairs][lists.clicked[pairs]]}
        found = {hit.item_id for hit in engine.search(lists.prefix[number], CANDIDATES).hits}
        shares.append(len(liked & found) / len(liked))
    print(
        f"CPCD, {len(shares)} queries: {np.mean(shares):.1%} of a query's liked tracks are "
        f"candidates, and at least one for {np.mean(np.array(shares) > 0):.1%}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--meilisearch", default="meilisearch", help="The program.")
    parser.add_argument("--typists", type=int, default=2000)
    parser.add_argument("--cpcd-logs", help="Real queries to search too: see docs/data-sources.md.")
    parser.add_argument("--cpcd-catalog", help="The tracks that those queries were shown.")
    given = parser.parse_args()
    if bool(given.cpcd_logs) != bool(given.cpcd_catalog):
        parser.error("Give both --cpcd-logs and --cpcd-catalog, or neither.")
    devices.use_compilation_cache()
    against_meilisearch(given.run, given.meilisearch, given.typists)
    if given.cpcd_logs:
        on_real_queries(given.run, given.cpcd_logs, given.cpcd_catalog)
