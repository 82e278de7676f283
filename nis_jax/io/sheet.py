"""A file as a table of text, and the checks that turn text into values."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import duckdb

from nis_jax.core.errors import NisError
from nis_jax.core.request import MAX_FIELD
from nis_jax.core.text import column_key
from nis_jax.io import cells as sql
from nis_jax.io.columns import Columns, Renamed, as_names
from nis_jax.io.database import Database, literal

_FAILED_CHECK = "failed check: "
_ID_SAMPLE_ROWS = 2048
MAX_LINE_BYTES = 2**21


class Check(NamedTuple):
    column: str
    fails: str
    """SQL that is true for a bad value."""
    expected: str

    def case(self) -> str:
        """The branch of a CASE that stops at a bad value, with what `Sheet` needs to report it."""
        value = f"coalesce({self.column}::VARCHAR, '')"
        facts = f"{literal(self.column)}, length({value}), left({value}, 60)"
        report = f"json_array(__record, {facts}, {literal(self.expected)})"
        return f"WHEN {self.fails} THEN error('{_FAILED_CHECK}' || {report})"


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    cells: list[str]
    """SQL for the text of each column."""
    source: str
    """SQL for the rows. `__record` numbers them from 1."""
    place: Callable[[int], str]
    """Where a record is, as a person would look for it."""
    diagnose: Callable[[], None] = lambda: None
    """Raises an error that says where the file is malformed, if it can tell."""
    database: Database | None = None
    """Where `source` can be read, for a user's file."""
    is_event_log: bool = False
    """Whether our server wrote it, so that it has our names and no export has touched it."""
    float32_cells: frozenset[str] = frozenset()
    """The `cells` that were stored as 32-bit floats, which round much shorter IDs."""
    optional: frozenset[str] = frozenset()
    """As in `ReadOptions`."""

    @classmethod
    def empty(cls, name: str) -> "Sheet":
        """A file with no rows and no header, as jobs write for a shard that got no data."""
        return cls(name, [], [], "(SELECT 0 AS __record WHERE false)", lambda record: "")

    def select(self, schema: Columns, renamed: Renamed) -> tuple[str, set[str]]:
        """SQL for the rows that are not blank, under our names, and the names that the file has."""
        required = {k: v for k, v in renamed.items() if k not in self.optional}
        renamed = {**({} if self.is_event_log else required), **self.own_names(renamed)}
        places = schema.match(self.name, self.header, renamed) if self.header else {}
        text = {name: self.cells[place] for name, place in places.items()}
        rows = _project(dict.fromkeys(schema.names, "NULL::VARCHAR") | text, self.source)

        as_written = {name: name for name in schema.names}
        rows = _project(as_written | {name: sql.trimmed(name) for name in places}, rows)
        rows = _project(as_written | self._without_markers(list(places)), rows)
        if not self.is_event_log:
            ids = {name: cell for name, cell in text.items() if sql.is_id(name)}
            rows = _project(as_written | self._as_ids(ids, rows), rows)

        filled = " OR ".join(f"{name} IS NOT NULL" for name in places) or "false"
        return f"(FROM {rows} WHERE {filled})", set(places)

    def own_names(self, renamed: Renamed) -> Renamed:
        """`renamed`, less the columns that this table does not have."""
        keys = set(map(column_key, self.header))
        return {
            ours: theirs
            for ours, theirs in renamed.items()
            if keys.intersection(map(column_key, as_names(theirs)))
        }

    def with_copy(self, column: str | Sequence[str], named: str) -> "Sheet":
        """Of several columns, copies the first that the table has."""
        if not self.header:
            return self
        keys = list(map(column_key, self.header))
        found = [key for key in map(column_key, as_names(column)) if key in keys]
        if not found:
            raise NisError(
                f'{self.name} has no column "{as_names(column)[0]}" '
                f"(found: {', '.join(self.header)})."
            )
        cell = self.cells[keys.index(found[0])]
        return replace(self, header=[*self.header, named], cells=[*self.cells, cell])

    def insert(
        self, database: Database, into: str, values: str, rows: str, checks: Sequence[Check]
    ) -> None:
        """Inserts `SELECT values FROM rows`, and stops at a row that fails a check."""
        cases = " ".join(check.case() for check in checks)
        passes = f"CASE {cases} ELSE true END" if checks else "true"
        with self._naming_places():
            database.run(f"INSERT INTO {into} SELECT {values} FROM {rows} WHERE {passes}")

    def query(self, query: str) -> tuple[Any, ...]:
        """The one row that a query over `source` gives."""
        assert self.database is not None
        with self._naming_places():
            return self.database.run(query).fetchall()[0]

    def _without_markers(self, names: Sequence[str]) -> dict[str, str]:
        values = {}
        for name in names:
            is_literal = self.is_event_log and name != "user_id"
            values[name] = sql.without_markers(name, () if is_literal else sql.null_markers(name))
        if {"item_id", "title"} <= values.keys() and not self.is_event_log:
            # An outer join that found no item, as opposed to a song called NULL.
            no_item = "item_id = 'NULL' AND title = 'NULL'"
            values["title"] = f"CASE WHEN {no_item} THEN NULL ELSE {values['title']} END"
        return values

    def _as_ids(self, cells: dict[str, str], rows: str) -> dict[str, str]:
        """101.0 is 101 in a column of whole numbers, but not among IDs such as 101.1.

        An item's ID stays as it is written, since only the catalog can tell which item it names.
        """
        numbers = [name for name in cells if not sql.is_item_id(name)]
        if numbers and self.database is not None:
            tests = ", ".join(f"bool_and({sql.is_whole_number(n)}) IS NOT false" for n in numbers)
            whole = self.query(f"SELECT {tests} FROM (FROM {rows} LIMIT {_ID_SAMPLE_ROWS})")
            numbers = [name for name, is_so in zip(numbers, whole, strict=True) if is_so]
        values = {}
        for name, cell in cells.items():
            is_rounded = sql.is_rounded_float32 if cell in self.float32_cells else sql.is_rounded
            rounded = Check(name, is_rounded(name), sql.EXPECTED_ID)
            value = sql.plain_id(name) if name in numbers else name
            values[name] = f"CASE {rounded.case()} ELSE {value} END"
        return values

    @contextmanager
    def _naming_places(self) -> Iterator[None]:
        try:
            yield
        except duckdb.InvalidInputException as error:
            report = str(error).removeprefix(f"Invalid Input Error: {_FAILED_CHECK}")
            if report == str(error):
                self.diagnose()
                raise
            (record, column, length, start, expected), _ = json.JSONDecoder().raw_decode(report)
            value = f'"{start}"' if length else "empty"
            value = f"{length:,} characters long" if length > 60 else value
            raise NisError(
                f"{self.name}, {self.place(record)}: {column} is {value}; expected {expected}."
            ) from None


def _project(values: dict[str, str], rows: str) -> str:
    columns = ", ".join(f"{value} AS {name}" for name, value in values.items())
    return f"(SELECT {columns}, __record FROM {rows})"


def not_too_long(*columns: str) -> list[Check]:
    expected = f"at most {MAX_FIELD:,} characters"
    return [Check(column, f"length({column}) > {MAX_FIELD}", expected) for column in columns]


def is_null(column: str) -> str:
    """For columns that are not text, where the ways that exports spell "nothing" are not names."""
    words = ", ".join(map(literal, sorted({word.lower() for word in sql.WORDS_FOR_NOTHING})))
    return f"({column} IS NULL OR list_contains([{words}], lower({column})))"


def milliseconds(column: str) -> str:
    """ISO text, or seconds, milliseconds, microseconds or nanoseconds since 1970, told by size."""
    number = f"try_cast({column} AS DOUBLE)"
    unit = (
        f"CASE WHEN {number} < 1e11 THEN 1e3 WHEN {number} < 1e14 THEN 1 "
        f"WHEN {number} < 1e17 THEN 1e-3 ELSE 1e-6 END"
    )
    # The year must come first: 01/02/24 would otherwise be read as a day in the year 1.
    iso = rf"CASE WHEN regexp_matches({column}, '^\d{{4}}') THEN {column} END"
    tidied = iso
    for pattern, replacement in _TO_ISO:
        tidied = f"regexp_replace({tidied}, '{pattern}', '{replacement}')"
    moment = f"coalesce(try_cast({iso} AS TIMESTAMPTZ), try_cast({tidied} AS TIMESTAMPTZ))"
    return (
        f"CASE WHEN {number} IS NULL THEN epoch_us({moment}) // 1000 "
        f"WHEN {number} >= 0 THEN try_cast(floor({number} * {unit} + 0.01) AS BIGINT) END"
    )


_TO_ISO = (
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),  # 20240302T120000Z
    (r"(:\d\d),(\d)", r"\1.\2"),  # 12:00:00,123
    # An offset after a space, as from Snowflake, or before a zone's name, as from Java and Go.
    (r"(:\d\d(?:\.\d+)?) ?(Z|[+-]\d\d(?::?\d\d)?)(\[.+\]| \S+)?$", r"\1\2"),
)
EXPECTED_TIME = "ISO 8601, as in 2024-05-31 14:00:07.250, or seconds or milliseconds since 1970"
