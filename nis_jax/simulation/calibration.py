"""How simulated people compare with real listeners. `docs/simulator.md` gives the source."""

import pyarrow as pa

from nis_jax.core.catalog import Catalog
from nis_jax.io.database import open_database
from nis_jax.simulation.people import Population
from nis_jax.simulation.shelves import creators_of, types_of

_TYPES = {"track": 0.52, "artist": 0.26, "playlist": 0.12, "album": 0.07}
_KINDS = {
    "start": 0.73,
    "typo": 0.09,
    "later words": 0.045,
    "creator and title": 0.04,
    "creator alone": 0.035,
    "spacing": 0.01,
    "initials": 0.002,
    "partly in the name": 0.046,
    "genre or mood": 0.02,
}
_WITHIN = {"an hour": "1 HOUR", "a day": "1 DAY", "a week": "7 DAY", "a month": "30 DAY"}


def _share(condition: str, among: str = "true") -> str:
    return f"SELECT avg(({condition})::INT) FROM chosen WHERE {among}"


def _recency(kind: str, real: tuple[float, ...]) -> dict[str, tuple[float, str]]:
    return {
        f"Played {kind}s, last within {name}": (
            share,
            _share(f"last_play >= timestamp - INTERVAL {span}", f"type = '{kind}' AND plays > 0"),
        )
        for (name, span), share in zip(_WITHIN.items(), real, strict=True)
    }


def _median_plays(kind: str) -> str:
    return f"SELECT median(plays) FROM chosen WHERE type = '{kind}' AND plays > 0"


# Each figure's real value, and the SQL that measures it.
_FIGURES = {
    **{f"Chosen: {kind}": (real, _share(f"type = '{kind}'")) for kind, real in _TYPES.items()},
    "Chosen: show or episode": (0.02, _share("type IN ('show', 'episode')")),
    "Characters typed: median": (7, "SELECT median(length(prefix)) FROM chosen"),
    "Characters typed: 3 or fewer": (0.11, _share("length(prefix) <= 3")),
    "Characters typed: 5 or fewer": (0.38, _share("length(prefix) <= 5")),
    **{f"Query: {kind}": (real, _share(f"kind = '{kind}'")) for kind, real in _KINDS.items()},
    "Tracks played before": (0.57, _share("plays > 0", "type = 'track'")),
    "Played tracks, median plays": (7, _median_plays("track")),
    "Tracks whose artist was played before": (0.77, _share("knows_creator", "type = 'track'")),
    "Artists played before": (0.84, _share("plays > 0", "type = 'artist'")),
    "Played artists, median plays": (48, _median_plays("artist")),
    **_recency("track", (0.03, 0.19, 0.47, 0.72)),
    **_recency("artist", (0.09, 0.29, 0.57, 0.79)),
    "Chosen in an earlier search": (0.21, _share("is_repeat")),
    "Plays in a year: median": (15_000, "SELECT median(plays) FROM years"),
    "Tracks in a year: median": (3_000, "SELECT median(items) FROM years"),
    "Artists in a year: median": (1_000, "SELECT median(creators) FROM years"),
    "People with twice the median plays": (
        0.1,
        "SELECT avg((plays >= 2 * (SELECT median(plays) FROM years))::INT) FROM years",
    ),
}
REAL = {name: real for name, (real, _) in _FIGURES.items()}

_YEARS = """
    CREATE TABLE years AS
    SELECT count(*) AS plays, count(DISTINCT item_id) AS items, count(DISTINCT creator) AS creators
    FROM plays JOIN items USING (item_id) GROUP BY user_id
"""
# An artist's plays are those of all its tracks.
_CHOSEN = """
    CREATE TABLE chosen AS
    WITH
        clicks AS (FROM searches JOIN items USING (item_id)),
        heard AS (FROM plays JOIN items USING (item_id)),
        before AS (
            SELECT session_id, heard.timestamp,
                clicks.type = 'artist' OR heard.item_id = clicks.item_id AS is_of_it
            FROM clicks JOIN heard USING (user_id, creator) WHERE heard.timestamp < clicks.timestamp
        ),
        pasts AS (
            SELECT session_id, count(*) FILTER (is_of_it) AS plays,
                max(timestamp) FILTER (is_of_it) AS last_play
            FROM before GROUP BY session_id
        )
    SELECT type, prefix, kind, timestamp, last_play, coalesce(pasts.plays, 0) AS plays,
        pasts.plays IS NOT NULL AS knows_creator,
        row_number() OVER (PARTITION BY user_id, item_id ORDER BY timestamp) > 1 AS is_repeat
    FROM clicks LEFT JOIN pasts USING (session_id)
"""


def measure(people: Population, catalog: Catalog) -> dict[str, float | None]:
    """The figures of `REAL`, from the two tables. One that no row bears on is None."""
    items = {"item_id": catalog.item_id, "type": types_of(catalog), "creator": creators_of(catalog)}
    with open_database() as database:
        database.connection.register("items", pa.table(items))
        database.connection.register("plays", people.plays)
        database.connection.register("searches", people.searches)
        database.run(_YEARS)
        database.run(_CHOSEN)
        return {name: database.value(sql) for name, (_, sql) in _FIGURES.items()}
