"""Users' own columns as features: what kind each one is, and its raw values.

Files, Python calls and HTTP requests all come through `raw_values`, so they cannot disagree.
"""

import contextlib
import re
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

_NOTHING = {"", "\\n", "null", "nan", "nat", "<na>"}
_NO_NUMBER = _NOTHING | {"na", "n/a", "none", "-", "unknown", "0000", "0000-00-00"}
_TRUTHS = {"true": 1.0, "false": 0.0}
_AMBIGUOUS = {
    re.compile(r"\d{1,2}[./-]\d{1,2}[./-]\d{2,4}\b.*"): "Write dates as in 2024-05-31",
    re.compile(r"-?[\d. ]*\d,\d[\d,.]*"): "Write numbers as in 1250.5",
}
_NAMES_A_DATE = re.compile(r"date|timestamp|released|published|[_ ]at$", re.IGNORECASE)
_EXPECTED = {Kind.NUMBER: "a number, as in 1250.5", Kind.DATE: "a date, as in 2024-05-31"}


def declared(entry: str) -> tuple[str, Kind | None]:
    """An entry of a config's `features`: a column, perhaps with its kind.

    >>> declared("country")[1] is None, declared("zip:category")[0]
    (True, 'zip')
    """
    name, _, kind = entry.rpartition(":")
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
        with contextlib.suppress(ValueError, TypeError):  # Plain numbers need no loop.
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
        usual = float(np.median(numbers))
        is_since_1970 = usual > 1e11 or (usual > 1e7 and bool(_NAMES_A_DATE.search(name)))
        return Kind.DATE if has_full_dates or is_since_1970 else Kind.NUMBER
    if 2 * len(dates) > len(sample):
        return Kind.DATE
    for pattern, advice in _AMBIGUOUS.items():
        found = [value for value in sample if pattern.fullmatch(_text(value))]
        if 2 * len(found) > len(sample):
            raise NisError(
                f'The column "{name}" has values such as "{found[0]}", which can be read in two '
                f'ways. {advice}, or list it as "{name}:category" in `features`.'
            )
    return Kind.CATEGORY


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
    is_year = isinstance(value, int) and 1000 <= value <= 9999
    return milliseconds(str(value) if is_year else value) / DAY_MS


def _categories(value: Any) -> list[str]:
    is_list = isinstance(value, list | tuple | set | frozenset | np.ndarray)
    names = map(_text, value if is_list else _text(value).split("|"))
    return sorted({name.removesuffix(".0") for name in names} - _NOTHING)


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip().casefold()
