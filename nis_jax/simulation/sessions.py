"""A week of sessions, written as a log."""

import random
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from etils import epath
from jaxtyping import Bool, Float, Int

from nis_jax.core.catalog import Catalog
from nis_jax.core.hashing import id_hash
from nis_jax.core.lists import Lists
from nis_jax.core.times import DAY_MS
from nis_jax.io.database import open_database
from nis_jax.retrieval.plain import PlainSearch
from nis_jax.runtime.monitor import Monitor
from nis_jax.simulation.countries import countries, favouring
from nis_jax.simulation.fields import row_of
from nis_jax.simulation.typist import look_for
from nis_jax.simulation.world import DAYS, WEEK_STARTS_MS, World, demand
from nis_jax.simulation.writing import format_of, write_rows

SEARCHES_AGAIN = 0.15
SESSIONS_PER_USER = 3
SESSIONS_AT_ONCE = 2000
USER_ID = "simulated-user-{}"
"""It marks the logs as simulated, in every format and in the datasets made from them."""
USERS_LOOKED_FOR = 10_000
SEEDS_TOLD_APART, PEOPLE_LOOKED_FOR = 1000, 30

_KEYSTROKES = pa.schema(
    {
        **dict.fromkeys(("session_id", "user_id", "search_id", "request_id"), pa.string()),
        "timestamp": pa.timestamp("ms"),
        "prefix": pa.string(),
        "shown": pa.list_(pa.string()),
        "clicked": pa.int32(),
        "action": pa.string(),
        "country": pa.string(),
    }
)
_ROWS = """
    SELECT * EXCLUDE (shown, clicked, action), (rank - 1 IS NOT DISTINCT FROM clicked)::TINYINT
        AS click, CASE WHEN rank - 1 = clicked THEN action END AS action
    FROM (
        SELECT *, generate_subscripts(shown, 1)::INT AS rank, unnest(shown) AS item_id
        FROM keystrokes
    )
"""


def simulate(
    catalog: Catalog,
    out: epath.PathLike,
    *,
    sessions: int,
    seed: int = 0,
    world: World | None = None,
    monitor: Monitor | None = None,
) -> int:
    """Writes a log in the format that the name's ending gives. Returns its number of rows."""
    out, world, monitor = epath.Path(out), world or World(), monitor or Monitor()
    format_of(out)  # A wrong name is refused before the work is done.
    with open_database() as database:
        for table in keystrokes(catalog, sessions, seed, world, monitor):
            database.connection.register("part", table)
            database.run("CREATE TABLE IF NOT EXISTS keystrokes AS FROM part LIMIT 0")
            database.run("INSERT INTO keystrokes FROM part")
        return write_rows(database, _ROWS, out)


def person_id(seed: int, person: int) -> str:
    """The user ID of a person with tastes. Seeds wrap, so that `is_simulated` can try them all."""
    return USER_ID.format(f"{seed % SEEDS_TOLD_APART}-{person}")


def is_simulated(lists: Lists) -> bool:
    """Whether any of the simulator's first users is among them."""
    ids = [USER_ID.format(number) for number in range(USERS_LOOKED_FOR)]
    for seed in range(SEEDS_TOLD_APART):
        ids += [person_id(seed, person) for person in range(PEOPLE_LOOKED_FOR)]
    hashes = np.array(list(map(id_hash, ids)), np.uint64)
    return bool(np.isin(hashes, np.unique(lists.user)).any())


def in_simulated_week(time: Int[np.ndarray, " times"]) -> Bool[np.ndarray, " times"]:
    return (time >= WEEK_STARTS_MS) & (time < WEEK_STARTS_MS + DAYS * DAY_MS)


def keystrokes(
    catalog: Catalog, sessions: int, seed: int, world: World, monitor: Monitor
) -> Iterator[pa.Table]:
    """Tables with a row for each keystroke, in order of the sessions' start."""
    rng, search = random.Random(seed), forgiving(PlainSearch(catalog).search)
    users = 1 + sessions // SESSIONS_PER_USER
    cumulative, country_of = _demand_by_country(catalog, world, users)
    starts = sorted(rng.randrange(DAYS * DAY_MS) for _ in range(sessions))
    for first in range(0, sessions, SESSIONS_AT_ONCE):
        rows = []
        part = starts[first : first + SESSIONS_AT_ONCE]
        for number, start in enumerate(part, start=first):
            session = f"s{seed}-{number}"
            person = rng.randrange(users)
            user, country = USER_ID.format(person), country_of[person]
            today = cumulative[country][start // DAY_MS]
            time, searches, requests = WEEK_STARTS_MS + start, 0, 0
            while searches == 0 or rng.random() < SEARCHES_AGAIN:
                searches += 1
                wanted = int(np.searchsorted(today[:-1], rng.random()))
                item, row = catalog[wanted], row_of(catalog, wanted)
                for key in look_for(wanted, item, search, world.typo_rate, rng, row):
                    time, requests = time + rng.randrange(120, 500), requests + 1
                    ids = (session, user, f"{session}-{searches}", f"{session}-r{requests}")
                    shown = [catalog.item_id[index] for index in key.shown]
                    rows.append((*ids, time, key.prefix, shown, key.clicked, key.action, country))
                time += rng.randrange(5_000, 120_000)
        columns = list(zip(*rows, strict=True)) or [()] * len(_KEYSTROKES)
        table = pa.table(columns, schema=_KEYSTROKES)
        yield table if world.home_language else table.drop_columns("country")
        monitor.count("Simulating sessions", first + len(part), sessions)


def forgiving(search: Callable[[str], tuple[int, ...]]) -> Callable[[str], tuple[int, ...]]:
    """If a query finds nothing, leaves out one word, the shortest first.

    Otherwise no log would have a click for "hello by adele", and no model could learn from one.
    """

    def forgiving_search(prefix: str) -> tuple[int, ...]:
        words, shown = prefix.split(), search(prefix)
        for at in sorted(range(len(words)), key=lambda at: len(words[at])):
            shown = shown or search(" ".join(words[:at] + words[at + 1 :]))
        return shown

    return forgiving_search


def _demand_by_country(
    catalog: Catalog, world: World, users: int
) -> tuple[dict[str, Float[np.ndarray, "days items"]], list[str]]:
    """Each country's cumulative demand, and each user's country, which the world's seed fixes."""
    chance = demand(catalog, world)
    if not world.home_language:
        return {"": chance.cumsum(axis=1)}, [""] * users
    places = countries(catalog, chance[-1])
    cumulative = {
        place.code: favouring(chance, place.is_home, world.home_language).cumsum(axis=1)
        for place in places
    }
    rng = random.Random(f"countries {world.seed}")
    homes = rng.choices(places, [place.share for place in places], k=users)
    return cumulative, [home.code for home in homes]
