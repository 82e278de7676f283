"""Versioned folders, local or on `gs://`, that are either whole or known not to be.

An object store cannot rename a folder, so a folder's manifest is what commits it: it is written
first to claim the folder, and again, with each file's checksum, once everything is in place.
A folder that is whole stays whole while it is replaced: see `Format.publish`.
"""

import errno
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.runtime import buckets

TEMPORARY = ".nis-partial"
"""A file whose name starts with this does not make its folder somebody else's."""
_INCOMING = f"{TEMPORARY}.incoming"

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


def _move(origin: epath.Path, path: epath.Path) -> None:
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


@dataclass(frozen=True)
class Format:
    """A kind of folder, known by its manifest `<name>.json`."""

    name: str
    version: int
    private: bool = False
    """Whether only their owner may read its local files."""

    def manifest(self, folder: epath.Path) -> epath.Path:
        return folder / f"{self.name}.json"

    def owns(self, folder: epath.Path) -> bool:
        """Whether we made this folder, whole or not."""
        return self._load(folder) is not None

    def is_whole(self, folder: epath.Path) -> bool:
        return bool((self._load(folder) or {}).get("complete"))

    def check_ours_or_empty(self, folder: epath.Path) -> None:
        if not folder.exists() or self.owns(folder):
            return
        if not folder.is_dir() or any(not n.startswith(TEMPORARY) for n in names_in(folder)):
            raise NisError(
                f"{folder} exists and is not a nis-jax {self.name}. Choose a new or empty folder."
            )

    def read(self, folder: epath.Path) -> dict[str, Any]:
        manifest = self._load(folder)
        if manifest is None:
            cause = f"has no readable {self.name}.json" if folder.exists() else "does not exist"
            raise NisError(f"{folder} is not a nis-jax {self.name}: it {cause}.")
        if manifest["version"] > self.version:
            raise NisError(
                f"{folder} is a {self.name} in format {manifest['version']}, and this nis-jax "
                f"reads up to {self.version}. Upgrade nis-jax."
            )
        if not manifest["complete"]:
            raise NisError(
                f"{folder} is a half-written {self.name}. Rerun the command that made it."
            )
        return manifest

    def write(self, folder: epath.Path, content: dict[str, Any], *, complete: bool = True) -> None:
        header = {"format": f"nis-jax {self.name}", "version": self.version, "complete": complete}
        make_folder(folder)
        with writing(self.manifest(folder), private=self.private) as file:
            file.write(json.dumps(header | content, indent=1).encode())

    def publish(self, staged: Path, folder: epath.Path, content: dict[str, Any]) -> None:
        """Copies the files under `staged` to `folder`, in place of those published there before.

        Readers get the old files or the new ones, whenever this is killed. The new ones wait in
        a subfolder until the manifest names them, and only then move to their places.
        """
        names = sorted(p.relative_to(staged).as_posix() for p in staged.rglob("*") if p.is_file())
        content = content | {"files": {name: checksum(staged / name) for name in names}}
        self._settle(folder)
        old = self._load(folder) or {}
        outgoing = sorted(set(old.get("files", [])) - set(names))
        if old.get("complete"):
            try:
                self._copy_files(staged, names, folder / _INCOMING)
            except OSError:
                with suppress(OSError):
                    remove(folder / _INCOMING)  # It may be what fills the disk.
                raise
            self.write(folder, content | {"outgoing": outgoing})
            self._settle(folder)
        else:
            self.write(folder, {"files": names + outgoing}, complete=False)
            for name in outgoing:
                remove(folder / name)
            self._copy_files(staged, names, folder)
            self.write(folder, content)

    def copy(self, origin: epath.Path, folder: epath.Path) -> None:
        """Publishes at `folder` what is published at `origin`, in the version that it has."""
        content = self.read(origin)
        content.pop("outgoing", None)
        with self.fetched(origin) as local:
            self.publish(local, folder, content)

    def remove(self, folder: epath.Path) -> None:
        """A kill leaves a folder that is known to be ours and half-written, not damaged."""
        self.write(folder, {}, complete=False)
        for name in names_in(folder):
            if name != self.manifest(folder).name:
                remove(folder / name)
        remove(folder)

    def read_file(self, folder: epath.Path, manifest: dict[str, Any], name: str) -> bytes:
        """A published file, checked against its checksum."""
        places = [folder / _INCOMING, folder] if "outgoing" in manifest else [folder]
        cause = "is missing"
        for place in places:
            with suppress(FileNotFoundError):
                data = read_bytes(place / name)
                if hashlib.sha256(data).hexdigest() == manifest["files"][name]:
                    return data
                cause = "is damaged"
        if (now := self._load(folder)) and now.get("files") != manifest["files"]:
            raise NisError(f"{folder} was replaced while it was being read. Try again.")
        raise NisError(f"{folder / name} {cause}. Copy or make the {self.name} again.")

    @contextmanager
    def fetched(self, folder: epath.Path) -> Iterator[Path]:
        """A checked local copy of the published files, for libraries that want a folder."""
        manifest = self.read(folder)
        with scratch() as local:
            for name in manifest["files"]:
                (local / name).parent.mkdir(parents=True, exist_ok=True)
                (local / name).write_bytes(self.read_file(folder, manifest, name))
            yield local

    def _copy_files(self, staged: Path, names: list[str], folder: epath.Path) -> None:
        for name in names:
            make_folder((folder / name).parent)
            copy(staged / name, folder / name, private=self.private)

    def _settle(self, folder: epath.Path) -> None:
        """Ends a replacement that the manifest has committed to, and drops one that it has not."""
        manifest = self._load(folder) or {}
        if "outgoing" in manifest:
            for name in manifest["files"]:
                if (folder / _INCOMING / name).exists():
                    make_folder((folder / name).parent)
                    _move(folder / _INCOMING / name, folder / name)
            for name in manifest.pop("outgoing"):
                remove(folder / name)
            self.write(folder, manifest)
        remove(folder / _INCOMING)

    def _load(self, folder: epath.Path) -> dict[str, Any] | None:
        try:
            manifest = json.loads(read_bytes(self.manifest(folder)))
            if manifest["format"] != f"nis-jax {self.name}":
                return None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            return None
        for name in [*manifest.get("files", []), *manifest.get("outgoing", [])]:
            if os.path.isabs(name) or ".." in Path(name).parts:
                raise NisError(f"{self.manifest(folder)} names a file outside its folder: {name}")
        return manifest


DATASET = Format("dataset", version=2, private=True)
RUN = Format("run", version=2)
CHECKPOINT = Format("checkpoint", version=1)
MODEL = Format("model", version=2)
BASELINE = Format("baseline", version=1)
ABLATION = Format("ablation", version=1)
TREC = Format("trec", version=1)
ANCESTRY = Format("ancestry", version=1, private=True)
