"""Single times and dates, as callers and catalogs spell them."""

import contextlib
import datetime
import math
import numbers
import re
from typing import cast

import numpy as np

DAY_MS = 86_400_000
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?")
_EIGHT_DIGITS = re.compile(r"\d{8}")
_YEAR_FIRST = re.compile(r"^(\d{4})[./-](\d\d?)[./-](\d\d?)")
_HAS_YEAR_LAST = re.compile(r"[\s,-]\d{4}$")
_MONTH_BY_NAME = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")
_UTC_BY_NAME = re.compile(r"\s*(\[.*\]|UTC|GMT)$")
_BEFORE_OFFSET = re.compile(r"\s+(?=[+-]\d)")
_UNITS = {1e11: 1e3, 1e14: 1.0, 1e17: 1e-3, 1e20: 1e-6}
"""Seconds, milliseconds, microseconds and nanoseconds are told apart by their size."""


def milliseconds(value: object) -> int:
    """Since 1970. A time without a zone is UTC. Raises ValueError for what is not a time.

    >>> milliseconds("1970-01-02"), milliseconds("1970-02"), milliseconds(1_700_000_000)
    (86400000, 2678400000, 1700000000000)
    """
    if isinstance(value, np.datetime64):
        value = str(value)
    if isinstance(value, str):
        value = _from_text(value.strip())
    if isinstance(value, datetime.datetime):
        zoned = value if value.tzinfo else value.replace(tzinfo=datetime.UTC)
        return math.floor(zoned.timestamp() * 1000)
    if isinstance(value, datetime.date):
        return (value - datetime.date(1970, 1, 1)).days * DAY_MS
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        for below, unit in _UNITS.items():
            if abs(cast(float, value)) < below:  # A huge integer would overflow a float.
                return math.floor(float(value) * unit)
    raise ValueError(value)


def _from_text(text: str) -> datetime.date | float:
    if text[10:11] == "T" and text[-1] == "Z":  # The usual spelling, of which a history has many.
        return datetime.datetime.fromisoformat(text)
    if partial := _YEAR_OR_MONTH.fullmatch(text):  # Old releases have only a year or a month.
        return datetime.date(int(partial[1]), int(partial[2] or 1), 1)
    if _EIGHT_DIGITS.fullmatch(text):
        return datetime.date.fromisoformat(text)
    if year_first := _YEAR_FIRST.match(text):
        day = datetime.date(*map(int, year_first.groups()))
        time_of_day = _UTC_BY_NAME.sub("", text[year_first.end() :])
        return datetime.datetime.fromisoformat(f"{day}{_BEFORE_OFFSET.sub('', time_of_day)}")
    with contextlib.suppress(ValueError):
        return float(text)
    if _HAS_YEAR_LAST.search(text):
        words = " ".join(re.split(r"[\s,.-]+", text))
        for spelling in _MONTH_BY_NAME:
            with contextlib.suppress(ValueError):
                return datetime.datetime.strptime(words, spelling)
    return datetime.datetime.fromisoformat(text)
