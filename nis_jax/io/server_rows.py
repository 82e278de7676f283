"""The server's own logs, where anyone who can reach `/click` may have written a row."""

from nis_jax.features.inputs import MAX_CANDIDATES
from nis_jax.io.database import Database
from nis_jax.io.tally import Tally


def settle_server_rows(database: Database, files: list[int], tally: Tally) -> None:
    """Leaves one row for each hit, clicked or not, in these files."""
    ours = f"file IN ({', '.join(map(str, files))})"
    database.run(f"""
        CREATE TABLE server_clicks AS
        SELECT session, request, item, count() AS times FROM rows
        WHERE {ours} AND click GROUP BY ALL
    """)
    written = database.value(f"DELETE FROM rows WHERE {ours} AND click")
    _drop_long_lists(database, ours, tally)

    clicks, with_repeats = database.run(f"""
        SELECT count(), coalesce(sum(times), 0)
        FROM server_clicks SEMI JOIN (FROM rows WHERE {ours}) USING (session, request, item)
    """).fetchall()[0]
    database.run(f"""
        UPDATE rows SET click = true FROM server_clicks AS chosen
        WHERE {ours} AND rows.session = chosen.session AND rows.request = chosen.request
            AND rows.item = chosen.item
    """)
    tally.set_aside["server clicks on an item that the request did not show"] = (
        written - with_repeats
    )
    tally.set_aside["repeated server clicks"] = with_repeats - clicks


def _drop_long_lists(database: Database, ours: str, tally: Tally) -> None:
    dropped = database.value(f"""
        DELETE FROM rows WHERE {ours} AND request IN (
            SELECT request FROM rows WHERE {ours} GROUP BY request HAVING count() > {MAX_CANDIDATES}
        )
    """)
    tally.set_aside[f"rows of server lists with over {MAX_CANDIDATES:,} candidates"] = dropped
