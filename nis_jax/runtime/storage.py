"""Files, local or on `gs://`. One that is written is either whole or not there."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.runtime import buckets

TEMPORARY = ".nis-partial"
"""A file whose name starts with this does not make its folder somebody else's."""

_guards: list[tuple[epath.Path, Callable[[], None]]] = []


def is_remote(path: epath.PathLike) -> bool:
    return "://" in os.fspath(path)


def absolute(path: epath.PathLike) -> epath.Path:
    return epath.Path(path if is_remote(path) else os.path.abspath(path))


def resolved(path: epath.PathLike) -> epath.Path:
    """With links followed, so that two names for one place are equal."""
    return epath.Path(path if is_remote(path) else os.path.realpath(path))


def cache_folder() -> Path:
    """For what can be made again: compiled programs and search indexes."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nis-jax"


@contextmanager
def guarded(folder: epath.Path, check: Callable[[], None]) -> Iterator[None]:
    """Calls `check`, which may raise, before each change that is made under `folder`."""
    guard = (absolute(folder), check)
    _guards.append(guard)
    try:
        yield
    finally:
        _guards.remove(guard)


def check_may_change(path: epath.Path) -> None:
    for folder, check in tuple(_guards):
        if absolute(path).is_relative_to(folder):
            check()


def reading(path: epath.PathLike) -> IO[bytes]:
    return buckets.opened(epath.Path(path)) if is_remote(path) else open(path, "rb")


def read_bytes(path: epath.PathLike) -> bytes:
    return buckets.system(path).cat_file(str(path)) if is_remote(path) else Path(path).read_bytes()


def names_in(folder: epath.Path) -> list[str]:
    return buckets.names_in(folder) if is_remote(folder) else os.listdir(folder)


def make_folder(folder: epath.Path) -> None:
    check_may_change(folder)
    folder.mkdir(parents=True, exist_ok=True)


def remove(path: epath.Path) -> None:
    """Removes a file or a folder, if it is there. Of a link, only the link is removed."""
    check_may_change(path)
    is_link = not is_remote(path) and os.path.islink(path)
    if path.is_dir() and not is_link:
        path.rmtree(missing_ok=True)
    elif is_link or path.exists():
        path.unlink()


@contextmanager
def writing(path: epath.Path, *, private: bool = False) -> Iterator[IO[Any]]:
    """Readers see the old file or the whole new one, even after a power cut."""
    check_may_change(path)
    if is_remote(path):
        with path.open("wb") as file:  # An object appears only when its upload ends.
            yield file
        return
    temporary = Path(path).with_name(f"{TEMPORARY}-{path.name}")
    try:
        temporary.unlink(missing_ok=True)  # One left by a kill would keep its mode.
        temporary.touch(0o600 if private else 0o666)
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        check_may_change(path)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def copy(origin: Path | epath.Path, path: epath.Path, *, private: bool = False) -> None:
    with reading(origin) as source, writing(path, private=private) as target:
        shutil.copyfileobj(source, target)


def move(origin: epath.Path, path: epath.Path) -> None:
    if is_remote(path):
        copy(origin, path)
        remove(origin)
    else:
        check_may_change(path)
        os.replace(origin, path)


def checksum(path: epath.PathLike) -> str:
    digest = hashlib.sha256()
    with reading(path) as file:
        while chunk := file.read(2**22):
            digest.update(chunk)
    return digest.hexdigest()


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary local folder, under $TMPDIR."""
    with tempfile.TemporaryDirectory(prefix="nis-") as folder:
        try:
            yield Path(folder)
        except Exception as error:
            # DuckDB, TensorStore and ArrayRecord each report a full disk in a type of their own.
            full = os.strerror(errno.ENOSPC)
            if full in str(error) and not isinstance(error, OSError | NisError):
                raise OSError(errno.ENOSPC, full, folder) from None
            raise
