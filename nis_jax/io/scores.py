"""Scores from another ranker, as a file."""

import numpy as np
import pyarrow as pa
from jaxtyping import Float

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.lists import Lists
from nis_jax.io.cells import plain_id
from nis_jax.io.columns import LOG, Columns
from nis_jax.io.database import Database, open_database
from nis_jax.io.files import open_table
from nis_jax.io.finding import PathOrFrame, find_files
from nis_jax.io.items import by_plain_id
from nis_jax.io.options import ReadOptions
from nis_jax.io.shared_sessions import own_session
from nis_jax.io.sheet import Check

SCORES = Columns(
    {
        "session_id": (),
        "prefix": LOG.names["prefix"],
        "item_id": ("candidate", "title"),
        "score": ("relevance", "prediction"),
    },
    required=(("prefix",), ("item_id",), ("score",)),
    kind=LOG.kind,
)
_SCORE = "try_cast(score AS DOUBLE)"


def read_scores(
    path: PathOrFrame, lists: Lists, catalog: Catalog, options: ReadOptions
) -> Float[np.ndarray, " pairs"]:
    """A row without a session_id holds for every session. A pair's repeated scores are averaged."""
    with open_database() as database:
        database.run("CREATE TABLE given (session UBIGINT, prefix TEXT, item TEXT, score DOUBLE)")
        for file in find_files([path]):
            with open_table(database, file, SCORES, options) as table:
                values = f"md5_number_lower(session_id), nfc_normalize(prefix), item_id, {_SCORE}"
                check = Check("score", f"NOT coalesce(isfinite({_SCORE}), false)", "a number")
                rows, _ = table.select(SCORES, table.own_names(options.columns))
                table.insert(database, "given", values, rows, [check])
        wanted = {
            "place": np.arange(len(lists.item)),
            "session": lists.session[lists.owner],
            "user": lists.user[lists.owner],
            "prefix": pa.array(lists.prefix, pa.string()).take(lists.owner),
            "item": pa.array(catalog.item_id, pa.string()).take(lists.item),
        }
        database.connection.register("wanted", pa.table(wanted))
        database.run(f"""
            UPDATE given SET item = known.item_id
            FROM {by_plain_id("(SELECT DISTINCT item AS item_id FROM wanted)")} AS known
            WHERE {plain_id("item")} = known.plain AND item <> known.item_id
        """)
        whole_session = own_session("wanted.session", "wanted.user")
        scores = database.arrow(f"""
            WITH means AS (SELECT * REPLACE (avg(score) AS score) FROM given GROUP BY ALL)
            SELECT coalesce(own.score, shared.score, anyone.score) AS score
            FROM (SELECT * REPLACE (nfc_normalize(prefix) AS prefix) FROM wanted) AS wanted
            LEFT JOIN means AS own USING (session, prefix, item)
            LEFT JOIN means AS shared ON shared.session = {whole_session}
                AND shared.prefix = wanted.prefix AND shared.item = wanted.item
            LEFT JOIN (FROM means WHERE session IS NULL) AS anyone
                ON anyone.prefix = wanted.prefix AND anyone.item = wanted.item
            ORDER BY place
        """)["score"].to_numpy()
        if len(missing := np.flatnonzero(np.isnan(scores))):
            prefix = lists.prefix[lists.owner[missing[0]]]
            item = catalog.item_id[lists.item[missing[0]]]
            raise NisError(
                f"{path} has no score for {len(missing):,} of {len(scores):,} pairs, such as the "
                f'prefix "{prefix}" with the item "{item}". {_fix(database, prefix, item)}'
            )
    return scores


def _fix(database: Database, prefix: str, item: str) -> str:
    spaced = database.value(
        "SELECT min(prefix) FROM given WHERE item = $2 AND prefix <> nfc_normalize($1) "
        "AND trim(prefix) = trim(nfc_normalize($1))",
        prefix,
        item,
    )
    if spaced is None:
        return "Score every row of the log."
    return f'It has "{spaced}", but a trailing space is part of a prefix. Keep them as logged.'
