"""Trains a baseline once, and keeps it in the run's folder."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.runtime import formats, hosts, locking, storage

EXTRAS = {"lambdamart": ("lightgbm",), "bert": ("torch", "transformers")}


def require_extra(name: str) -> None:
    name = name.partition("-")[0]
    if missing := [m for m in EXTRAS.get(name, ()) if importlib.util.find_spec(m) is None]:
        raise NisError(
            f"The {name} baseline needs {' and '.join(missing)}. "
            f'Run `pip install ".[{name}]"` in the checkout, or `pip install {" ".join(missing)}`.'
        )


@contextmanager
def kept(
    folder: epath.Path, settings: dict[str, Any], train: Callable[[Path], None]
) -> Iterator[Path]:
    """Yields a local folder with what `train` wrote, now or earlier for the same settings."""

    def ensure() -> None:
        if formats.BASELINE.is_whole(folder) and formats.BASELINE.read(folder)["for"] == settings:
            return
        formats.BASELINE.check_ours_or_empty(folder)
        with locking.locked(folder), storage.scratch() as staged:
            train(staged)
            formats.BASELINE.publish(staged, folder, {"for": settings})

    hosts.on_leader(ensure)
    with formats.BASELINE.fetched(folder) as local:
        yield local
