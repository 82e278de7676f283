"""Divides a session ID that several people used, as on a shared device, into one session each."""

from nis_jax.io.database import Database, literal
from nis_jax.io.events import UNIDENTIFIED
from nis_jax.io.tally import Tally

_IS_KNOWN = f"user NOT IN (0, md5_number_lower({literal(UNIDENTIFIED)}))"


def own_session(session: str, user: str) -> str:
    """SQL for one user's part of a shared session. Applied to that part, it gives the whole."""
    # The shift keeps the result from being 0 where the two IDs are the same text.
    return f"xor({session}, {user} >> 1)"


def divide_shared_sessions(database: Database, tally: Tally) -> None:
    """A row with no user goes with its request, or with whoever was there last, or first."""
    shared = database.value(f"""
        CREATE TABLE shared AS
        SELECT session FROM rows WHERE {_IS_KNOWN} GROUP BY session HAVING min(user) <> max(user)
    """)
    if not shared:
        return
    tally.noted["session IDs that several users share: a session for each user"] = shared
    database.run(f"""
        CREATE TABLE owners AS
        WITH theirs AS (
            SELECT *, CASE WHEN {_IS_KNOWN} THEN user END AS known
            FROM rows WHERE session IN (FROM shared)
        )
        SELECT file, record, coalesce(
            known,
            max(known) FILTER (request NOTNULL) OVER (PARTITION BY session, request),
            last_value(known IGNORE NULLS) OVER (in_order ROWS UNBOUNDED PRECEDING),
            first_value(known IGNORE NULLS)
                OVER (in_order ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
        ) AS owner
        FROM theirs WINDOW in_order AS (PARTITION BY session ORDER BY time, file, record)
    """)
    database.run(
        f"UPDATE rows SET session = {own_session('session', 'owner')} "
        "FROM owners WHERE rows.file = owners.file AND rows.record = owners.record"
    )
