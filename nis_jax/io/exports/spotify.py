"""`SearchQueries.json` from a Spotify account's data: what one person typed and chose."""

from nis_jax.io.columns import Columns
from nis_jax.io.database import literal
from nis_jax.io.exports.export import Export, has_columns, id_list
from nis_jax.io.sheet import EXPECTED_TIME, Check, Sheet, milliseconds, not_too_long

SEARCHES = Columns({"searchTime": (), "prefix": ("searchQuery",), "searchInteractionURIs": ()})

_TIME = milliseconds("searchTime")
_CHOSEN = id_list("searchInteractionURIs")
_SNAPSHOT = "md5(concat(searchTime, ' ', prefix))"
_CHECKS = [
    *not_too_long("prefix"),
    Check("searchTime", f"{_TIME} IS NULL", EXPECTED_TIME),
    Check(
        "searchInteractionURIs",
        f"searchInteractionURIs NOTNULL AND {_CHOSEN} IS NULL",
        'a JSON list of URIs, as in ["spotify:track:a"]',
    ),
]


class Spotify(Export):
    name = "Spotify"

    def add(self, table: Sheet) -> bool:
        if not has_columns(table, "searchTime", "searchQuery", "searchInteractionURIs"):
            return False
        rows, _ = table.select(SEARCHES, {})
        # The file names nobody. Its first search stands for its owner, wherever the file is kept.
        person = literal(self._database.value(f"SELECT arg_min({_SNAPSHOT}, {_TIME}) FROM {rows}"))
        query_id = f"{person} || {_SNAPSHOT}"
        self.add_queries(table, f"{query_id}, NULL, {person}, prefix, {_TIME}, NULL", rows, _CHECKS)
        self.add_events(table, f"'click', {query_id}, unnest({_CHOSEN}), NULL", rows, _CHECKS)
        return True
