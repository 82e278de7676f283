"""Users' own columns as features: what kind each one is, and its raw values.

Files, Python calls and HTTP requests all come through `raw_values`, so they cannot disagree.
"""

import contextlib
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from nis_jax.core.errors import NisError
from nis_jax.core.text import column_key
from nis_jax.core.times import DAY_MS, milliseconds
from nis_jax.features.built_in import BUILT_IN
from nis_jax.features.schema import Feature, Kind, Level, Provider

MOST_SLOTS = 32
"""Of a longer list of categories, the first this many are read."""
NAMED_KINDS = (Kind.CATEGORY, Kind.NUMBER, Kind.DATE)

_OTHER_KIND_NAMES = {"categorical", "list", "text", "string", "numeric", "int", "float", "datetime"}
_NOTHING = {"", "\\n", "null", "nan", "nat", "<na>"}
_NO_NUMBER = _NOTHING | {"na", "n/a", "#n/a", "none", "-", "unknown", "0000", "0000-00-00"}
_TRUTHS = {"true": 1.0, "false": 0.0}
_AMBIGUOUS = {
    re.compile(r"\d{1,2}[./-]\d{1,2}[./-]\d{2,4}\b.*"): "Write dates as in 2024-05-31",
    re.compile(r"\d{1,2}[ -][a-z]{3}[ -]\d\d"): "Write dates as in 2024-05-31",
    re.compile(r"\d+(:\d\d){1,2}(\.\d+)?"): "Write durations in seconds",
    re.compile(r"[-−(]?[$€£]?\s?\d[\d.,'’\s]*[%$€£)]?"): "Write numbers as in 1250.5",
}
_NAMES_A_DATE = re.compile(r"(?<!candi)date(?!s)|timestamp|released|published|[_ ]at$", re.I)
_BETWEEN_CATEGORIES = re.compile(r"[|,;]")
_SPREADSHEET_DAYS = (10_000, 80_000)
_THIS_CENTURY_MS = (946_684_800_000, 4_102_444_800_000)
_EXPECTED = {Kind.NUMBER: "a number, as in 1250.5", Kind.DATE: "a date, as in 2024-05-31"}


def declared(entry: str) -> tuple[str, Kind | None]:
    """An entry of a config's `features`: a column, perhaps with its kind.

    >>> declared("country")[1] is None, declared("zip:category")[0]
    (True, 'zip')
    """
    name, _, kind = entry.rpartition(":")
    if name and kind.strip().lower() in _OTHER_KIND_NAMES:
        raise NisError(f'In "{entry}", the kind must be category, number or date.')
    name, stated = (name, Kind(kind)) if name and kind in NAMED_KINDS else (entry, None)
    if column_key(name) in map(column_key, BUILT_IN):
        raise NisError(f'"{name}" is a built-in feature already. Leave it out of `features`.')
    return name, stated


def inferred(entry: str, level: Level, source: Provider, distinct: Iterable[Any]) -> Feature:
    """The feature for a column that holds these values. It has yet to be fitted to training."""
    name, kind = declared(entry)
    values = [value for value in distinct if _text(value) not in _NO_NUMBER]
    if not values:
        raise NisError(f'The {source}\'s column "{name}" is empty. Leave it out of `features`.')
    kind = kind or _kind(name, values)
    longest = max(len(_categories(value)) for value in values) if kind == Kind.CATEGORY else 1
    slots = min(max(longest, 1), MOST_SLOTS)
    return Feature(name, level, kind, source, slots=slots)


def raw_values(feature: Feature, values: Sequence[Any]) -> Float[np.ndarray, "values ..."]:
    """From text or Python's own types. None and the like are missing values."""
    if feature.kind == Kind.CATEGORY:
        raw = feature.missing(len(values))
        for row, value in enumerate(values):
            hashes = list(map(category_hash, _categories(value)[: feature.slots]))
            raw[row, : len(hashes)] = hashes
        return raw
    if feature.kind == Kind.NUMBER:
        with contextlib.suppress(ValueError, TypeError, OverflowError), np.errstate(over="ignore"):
            # Plain numbers need no loop.
            raw = np.array(values, object).astype(np.float32)
            if raw.shape == (len(values),) and not np.isinf(raw).any():
                return raw
    return np.array([_one_value(feature, value) for value in values], np.float32)


def given_values(feature: Feature, rows: Sequence[Mapping[str, Any]]) -> list[Any]:
    """The feature's entry in each of a caller's dicts, or None."""
    key = column_key(feature.name)
    return [next((row[k] for k in row if column_key(str(k)) == key), None) for row in rows]


def category_hash(name: str) -> int:
    """It has 24 bits, which a float32 holds exactly."""
    return zlib.crc32(name.encode(errors="replace")) % 2**24


def _kind(name: str, values: Sequence[Any]) -> Kind:
    """A column that is mostly numbers or dates is of that kind, so a stray value is an error."""
    sample = values[:: 1 + len(values) // 2000]
    numbers = [each for each in (_tried(_number, value) for value in sample) if each is not None]
    dates = [value for value in sample if _tried(_days, value) is not None]
    if 2 * len(numbers) > len(sample):
        has_full_dates = any(_tried(_number, value) is None for value in dates)
        is_date = has_full_dates or _stand_for_dates(name, float(np.median(numbers)))
        return Kind.DATE if is_date else Kind.NUMBER
    if 2 * len(dates) > len(sample):
        return Kind.DATE
    for pattern, advice in _AMBIGUOUS.items():
        found = [value for value in sample if pattern.fullmatch(_text(value))]
        if 2 * len(found) > len(sample):
            example = next(value for value in found if _tried(_number, value) is None)
            raise NisError(
                f'The column "{name}" has values such as "{example}", which can be read in two '
                f'ways. {advice}, or list it as "{name}:category" in `features`.'
            )
    return Kind.CATEGORY


def _stand_for_dates(name: str, usual: float) -> bool:
    """For a column of numbers: years, 20240531, or a count since 1970."""
    if not _NAMES_A_DATE.search(name):
        return _THIS_CENTURY_MS[0] < usual < _THIS_CENTURY_MS[1]
    if _SPREADSHEET_DAYS[0] < usual < _SPREADSHEET_DAYS[1]:
        raise NisError(
            f'The column "{name}" has values such as {usual:.0f}, which may be a spreadsheet\'s '
            f'day numbers. Write dates as in 2024-05-31, or list it as "{name}:number" in '
            "`features`."
        )
    return 1000 <= usual <= 9999 or usual > 1e7


def _one_value(feature: Feature, value: Any) -> float:
    if _text(value) in _NO_NUMBER:
        return np.nan
    parsed = _tried(_number if feature.kind == Kind.NUMBER else _days, value)
    if parsed is None:
        raise NisError(
            f"{feature.name} is {value!r:.60}; expected {_EXPECTED[feature.kind]}, or nothing. "
            f'If its values are names, train with "{feature.name}:category" in `features`.'
        )
    return parsed


def _tried(parse: Callable[[Any], float], value: Any) -> float | None:
    try:
        number = parse(value)
    except (ValueError, TypeError, OverflowError):
        return None
    return number if abs(number) < 1e38 else None


def _number(value: Any) -> float:
    return _TRUTHS[_text(value)] if _text(value) in _TRUTHS else float(value)


def _days(value: Any) -> float:
    """As text, 2019 is a year and 20190531 a day, though a data frame holds them as floats."""
    return milliseconds(str(value).strip().removesuffix(".0")) / DAY_MS


def _categories(value: Any) -> list[str]:
    """A name with a comma in it becomes two categories, which together still tell it apart."""
    is_list = isinstance(value, list | tuple | set | frozenset | np.ndarray)
    text = unicodedata.normalize("NFC", "|".join(map(_text, value if is_list else [value])))
    names = {name.strip().removesuffix(".0") for name in _BETWEEN_CATEGORIES.split(text)}
    return sorted(names - _NOTHING)


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip().casefold()
