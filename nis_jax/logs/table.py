"""A file as a table of text, and the checks that turn text into values."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import duckdb

from nis_jax.errors import NisError
from nis_jax.features.inputs import MAX_FIELD
from nis_jax.logs.columns import Schema, column_key
from nis_jax.logs.database import Database

MAX_LINE_BYTES = 2**21


class Check(NamedTuple):
    column: str
    fails: str
    """SQL that is true for a bad value."""
    expected: str


@dataclass(frozen=True)
class Table:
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

    def select(self, schema: Schema, renamed: Mapping[str, str]) -> tuple[str, set[str]]:
        """SQL for the rows that are not blank, under our names, and the names that the file has."""
        places = schema.match(self.name, self.header, renamed)
        cells = {name: self.cells[place] for name, place in places.items()}
        # Spaces around a value mean nothing, except after what somebody typed.
        trim = dict.fromkeys(cells, "trim") | {"prefix": "ltrim", "user_query": "ltrim"}
        cells = {name: f"{trim[name]}({cell})" for name, cell in cells.items()}
        columns = [f"nullif({cells.get(k, 'NULL::VARCHAR')}, '') AS {k}" for k in schema.names]
        filled = " OR ".join(f"trim({name}) <> ''" for name in places)
        rows = f"SELECT {', '.join(columns)}, __record FROM {self.source}"
        return f"(FROM ({rows}) WHERE {filled})", set(places)

    def with_copy(self, column: str, named: str) -> "Table":
        keys = list(map(column_key, self.header))
        if column_key(column) not in keys:
            raise NisError(
                f'{self.name} has no column "{column}" (found: {", ".join(self.header)}).'
            )
        cell = self.cells[keys.index(column_key(column))]
        return replace(self, header=[*self.header, named], cells=[*self.cells, cell])

    def insert(
        self, database: Database, into: str, values: str, rows: str, checks: Sequence[Check]
    ) -> None:
        """Inserts `SELECT values FROM rows`, and stops at a row that fails a check."""
        cases = " ".join(
            f"WHEN {check.fails} THEN error(format('<{index} {{}} {{}}>{{}}', __record, "
            f"coalesce(length({check.column}), 0), coalesce(left({check.column}, 60), '')))"
            for index, check in enumerate(checks)
        )
        try:
            database.run(
                f"INSERT INTO {into} SELECT {values} FROM {rows} WHERE CASE {cases} ELSE true END"
            )
        except duckdb.InvalidInputException as error:
            failure = re.match(r"Invalid Input Error: <(\d+) (\d+) (\d+)>(.*)", str(error))
            if failure is None:
                self.diagnose()
                raise
            check, length = checks[int(failure[1])], int(failure[3])
            value = f'"{failure[4]}"' if length else "empty"
            value = f"{length:,} characters long" if length > 60 else value
            raise NisError(
                f"{self.name}, {self.place(int(failure[2]))}: {check.column} is {value}; "
                f"expected {check.expected}."
            ) from None


def not_too_long(*columns: str) -> list[Check]:
    expected = f"at most {MAX_FIELD:,} characters"
    return [Check(column, f"length({column}) > {MAX_FIELD}", expected) for column in columns]


def is_null(column: str) -> str:
    """For columns that are not text, where the ways that exports spell "nothing" are not names."""
    return rf"({column} IS NULL OR lower({column}) IN ('null', 'na', 'n/a', 'nan', 'none', '\n'))"


def milliseconds(column: str) -> str:
    """ISO text, or seconds, milliseconds, microseconds or nanoseconds since 1970, told by size."""
    number = f"try_cast({column} AS DOUBLE)"
    unit = (
        f"CASE WHEN {number} < 1e11 THEN 1e3 WHEN {number} < 1e14 THEN 1 "
        f"WHEN {number} < 1e17 THEN 1e-3 ELSE 1e-6 END"
    )
    # The year must come first: 01/02/24 would otherwise be read as a day in the year 1.
    iso = rf"CASE WHEN regexp_matches({column}, '^\d{{4}}') THEN {column} END"
    return (
        f"CASE WHEN {number} IS NULL THEN epoch_us(try_cast({iso} AS TIMESTAMPTZ)) // 1000 "
        f"WHEN {number} >= 0 THEN try_cast(floor({number} * {unit} + 0.01) AS BIGINT) END"
    )


EXPECTED_TIME = "ISO 8601, as in 2024-05-31 14:00:07.250, or seconds or milliseconds since 1970"
