"""Work that is done once."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """The values of the `size` most recently used keys. Several threads may use it."""

    def __init__(self, size: int) -> None:
        import cachetools  # Loading and scoring must not need it.

        self._size, self._lock = size, threading.Lock()
        self._kept = cachetools.LRUCache[Hashable, T](size)

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        if not self._size:
            return compute()
        with self._lock:
            value = self._kept.get(key)
        if value is None:
            value = compute()
            with self._lock:
                self._kept[key] = value
        return value


def knowing(instance: T, **values: Any) -> T:
    """The instance, with these values for its cached properties."""
    vars(instance).update(values)
    return instance
