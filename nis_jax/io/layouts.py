"""Which of the columns that order rows each session has. Files may differ in that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from nis_jax.core.errors import NisError
from nis_jax.io.database import Database

_STORED_AS = {"rank": "rank", "timestamp": "time", "request_id": "request", "search_id": "search"}

Layout = frozenset[str]
"""Some of `rank`, `timestamp`, `request_id` and `search_id`."""


class Origin(NamedTuple):
    """The file, or the export, that rows came from. `rows.file` is its number."""

    name: str
    place: Callable[[int], str]


@dataclass(frozen=True)
class Layouts:
    kinds: list[Layout]
    """If there are several, the table `layouts` has an index into them for each session."""
    click_files: list[int]
    """Files that hold only clicks."""

    def all_have(self, column: str) -> bool:
        return all(column in kind for kind in self.kinds)

    def some_lack(self, column: str) -> bool:
        return any(column in kind for kind in self.kinds) and not self.all_have(column)


def find_layouts(database: Database, origins: list[Origin]) -> Layouts:
    by_file, click_files = _file_layouts(database, origins)
    if len(set(by_file.values())) > 1:
        for number in _clicks_of_other_files(database, click_files):
            del by_file[number]
    kinds = list(dict.fromkeys(by_file.values())) or [Layout()]
    if len(kinds) > 1:
        _assign_sessions(database, by_file, kinds, origins)
    return Layouts(kinds, click_files)


def _file_layouts(database: Database, origins: list[Origin]) -> tuple[dict[int, Layout], list[int]]:
    """A column is on all of a file's rows or none, though a click's own row needs only a time."""
    counts = ", ".join(f"'{name}': count({stored})" for name, stored in _STORED_AS.items())
    groups = database.run(
        f"SELECT file, click, count(), {{{counts}}} FROM rows WHERE item NOTNULL "
        "GROUP BY file, click ORDER BY file, click"
    ).fetchall()
    by_file: dict[int, Layout] = {}
    click_files = []
    for number, clicked, rows, filled in groups:
        if number not in by_file:  # The unclicked rows come first, if there are any.
            by_file[number] = Layout(name for name in _STORED_AS if filled[name])
            click_files += [number] * clicked
            required = by_file[number]
        else:
            required = by_file[number] & {"timestamp"}
        for name in _STORED_AS:
            if name in required and filled[name] < rows:
                raise _gap(database, origins[number], number, clicked, name)
    return by_file, click_files


def _gap(database: Database, origin: Origin, number: int, clicked: bool, name: str) -> NisError:
    record = database.value(
        f"SELECT min(record) FROM rows WHERE {_STORED_AS[name]} IS NULL AND item NOTNULL "
        f"AND file = {number} AND click = {clicked}"
    )
    return NisError(
        f"{origin.name}, {origin.place(record)}: {name} is missing, and other rows have one. "
        "Fill it in everywhere, or leave the column out."
    )


def _clicks_of_other_files(database: Database, click_files: list[int]) -> list[int]:
    """Files of clicks on lists that are in other files, as opposed to logs of clicks alone."""
    found = database.run(
        "SELECT DISTINCT file FROM rows WHERE file IN ? "
        "AND session IN (SELECT session FROM rows WHERE NOT click AND item NOTNULL) "
        "AND item NOTNULL",
        click_files,
    )
    return [number for (number,) in found.fetchall()]


def _assign_sessions(
    database: Database, by_file: dict[int, Layout], kinds: list[Layout], origins: list[Origin]
) -> None:
    database.run(
        """
        CREATE TABLE layouts AS
        SELECT session, min(kind) AS kind, arg_min(file, kind) AS one, arg_max(file, kind) AS other,
            min(kind) <> max(kind) AS is_mixed
        FROM rows JOIN (SELECT unnest(?) AS file, unnest(?) AS kind) USING (file)
        WHERE item NOTNULL GROUP BY session
        """,
        list(by_file),
        [kinds.index(layout) for layout in by_file.values()],
    )
    mixed = database.run("SELECT one, other FROM layouts WHERE is_mixed ORDER BY ALL LIMIT 1")
    for one, other in mixed.fetchall():
        name = min(by_file[one] ^ by_file[other])
        having, lacking = (one, other) if name in by_file[one] else (other, one)
        raise NisError(
            f"{origins[lacking].name} has no {name}, and shares a session with "
            f"{origins[having].name}, which has. Add the column, or leave it out of both. "
            "If these are different sessions, give them different IDs."
        )
