"""Synonyms, pins and blocks, from one TOML file."""

import itertools
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.matching import likelihoods
from nis_jax.matching.matches import Found, Match, Matches, best_of
from nis_jax.retrieval.shelf import Matcher, query_key
from nis_jax.runtime import storage

MOST_PINS = 20
MOST_REWORDINGS = 8
LONGEST_SYNONYM = 8
"""In words."""
SHORTEST_BEGINNING = 4
"""With this many characters typed, the beginning of a synonym counts as the synonym."""
_TABLES = ("synonyms", "pins", "blocks")


@dataclass(frozen=True)
class Rules:
    synonyms: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What else to search for, by the `query_key` of the words that were typed."""
    pins: Mapping[str, Sequence[str]] = field(default_factory=dict)
    blocks: frozenset[str] = frozenset()

    @classmethod
    def read(cls, path: epath.PathLike) -> Self:
        try:
            return cls.of(tomllib.loads(storage.read_bytes(path).decode("utf-8-sig")))
        except UnicodeDecodeError:
            raise NisError(f"{path} is not UTF-8 text, as TOML must be. Save it so.") from None
        except OSError as error:
            raise NisError(f"{path} cannot be read: {error.strerror}.") from None
        except (NisError, tomllib.TOMLDecodeError) as error:
            raise NisError(f"{path}: {error}") from None

    @classmethod
    def of(cls, tables: Mapping[str, Any]) -> Self:
        """From a dict with the file's tables."""
        for name, table in tables.items():
            if name not in _TABLES or not isinstance(table, Mapping):
                raise NisError(f'"{name}" is outside the tables [synonyms], [pins] and [blocks].')
        synonyms, pins = (_by_query(name, tables.get(name, {})) for name in ("synonyms", "pins"))
        for typed in synonyms:
            if not 1 <= len(typed.split()) <= LONGEST_SYNONYM:
                raise NisError(f'"{typed}" in [synonyms] must have 1 to {LONGEST_SYNONYM} words.')
        for typed, item_ids in pins.items():
            if len(item_ids) > MOST_PINS:
                raise NisError(f'"{typed}" has {len(item_ids)} pins; the limit is {MOST_PINS}.')
        blocks = tables.get("blocks", {})
        for name in blocks.keys() - {"items"}:
            raise NisError(f'[blocks] has no setting "{name}". Write items = ["ID", "ID"].')
        return cls(synonyms, pins, frozenset(_texts("blocks", "items", blocks.get("items", []))))

    def rewordings(self, prefix: str) -> list[str]:
        """The query with a synonym in place of some of its words, in each way that there is."""
        if not self.synonyms:
            return []
        words, found = query_key(prefix).split(), []
        for first, length in itertools.product(range(len(words)), range(LONGEST_SYNONYM, 0, -1)):
            end = first + length
            if end <= len(words):
                typed = " ".join(words[first:end])
                others = list(self.synonyms.get(typed, ()))
                if end == len(words) and not prefix.endswith(" "):
                    others += self._by_beginning.get(typed, ())
                found += [" ".join([*words[:first], other, *words[end:]]) for other in others]
        return list(dict.fromkeys(found))[:MOST_REWORDINGS]

    @cached_property
    def _by_beginning(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for typed, others in self.synonyms.items():
            for end in range(SHORTEST_BEGINNING, len(typed)):
                found.setdefault(typed[:end], []).extend(others)
        return found


@dataclass(frozen=True)
class WithSynonyms:
    """What a synonym matches without a typo counts as matched through an alias."""

    index: Matcher
    rules: Rules

    def matches(self, prefix: str) -> Matches:
        own, rewordings = self.index.matches(prefix), self.rules.rewordings(prefix)
        if not rewordings:
            return own
        found = [Found(*own)]
        for other in map(self.index.matches, rewordings):
            clean = np.flatnonzero(other.match >= Match.CLEAN.value)
            likelihood = other.likelihood[clean] * likelihoods.ALIAS
            alias = np.full(len(clean), Match.ALIAS.value, np.int8)
            found.append(Found(other.item[clean], likelihood, other.match[clean], alias))
        return best_of(Found.joined(found))


def _by_query(name: str, table: Mapping[str, Any]) -> dict[str, list[str]]:
    joined: dict[str, list[str]] = {}
    for typed, given in table.items():
        key = query_key(typed)
        joined[key] = list(dict.fromkeys([*joined.get(key, ()), *_texts(name, typed, given)]))
    return joined


def _texts(table: str, key: str, given: Any) -> list[str]:
    values = given if isinstance(given, list) else [given]
    if not all(type(value) in (str, int) and str(value).strip() for value in values):
        raise NisError(
            f'"{key}" in [{table}] is {given!r:.60}; expected text or a list of texts. '
            "A query with a dot in it needs quotes."
        )
    return [str(value).strip() for value in values]
