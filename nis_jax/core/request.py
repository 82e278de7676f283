"""One keystroke's question."""

import datetime
import time as clock
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from nis_jax.core.errors import NisError
from nis_jax.core.times import milliseconds

MAX_FIELD = 4096
"""Longer text is refused, in a file or a call."""

Moment = datetime.datetime | datetime.date | str | float
"""ISO 8601 if it is text, and counted from 1970 if it is a number. Without a zone it is UTC."""


class Request(NamedTuple):
    prefix: str
    time: int = 0
    """Milliseconds since 1970, or 0 if unknown."""
    context: Mapping[str, Any] = MappingProxyType({})
    """The caller's own signals, such as a country."""
    filter: str = ""
    """As `core.filters.as_text` writes it, or nothing."""

    @classmethod
    def checked(
        cls,
        prefix: str,
        time: Moment | None = None,
        context: Mapping[str, Any] | None = None,
        filter: str = "",
    ) -> "Request":
        """From a caller's arguments. `time` defaults to now."""
        check_text("The prefix", prefix)
        if context is not None and not isinstance(context, Mapping):
            raise NisError(f'context is {context!r:.60}; expected a dict like {{"country": "DE"}}.')
        try:
            when = clock.time_ns() // 10**6 if time is None else milliseconds(time)
        except ValueError:
            raise NisError(
                f"time is {time!r:.60}; expected a datetime, ISO 8601 text, or seconds since 1970."
            ) from None
        return cls(prefix, when, context or {}, filter)


def check_text(what: str, value: object, limit: int = MAX_FIELD) -> None:
    if not isinstance(value, str):
        raise NisError(f"{what} is {value!r:.60}; expected text.")
    if len(value) > limit:
        raise NisError(f"{what} has {len(value):,} characters; the limit is {limit:,}.")
