"""What every format shares: queries are joined to their events, and become an ordinary log."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from nis_jax.core.errors import NisError
from nis_jax.io.columns import column_key
from nis_jax.io.database import Database, literal
from nis_jax.io.sheet import Check, Sheet
from nis_jax.io.tally import Tally

SESSION_TIMEOUT_MS = 30 * 60 * 1000
OTHER_CLICKS = ["select", "play", "stream", "watch", "listen", "add_to_cart", "purchase"]
"""Besides every action with "click" in its name."""

_IS_CLICK = f"(action LIKE '%click%' OR action IN ({', '.join(map(literal, OTHER_CLICKS))}))"
_COLUMNS = ["session_id", "user_id", "request_id", "prefix", "timestamp", "rank"]
_COLUMNS += ["item_id", "click", "action"]


class Export(ABC):
    """Collects one format's files among the logs. A format has only to write `add`."""

    name: ClassVar[str]
    needs: ClassVar[str] = ""
    """What to say when the queries or the events are missing."""
    ids_differ: ClassVar[str] = "Check that the two use the same IDs."
    """What to say when no click is on an item that its query returned."""

    def __init__(self, database: Database, tally: Tally) -> None:
        self._database, self._tally = database, tally
        self._queries, self._events = f"{self.name}_queries", f"{self.name}_events"
        self._files: dict[str, str] = {}

    @abstractmethod
    def add(self, table: Sheet) -> bool:
        """Passes the table to `add_queries`, `add_events` or both, if it is in this format."""

    def add_queries(self, table: Sheet, values: str, rows: str, checks: Sequence[Check]) -> None:
        """`values` are the query's ID, session, person, text, time and hits.

        Without a session, a person's queries are divided into visits. Without hits, the events
        say what was shown.
        """
        self._database.run(
            f"CREATE TABLE IF NOT EXISTS {self._queries} "
            "(query_id TEXT, session TEXT, client TEXT, text TEXT, time BIGINT, hits TEXT[])"
        )
        table.insert(self._database, self._queries, values, rows, checks)
        self._files.setdefault("queries", table.name)

    def add_events(self, table: Sheet, values: str, rows: str, checks: Sequence[Check]) -> None:
        """`values` are the action, its query's ID, the item and the item's position."""
        self._database.run(
            f"CREATE TABLE IF NOT EXISTS {self._events} "
            "(action TEXT, query_id TEXT, item TEXT, position DOUBLE)"
        )
        table.insert(self._database, self._events, values, rows, checks)
        self._files.setdefault("events", table.name)

    def has_any(self, rows: str) -> bool:
        return bool(self._database.value(f"SELECT EXISTS (FROM {rows})"))

    def joined(self) -> Sheet | None:
        """The files that were added, as one ordinary log. It lasts until the next export's."""
        if not self._files:
            return None
        for kind in {"queries", "events"} - self._files.keys():
            [other] = self._files.values()
            raise NisError(
                f"{other} is half of a {self.name} export. Pass the {kind} too. {self.needs}"
            )
        self._find_sessions()
        self._find_clicks()
        self._find_lists()
        self._write_rows()
        self._check_ids()
        self._count()
        return Sheet(
            self._files["queries"],
            header=_COLUMNS,
            cells=[f"{name}::TEXT" for name in _COLUMNS],
            source="(SELECT *, rowid AS __record FROM shown)",
            place=lambda record: (
                "query "
                + self._database.value("SELECT request_id FROM shown WHERE rowid = ?", record)
            ),
        )

    def _find_sessions(self) -> None:
        self._database.run(f"""
            CREATE OR REPLACE TABLE asked AS
            WITH usable AS (
                SELECT DISTINCT * FROM {self._queries}
                WHERE coalesce(session, client) NOTNULL AND query_id NOTNULL
            ), gaps AS (
                SELECT *, time - lag(time) OVER (PARTITION BY client ORDER BY time) AS gap
                FROM usable
            ), visits AS (
                SELECT *, count() FILTER (gap > {SESSION_TIMEOUT_MS})
                    OVER (PARTITION BY client ORDER BY time) AS visit
                FROM gaps
            )
            SELECT * REPLACE (coalesce(session, client || '#' || visit) AS session) FROM visits
        """)

    def _find_clicks(self) -> None:
        self._database.run(f"""
            CREATE OR REPLACE TABLE clicks AS
            SELECT query_id, item,
                string_agg(action, '|') FILTER (action NOT LIKE '%click%') AS action
            FROM {self._events} WHERE {_IS_CLICK} AND item NOTNULL GROUP BY ALL
        """)

    def _find_lists(self) -> None:
        """A query that recorded no hits lists the items that were seen or clicked."""
        self._database.run(f"""
            CREATE OR REPLACE TABLE seen AS
            WITH items AS (
                SELECT query_id, item, min(position) AS position,
                    min(rowid) FILTER (action = 'impression') AS first_impression
                FROM {self._events}
                WHERE (action = 'impression' OR {_IS_CLICK}) AND item NOTNULL
                    AND query_id IN (SELECT query_id FROM asked WHERE coalesce(len(hits), 0) = 0)
                GROUP BY ALL
            )
            SELECT query_id, list(item ORDER BY position, first_impression, item) AS items,
                count(first_impression) AS impressions
            FROM items GROUP BY query_id
        """)

    def _write_rows(self) -> None:
        has_ranks = self.has_any("asked WHERE len(hits) > 0")
        has_ranks = has_ranks or self.has_any("seen WHERE impressions > 0")
        self._database.run(f"""
            CREATE OR REPLACE TABLE shown AS
            WITH listed AS (
                SELECT asked.*,
                    CASE WHEN len(hits) > 0 THEN hits ELSE coalesce(items, [NULL]) END AS items
                FROM asked LEFT JOIN seen USING (query_id)
            ), hit AS (
                SELECT *, unnest(items) AS item, generate_subscripts(items, 1) AS place FROM listed
            )
            SELECT session AS session_id, client AS user_id, query_id AS request_id,
                text AS prefix, time * 1000 AS timestamp, item AS item_id,
                {"place" if has_ranks else "NULL"} AS rank, clicks.item NOTNULL AS click, action
            FROM hit LEFT JOIN clicks USING (query_id, item)
            {"" if has_ranks else "ORDER BY query_id, place"}
        """)

    def _check_ids(self) -> None:
        clicks, found, item, hit = self._database.run("""
            SELECT count(), count_if(list_contains(hits, item)), min(item), min(hits[1])
            FROM clicks JOIN asked USING (query_id) WHERE len(hits) > 0
        """).fetchall()[0]
        if clicks and not found and not self.has_any("shown WHERE click"):
            raise NisError(
                f"{self._files['queries']}: no query returned the item that was clicked for it. "
                f'Queries have IDs such as "{hit!s:.60}", and clicks such as "{item:.60}". '
                f"{self.ids_differ}"
            )

    def _count(self) -> None:
        value, read, set_aside = self._database.value, self._tally.read, self._tally.set_aside
        queries = value(f"SELECT count() FROM {self._queries}")
        read[f"{self.name} queries"] = queries
        read[f"{self.name} events"] = value(f"SELECT count() FROM {self._events}")
        unused = queries - value("SELECT count() FROM asked")
        set_aside[f"{self.name} queries that are duplicates, or lack an ID or a person"] = unused

        gave_a_list = "action = 'impression' AND query_id IN (SELECT query_id FROM seen)"
        used = f"{_IS_CLICK} OR {gave_a_list}"
        others, names = self._database.run(
            f"SELECT count(), string_agg(DISTINCT action, ', ' ORDER BY action) "
            f"FROM {self._events} WHERE item IS NULL OR ({used}) IS NOT TRUE"
        ).fetchall()[0]
        names = (names or "")[:80]
        set_aside[f"{self.name} events that are not a click on an item ({names})"] = others
        set_aside[f"{self.name} clicks whose query is missing, or did not return the item"] = value(
            "SELECT count() FROM clicks ANTI JOIN shown ON request_id = query_id AND item_id = item"
        )


def has_columns(table: Sheet, *names: str) -> bool:
    return set(map(column_key, names)) <= set(map(column_key, table.header))


def id_list(json: str) -> str:
    """SQL for the IDs in a JSON list. It is NULL for anything else."""
    return f"""try(from_json({json}, '["VARCHAR"]'))"""
