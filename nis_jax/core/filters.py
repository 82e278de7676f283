"""A request's filter, and the one text that stands for it in caches and event logs."""

import functools
import numbers
import re
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from nis_jax.core.errors import NisError

TYPE = "type"
ONE_TYPE, CONDITIONS = "type:", "where:"
"""A filter's text begins with one of these. Any other text in a log is not ours."""
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)\.\d+")


class Condition(NamedTuple):
    """It holds for an item that has any of the values."""

    column: str
    values: tuple[str, ...]

    @classmethod
    def checked(cls, column: str, given: Any) -> "Condition":
        """From a caller's value, or list of alternatives."""
        values: set[str] = set()
        for value in given if is_list(given) else [given]:
            is_value = isinstance(value, str | numbers.Real | np.bool_) and value == value
            if not is_value or not comparable(value):
                raise NisError(
                    f"The filter on {column} is {value!r:.60}; expected text, a number, true or "
                    "false, or a list of them."
                )
            values.update(filter(None, map(comparable, str(value).split("|"))))
        return cls(column, tuple(sorted(values)))


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | np.ndarray)


def comparable(value: Any) -> str:
    """The same for values that people take for the same.

    >>> comparable(" DE"), comparable(True), comparable(2020.0), comparable("007")
    ('de', 'true', '2020', '007')
    """
    text = str(value).strip().casefold()
    return text.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(text) else text


def as_text(conditions: Iterable[Condition]) -> str:
    """
    >>> as_text([Condition("type", ("podcast",))])
    'type:podcast'
    >>> as_text([Condition("markets", ("at", "de")), Condition("genres", ("r&b",))])
    'where:genres=r%26b&markets=at|de'
    """
    ordered = sorted(set(conditions))
    if not ordered:
        return ""
    if len(ordered) == 1 and ordered[0].column == TYPE and len(ordered[0].values) == 1:
        return ONE_TYPE + ordered[0].values[0]
    parts = (f"{_quoted(column)}={'|'.join(map(_quoted, values))}" for column, values in ordered)
    return CONDITIONS + "&".join(parts)


@functools.lru_cache(maxsize=1024)
def conditions_of(text: str) -> tuple[Condition, ...]:
    if text.startswith(ONE_TYPE):
        return (Condition(TYPE, (text.removeprefix(ONE_TYPE),)),)
    if not text.startswith(CONDITIONS):
        return ()
    parts = (part.partition("=") for part in text.removeprefix(CONDITIONS).split("&"))
    return tuple(
        Condition(unquote(column), tuple(map(unquote, filter(None, values.split("|")))))
        for column, _, values in parts
    )


def is_by_type(filters: np.ndarray) -> np.ndarray:
    """For each filter's text, whether it limits the types."""
    limits = {text: any(c.column == TYPE for c in conditions_of(text)) for text in set(filters)}
    return np.fromiter(map(limits.__getitem__, filters), bool, len(filters))


def _quoted(text: str) -> str:
    return quote(text, safe=" :/", errors="replace")
