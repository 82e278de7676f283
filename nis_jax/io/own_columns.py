"""The user's own columns, which a config names, on their way from a file to features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.lists import PROPENSITY, Lists
from nis_jax.features.schema import Feature, Kind, Level, Provider, Schema
from nis_jax.features.signals import declared, inferred, raw_values
from nis_jax.io.cells import as_list
from nis_jax.io.columns import Columns, Renamed
from nis_jax.io.database import Database
from nis_jax.io.sheet import Sheet
from nis_jax.io.tally import Tally

SAMPLED_VALUES = 100_000


def own_column(number: int) -> str:
    """Its name in SQL, where a user's own name must not go."""
    return f"own_column_{number}"


def with_own(columns: Columns, names: Sequence[str]) -> Columns:
    own = {own_column(number): (name,) for number, name in enumerate(names)}
    return replace(columns, names=columns.names | own)


def own_definitions(names: Sequence[str]) -> str:
    """SQL to follow a table's other columns."""
    return "".join(f", {own_column(number)} TEXT" for number in range(len(names)))


def own_values(names: Sequence[str]) -> str:
    """SQL to follow a row's other values. However a list was written, it gets | between values."""
    values = ""
    for cell in map(own_column, range(len(names))):
        joined = f"array_to_string({as_list(cell)}, '|')"
        values += f", CASE WHEN {cell}[1] IN ('[', '{{') THEN {joined} ELSE {cell} END"
    return values


def note_unused(table: Sheet, columns: Columns, renamed: Renamed, tally: Tally) -> None:
    read = {table.cells[place] for place in columns.find(table.header, renamed).values()}
    named = zip(table.header, table.cells, strict=True)
    unread = (name.strip() for name, cell in named if cell not in read)
    unused = [name for name in unread if not name.startswith(("nis_jax_log", "__index_level"))]
    tally.unused.setdefault(columns.kind, {}).update(dict.fromkeys(filter(None, unused)))


def catalog_signals(catalog: Catalog, entries: Sequence[str]) -> Schema:
    signals = []
    for entry in entries:
        distinct = dict.fromkeys(catalog.fields.get(declared(entry)[0], []))
        signals.append(inferred(entry, Level.ITEM, Provider.CATALOG, distinct))
        _check_values(signals[-1], list(distinct))
    return tuple(signals)


def log_signals(database: Database, entries: Sequence[str]) -> Schema:
    """They are taken for the pair's until `at_their_levels` has seen the lists."""
    signals = []
    for number, entry in enumerate(entries):
        column = own_column(number)
        distinct = f"(SELECT DISTINCT {column} AS value FROM rows WHERE {column} IS NOT NULL)"
        sample = database.arrow(f"FROM {distinct} ORDER BY hash(value) LIMIT {SAMPLED_VALUES}")
        if not len(sample):
            raise NisError(
                f'The logs have no column "{declared(entry)[0]}", or nothing in it. '
                "Correct [log] features."
            )
        values = sample["value"].to_pylist()
        signals.append(inferred(entry, Level.PAIR, Provider.LOG, values))
        _check_values(signals[-1], values)
    return tuple(signals)


def _check_values(feature: Feature, values: Sequence[str | None]) -> None:
    """A bad value stops the command now, before the work."""
    if feature.kind == Kind.CATEGORY:
        return
    try:
        raw_values(feature, values)
    except NisError as error:
        raise NisError(f"In the {feature.source}, {error}") from None


def at_their_levels(signals: Schema, parts: Sequence[Lists]) -> Schema:
    """A column that is the same on all the rows of each list describes the request."""

    def is_of_request(name: str, lists: Lists) -> bool:
        first = lists.request_features[name][lists.owner]
        return np.array_equal(lists.pair_features[name], first, equal_nan=True)

    return tuple(
        feature._replace(level=Level.REQUEST)
        if all(is_of_request(feature.name, replace(part)) for part in parts)
        else feature
        for feature in signals
    )


def only_at_their_levels(lists: Lists, signals: Schema) -> Lists:
    """Lists are read with each column at both levels."""
    names = {level: [each.name for each in signals if each.level == level] for level in Level}
    names[Level.PAIR] += [PROPENSITY] * (PROPENSITY in lists.pair_features)
    return replace(
        lists,
        request_features={name: lists.request_features[name] for name in names[Level.REQUEST]},
        pair_features={name: lists.pair_features[name] for name in names[Level.PAIR]},
    )
