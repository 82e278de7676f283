"""Finds users' files, from paths, folders and globs."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias, overload

from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.io import events
from nis_jax.io.in_memory import Frame, NamedFrame
from nis_jax.runtime import buckets, storage
from nis_jax.runtime.buckets import Stored

PathOrFrame: TypeAlias = epath.PathLike | Frame
File: TypeAlias = epath.Path | NamedFrame

_SIDECARS = (".csv.metadata", ".txt.metadata")
"""Athena writes one beside each result."""


@overload
def find_files(sources: Sequence[epath.PathLike], kind: str = ...) -> list[epath.Path]: ...
@overload
def find_files(sources: Sequence[PathOrFrame], kind: str = ...) -> list[File]: ...
def find_files(sources: Sequence[PathOrFrame], kind: str = "log") -> Sequence[File]:
    """Expands globs and folders, passing over their `_SUCCESS`, sidecars and empty files.

    A table in memory counts as one file, which messages name by its `kind`.
    """
    files: dict[File, File] = {}
    for number, source in enumerate(sources, start=1):
        if isinstance(source, str | os.PathLike):
            files |= {storage.absolute(file): file for file, *_ in stored_files(os.fspath(source))}
        else:
            name = f"The {kind} table" if len(sources) == 1 else f"The {kind} table {number}"
            table = NamedFrame.of(source, name)
            files[table] = table
    # A shell expands `results/*` to the sidecars too.
    data = [file for file in files.values() if not file.name.endswith(_SIDECARS)]
    return data or list(files.values())


def stored_files(pattern: str) -> list[Stored]:
    """In natural order, so that part-2 comes before part-10."""
    found = list((_remote if storage.is_remote(pattern) else _local)(pattern))
    if [file.path for file in found] != [epath.Path(pattern)]:  # One that is named is always read.
        found = [file for file in found if file.size and not events.is_unwritten(file.path)]
    if not found:
        raise NisError(f"{pattern}: no such file, or nothing in it. Check the path.")
    return sorted(found, key=lambda file: [_natural(part) for part in file.path.parts])


def _local(pattern: str) -> Iterator[Stored]:
    def walk(path: epath.Path) -> Iterator[Stored]:
        if path.is_dir():
            for child in path.iterdir():
                yield from () if _is_hidden(child.name) else walk(child)
        else:
            stat = os.stat(path)  # epath rounds times to seconds, and fails on a nameless owner.
            yield Stored(path, stat.st_size, (stat.st_ino, stat.st_size, stat.st_mtime_ns))

    if os.path.exists(pattern):
        yield from walk(epath.Path(pattern))
        return
    for path in map(epath.Path, glob.glob(pattern, recursive=True)):
        yield from () if _is_hidden(path.name) else walk(path)


def _remote(pattern: str) -> Iterator[Stored]:
    def under(folder: epath.Path) -> list[Stored]:
        depth = len(folder.parts)
        found = buckets.objects_under(folder)
        return [file for file in found if not any(map(_is_hidden, file.path.parts[depth:]))]

    # To a bucket's library, a ? in a name is a URL's query.
    if "?" not in pattern and (found := under(epath.Path(pattern))):
        yield from found
    elif glob.has_magic(pattern):
        objects, folders = buckets.matching(pattern)
        yield from (file for file in objects if not _is_hidden(file.path.name))
        for folder in folders:
            yield from () if _is_hidden(folder.name) else under(folder)


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)
