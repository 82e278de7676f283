"""OpenSearch User Behavior Insights, as the plugin, Data Prepper or a `_bulk` file has it."""

from collections import defaultdict
from dataclasses import replace

from nis_jax.core.text import column_key
from nis_jax.io.columns import Columns
from nis_jax.io.exports.export import Export, has_columns, id_list
from nis_jax.io.sheet import EXPECTED_TIME, Check, Sheet, milliseconds, not_too_long

_QUERY_COLUMNS = ("query_id", "client_id", "user_query", "timestamp")
_HIT_NAMES = ["query_response_hit_ids", "query_response_object_ids"]
_HIT_NAMES += ["queryResponseHitIds", "queryResponseObjectIds"]
QUERIES = Columns(
    dict.fromkeys(_QUERY_COLUMNS, ())
    | {
        "query_response_hit_ids": (*_HIT_NAMES, *(f"query_response.{n}" for n in _HIT_NAMES)),
        "query_response": (),
        "action_name": (),
    }
)
EVENTS = Columns(
    {
        "action_name": (),
        "query_id": (),
        "event_attributes": (),
        "object_id": ("event_attributes.object.object_id",),
        "ordinal": ("event_attributes.position.ordinal",),
    }
)


def _inside(column: str, *paths: str) -> str:
    """SQL for the first of these paths that the column's JSON has."""
    found = ", ".join(f"try({column}->>'$.{path}')" for path in paths)
    return f"coalesce({found})"


_HITS = f"coalesce(query_response_hit_ids, {_inside('query_response', *_HIT_NAMES)})"
_ITEM = _inside("event_attributes", "object.object_id", "object.objectId")
_POSITION = _inside("event_attributes", "position.ordinal")
_QUERY_VALUES = f"""
    query_id, NULL, client_id, user_query, {milliseconds("timestamp")}, {id_list("hit_ids")}
"""
_EVENT_VALUES = f"""
    lower(action_name), query_id, coalesce(object_id, {_ITEM}),
    try_cast(coalesce(ordinal, {_POSITION}) AS DOUBLE)
"""
_QUERY_CHECKS = [
    *not_too_long("query_id", "client_id", "user_query"),
    Check("timestamp", f"{milliseconds('timestamp')} IS NULL", EXPECTED_TIME),
    Check(
        "query_response_hit_ids",
        f"hit_ids IS NOT NULL AND {id_list('hit_ids')} IS NULL",
        'a JSON list of IDs, as in ["a", "b"]',
    ),
]


class Ubi(Export):
    name = "UBI"
    needs = (
        f"Queries need {', '.join(_QUERY_COLUMNS)}; "
        "events need action_name, query_id, event_attributes."
    )
    ids_differ = (
        "Set object_id_field in each search's ext.ubi: "
        "without it, the plugin records numbers of its own."
    )

    def add(self, table: Sheet) -> bool:
        has_queries = has_columns(table, *_QUERY_COLUMNS)
        has_events = has_columns(table, "action_name", "query_id") and any(
            has_columns(table, name)
            for name in ("event_attributes", "object_id", *EVENTS.names["object_id"])
        )
        table = _with_spellings_merged(table)
        if has_events:
            rows, _ = table.select(EVENTS, {})
            events = f"(FROM {rows} WHERE action_name NOTNULL)" if has_queries else rows
            self.add_events(table, _EVENT_VALUES, events, not_too_long("action_name"))
        if has_queries:
            rows, _ = table.select(QUERIES, {})
            # Events can have every column of a query, and a `_bulk` file holds both.
            is_query = "action_name IS NULL" if has_events else "true"
            queries = f"(SELECT *, {_HITS} AS hit_ids FROM {rows} WHERE {is_query})"
            if not has_events or self.has_any(queries):
                self.add_queries(table, _QUERY_VALUES, queries, _QUERY_CHECKS)
        return has_queries or has_events


def _with_spellings_merged(table: Sheet) -> Sheet:
    """Data Prepper's `queryId` and a browser's `query_id` can share a file."""
    spellings = defaultdict(list)
    for name, cell in zip(table.header, table.cells, strict=True):
        spellings[column_key(name)].append(cell)
    cells = [f"coalesce({', '.join(found)})" for found in spellings.values()]
    return replace(table, header=list(spellings), cells=cells)
