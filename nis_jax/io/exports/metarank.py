"""Metarank's events: a `ranking` is a list, and an `interaction` names its ranking."""

from nis_jax.io.columns import Columns
from nis_jax.io.exports.export import Export, has_columns
from nis_jax.io.sheet import EXPECTED_TIME, Check, Sheet, milliseconds, not_too_long

_NAMES = ("event", "id", "timestamp", "user", "session", "fields", "items", "ranking", "type")
EVENTS = Columns(dict.fromkeys((*_NAMES, "item"), ()))

_FIELDS = """try(from_json(fields, '[{"name": "VARCHAR", "value": "VARCHAR"}]'))"""
_QUERY = f"[field.value FOR field IN {_FIELDS} IF lower(field.name) = 'query'][1]"
_HITS = "try(items->>'$[*].id')"
_TIME = milliseconds("timestamp")
# A ranking with neither a user nor a session is a session by itself.
_SESSION = "coalesce(session, CASE WHEN user IS NULL THEN id END)"
_CHECKS = [
    *not_too_long("id", "user", "session", "query"),
    Check("timestamp", f"{_TIME} IS NULL", EXPECTED_TIME),
    Check("items", f"{_HITS} IS NULL", 'a JSON list, as in [{"id": "a"}, {"id": "b"}]'),
]


class Metarank(Export):
    name = "Metarank"
    needs = 'Queries are "ranking" events with a field named "query"; events are "interaction"s.'

    def add(self, table: Sheet) -> bool:
        if not has_columns(table, "event", "id", "timestamp") or has_columns(table, "session_id"):
            return False
        if not any(has_columns(table, name) for name in ("items", "ranking", "fields")):
            return False
        selected, _ = table.select(EVENTS, {})
        rows = f"(SELECT *, {_QUERY} AS query FROM {selected})"
        is_search, is_action = "event = 'ranking' AND query NOTNULL", "event = 'interaction'"
        searches, actions, others = self._database.run(
            f"SELECT count() FILTER ({is_search}), count() FILTER ({is_action}), "
            f"count() FILTER (({is_search} OR {is_action}) IS NOT TRUE) FROM {rows}"
        ).fetchall()[0]
        if searches:
            values = f"id, {_SESSION}, user, query, {_TIME}, {_HITS}"
            self.add_queries(table, values, f"(FROM {rows} WHERE {is_search})", _CHECKS)
        if actions:
            values = "lower(type), ranking, item, NULL"
            self.add_events(table, values, f"(FROM {rows} WHERE {is_action})", not_too_long("type"))
        self._tally.set_aside["Metarank items, users and rankings without a query"] += others
        return True
