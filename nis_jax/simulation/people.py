"""People with tastes: a year of their plays, and the searches that they clicked in."""

import random
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.times import DAY_MS
from nis_jax.runtime.monitor import Monitor
from nis_jax.simulation.choices import choices, plays_after
from nis_jax.simulation.fields import row_of
from nis_jax.simulation.listening import YEAR, Plays, year_of_plays
from nis_jax.simulation.queries import at_click, query_for
from nis_jax.simulation.sessions import person_id
from nis_jax.simulation.tastes import Tastes
from nis_jax.simulation.world import DAYS, WEEK_STARTS_MS, World

YEAR_STARTS_MS = WEEK_STARTS_MS + DAYS * DAY_MS - YEAR * 1000
"""The year ends with the week of the keystroke logs."""
SEARCHES_EACH = 90
"""About as many as the real listeners had. The share of repeated choices grows with it."""


@dataclass(frozen=True)
class Population:
    plays: pa.Table
    """`user_id`, `item_id` and `timestamp`, by person and then by time."""
    searches: pa.Table
    """A row for each click, by time: `session_id`, `user_id`, `timestamp`, `prefix`, `item_id`,
    `click` and `kind`, and `country` in a world with `home_language`."""


def population(
    catalog: Catalog,
    people: int,
    searches: int,
    seed: int = 0,
    world: World | None = None,
    plays: int = 15_000,
    *,
    monitor: Monitor | None = None,
) -> Population:
    """`searches` is the number that they make in all, and `plays` is the median person's.

    Two seeds in one world give different people, whose tastes are mixed from the same clusters.
    """
    world, monitor = world or World(), monitor or Monitor()
    if min(len(catalog), people, plays) < 1 or searches < 0:
        raise NisError("Expected at least 1 item, 1 person and 1 play, and 0 or more searches.")
    if world.freshness:
        raise NisError("freshness applies to keystroke logs only. Leave it out to simulate people.")
    tastes = Tastes(catalog, world)
    rng = np.random.default_rng([world.seed, 2, seed])
    searches_of = rng.multinomial(searches, rng.dirichlet(np.full(people, 3.0)))

    played, chosen, countries = [], [], []
    for person in range(people):
        taste = tastes.of_someone(rng)
        year = year_of_plays(tastes, taste, plays, rng)
        chosen.append(choices(tastes, taste, year, searches_of[person], rng))
        played.append(_merged(year, plays_after(chosen[-1], tastes, rng)))
        countries += [taste.country] * searches_of[person]
        monitor.count("Simulating people", person + 1, people)

    user_ids = pa.array([person_id(seed, person) for person in range(people)])
    item_ids = pa.array(catalog.item_id, pa.string())
    log = _with_queries(_table(chosen, user_ids, item_ids), chosen, catalog, seed)
    if world.home_language:
        log = log.append_column("country", pa.array(countries, pa.string()))
    return Population(_table(played, user_ids, item_ids), log.sort_by("timestamp"))


def _merged(one: Plays, other: Plays) -> Plays:
    item, second = (np.concatenate(both) for both in zip(one, other, strict=True))
    order = np.argsort(second, kind="stable")
    return Plays(item[order].astype(np.int32), second[order].astype(np.int32))


def _table(by_person: list[Plays], user_ids: pa.Array, item_ids: pa.Array) -> pa.Table:
    """A chunk for each person, so that no array of text outgrows Arrow's 2 GB."""
    batches = [
        pa.record_batch(
            {
                "user_id": pa.repeat(user_id, len(item)),
                "item_id": item_ids.take(item),
                "timestamp": pa.array(
                    YEAR_STARTS_MS + second.astype(np.int64) * 1000, pa.timestamp("ms")
                ),
            }
        )
        for user_id, (item, second) in zip(user_ids, by_person, strict=True)
    ]
    return pa.Table.from_batches(batches)


def _with_queries(clicks: pa.Table, chosen: list[Plays], catalog: Catalog, seed: int) -> pa.Table:
    rng = random.Random(f"queries {seed}")
    items = np.concatenate([each.item for each in chosen]).tolist()
    queries = [query_for(catalog[item], rng, row_of(catalog, item)) for item in items]
    return pa.table(
        {
            "session_id": pa.array([f"p{seed}-{n}" for n in range(len(items))], pa.string()),
            "user_id": clicks["user_id"],
            "timestamp": clicks["timestamp"],
            "prefix": pa.array([at_click(query, rng) for query in queries], pa.string()),
            "item_id": clicks["item_id"],
            "click": np.ones(len(items), np.int8),
            "kind": pa.array([query.kind for query in queries], pa.string()),
        }
    )
