"""Single times and dates, as callers and catalogs spell them."""

import datetime
import math
import numbers
import re

import numpy as np

DAY_MS = 86_400_000
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?")
_EIGHT_DIGITS = re.compile(r"\d{8}")
_UTC_BY_NAME = re.compile(r"\s*(\[.*\]|UTC|GMT)$")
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
            if abs(float(value)) < below:
                return math.floor(float(value) * unit)
    raise ValueError(value)


def _from_text(text: str) -> datetime.date | float:
    if partial := _YEAR_OR_MONTH.fullmatch(text):  # Old releases have only a year or a month.
        return datetime.date(int(partial[1]), int(partial[2] or 1), 1)
    if _EIGHT_DIGITS.fullmatch(text):
        return datetime.date.fromisoformat(text)
    try:
        return float(text)
    except ValueError:
        iso = _UTC_BY_NAME.sub("", text.replace("/", "-"))
        return datetime.datetime.fromisoformat(iso)
