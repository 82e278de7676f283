"""The matches of recent prefixes."""

import sys
import threading

import cachetools

from nis_jax.matching.matches import Matches

_BYTES_BESIDE_ARRAYS = 1000


class Cache:
    """Holds at most `size` bytes, and forgets the least recently used first."""

    def __init__(self, size: int) -> None:
        self._lock = threading.Lock()
        self._kept = cachetools.LRUCache[str, tuple[Matches, int]](size, lambda kept: kept[1])

    def get(self, prefix: str) -> Matches | None:
        with self._lock:
            kept = self._kept.get(prefix)
        return kept[0] if kept else None

    def put(self, prefix: str, matches: Matches) -> None:
        size = _BYTES_BESIDE_ARRAYS + sys.getsizeof(prefix) + sum(each.nbytes for each in matches)
        if size <= self._kept.maxsize:
            with self._lock:
                self._kept[prefix] = matches, size
