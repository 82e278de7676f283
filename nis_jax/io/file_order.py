"""Where no column orders the keystrokes the file must, and these checks say when it does not."""

import itertools
from collections import Counter

import numpy as np
from jaxtyping import Int

from nis_jax.core.errors import NisError
from nis_jax.core.lists import changes
from nis_jax.io.ordering import Rows

LISTS_SAMPLED = 50_000
_FIX = "If the log has a column of times, name it with --column timestamp=NAME"


def check_file_order(rows: Rows, first: Int[np.ndarray, " lists"], names: list[str]) -> None:
    """`first` has the first row of each list, and `names` the name of each file."""
    _check_together(rows, first)
    _check_forwards(rows, first[:LISTS_SAMPLED], names)


def _check_together(rows: Rows, first: Int[np.ndarray, " lists"]) -> None:
    """Shuffled rows make fragments: many short lists for each prefix of a session."""
    session, prefix = rows["session"][first], rows["prefix"][first]
    order = np.lexsort((prefix, session))
    distinct = changes(session[order], prefix[order]).sum()
    if len(first) > 2 * distinct and len(rows) < 2 * len(first) and not rows["click"].all():
        raise NisError(
            "The rows of each list are not together, and there is no timestamp or request_id to "
            f"group them by. {_FIX}; if not, export the rows in the order shown."
        )


def _check_forwards(rows: Rows, first: Int[np.ndarray, " lists"], names: list[str]) -> None:
    """People cannot delete more than they have typed, so prefixes mostly grow."""
    grows, shrinks = Counter[int](), Counter[int]()
    steps = itertools.pairwise(rows.text("prefix", first))
    same_session = ~changes(rows["session"][first])[1:]
    files = rows["file"][first[1:]].tolist()
    for (before, after), file in itertools.compress(zip(steps, files, strict=True), same_session):
        if before and after:
            grows[file] += len(after) > len(before) and after.startswith(before)
            shrinks[file] += len(after) < len(before) and before.startswith(after)
    for file in sorted(shrinks):
        if shrinks[file] > 1.5 * grows[file] + 3:
            raise NisError(
                f"{names[file]}: the keystrokes run backwards, as if the newest row came first, "
                f"and there is no timestamp to order them by. {_FIX}; if not, export the rows "
                "oldest first."
            )
