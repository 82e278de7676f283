"""OpenSearch User Behavior Insights exports: queries joined to their events."""

from nis_jax.errors import NisError
from nis_jax.logs.columns import Schema
from nis_jax.logs.database import Database
from nis_jax.logs.table import EXPECTED_TIME, Check, Table, milliseconds, not_too_long
from nis_jax.logs.tally import Tally

SESSION_TIMEOUT_MS = 30 * 60 * 1000
CLICK_ACTIONS = ["click", "click_through", "select", "play", "stream", "add_to_cart", "purchase"]

_QUERY_COLUMNS = ("query_id", "client_id", "user_query", "timestamp")
QUERIES = Schema(
    dict.fromkeys(_QUERY_COLUMNS, ()) | {"query_response_hit_ids": ("query_response_object_ids",)}
)
EVENTS = Schema(
    {
        "action_name": (),
        "query_id": (),
        "event_attributes": (),
        "object_id": ("event_attributes.object.object_id",),
    }
)
_HITS = """try(from_json(query_response_hit_ids, '["VARCHAR"]'))"""
_QUERY_CHECKS = [
    *not_too_long("query_id", "client_id", "user_query"),
    Check("timestamp", f"{milliseconds('timestamp')} IS NULL", EXPECTED_TIME),
    Check(
        "query_response_hit_ids",
        f"query_response_hit_ids IS NOT NULL AND {_HITS} IS NULL",
        'a JSON list of IDs, as in ["a", "b"]',
    ),
]


class Export:
    """Collects the UBI files among the logs, and then presents them as one ordinary log."""

    def __init__(self, database: Database, tally: Tally) -> None:
        self._database, self._tally = database, tally
        self._files: dict[str, str] = {}
        database.run(
            "CREATE TABLE queries (query_id TEXT, client TEXT, text TEXT, time BIGINT, "
            "hits TEXT[]);"
            "CREATE TABLE events (action TEXT, query_id TEXT, item TEXT)"
        )

    def add(self, table: Table) -> bool:
        """Takes the table if it is UBI's."""
        found = EVENTS.match(table.name, table.header, {}).keys()
        if found >= {"action_name", "query_id"} and found & {"event_attributes", "object_id"}:
            item = "coalesce(object_id, try(event_attributes->>'$.object.object_id'))"
            values = f"lower(action_name), query_id, {item}"
            rows, _ = table.select(EVENTS, {})
            table.insert(self._database, "events", values, rows, not_too_long("action_name"))
            self._files["events"] = table.name
        elif QUERIES.match(table.name, table.header, {}).keys() >= set(_QUERY_COLUMNS):
            values = f"query_id, client_id, user_query, {milliseconds('timestamp')}, {_HITS}"
            rows, _ = table.select(QUERIES, {})
            table.insert(self._database, "queries", values, rows, _QUERY_CHECKS)
            self._files["queries"] = table.name
        else:
            return False
        return True

    def joined(self) -> Table | None:
        if not self._files:
            return None
        for kind in {"queries", "events"} - self._files.keys():
            [other] = self._files.values()
            raise NisError(
                f"{other} is half of a UBI export. Pass the {kind} too. Queries need "
                f"{', '.join(_QUERY_COLUMNS)}; events need action_name, query_id, event_attributes."
            )
        self._join()
        self._count()
        names = ["session_id", "user_id", "request_id", "prefix", "timestamp", "rank"]
        names += ["item_id", "click", "action"]
        return Table(
            self._files["queries"],
            header=names,
            cells=[f"{name}::TEXT" for name in names],
            source="(SELECT *, rowid AS __record FROM shown)",
            place=lambda record: (
                "query "
                + self._database.value("SELECT request_id FROM shown WHERE rowid = ?", record)
            ),
        )

    def _join(self) -> None:
        self._database.run(
            "CREATE TABLE clicks AS SELECT query_id, item, "
            "string_agg(action, '|') FILTER (action NOT LIKE 'click%') AS action FROM events "
            "WHERE action IN ? AND item IS NOT NULL GROUP BY ALL",
            CLICK_ACTIONS,
        )
        self._database.run(f"""
            CREATE TABLE asked AS
            WITH gaps AS (
                SELECT *, time - lag(time) OVER (PARTITION BY client ORDER BY time) AS gap
                FROM (SELECT DISTINCT * FROM queries WHERE client NOTNULL AND query_id NOTNULL)
            )
            SELECT *, count() FILTER (gap > {SESSION_TIMEOUT_MS})
                OVER (PARTITION BY client ORDER BY time) AS visit
            FROM gaps
        """)
        # A query that recorded no hits lists what was clicked, as a log of clicks alone would.
        self._database.run("""
            CREATE TABLE shown AS
            WITH listed AS (
                SELECT asked.*, CASE WHEN len(hits) > 0 THEN hits
                    ELSE coalesce(clicked, [NULL]) END AS items
                FROM asked LEFT JOIN (
                    SELECT query_id, list(item ORDER BY item) AS clicked FROM clicks GROUP BY 1
                ) USING (query_id)
            ), hit AS (
                SELECT *, unnest(items) AS item, generate_subscripts(items, 1) AS rank FROM listed
            )
            SELECT client || '#' || visit AS session_id, client AS user_id, query_id AS request_id,
                text AS prefix, time * 1000 AS timestamp, rank, item AS item_id,
                clicks.item IS NOT NULL AS click, action
            FROM hit LEFT JOIN clicks USING (query_id, item)
        """)

    def _count(self) -> None:
        value, read, set_aside = self._database.value, self._tally.read, self._tally.set_aside
        read["UBI queries"] = value("SELECT count() FROM queries")
        read["UBI events"] = value("SELECT count() FROM events")
        unused = read["UBI queries"] - value("SELECT count() FROM asked")
        set_aside["UBI queries that are duplicates, or lack a client_id or query_id"] = unused
        others, names = self._database.run(
            "SELECT count(), string_agg(DISTINCT action, ', ' ORDER BY action) FROM events "
            "WHERE action IS NULL OR action NOT IN ? OR item IS NULL",
            CLICK_ACTIONS,
        ).fetchall()[0]
        set_aside[f"UBI events that are not a click on an item ({(names or '')[:80]})"] = others
        set_aside["UBI clicks whose query is missing, or did not return the item"] = value(
            "SELECT count() FROM clicks ANTI JOIN shown ON request_id = query_id AND item_id = item"
        )
