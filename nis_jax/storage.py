"""Versioned folders, local or on `gs://`, that are either whole or known not to be.

An object store cannot rename a folder, so a folder's manifest is what commits it: it is written
first to claim the folder, and again, with each file's checksum, once everything is in place.
"""

import errno
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from etils import epath

from nis_jax.errors import NisError

TEMPORARY = ".nis-partial"
"""A file whose name starts with this does not make its folder somebody else's."""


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
def writing(path: epath.Path, *, private: bool = False) -> Iterator[IO[Any]]:
    """Readers see the old file or the whole new one, even after a power cut."""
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
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def copy(origin: Path | epath.Path, path: epath.Path, *, private: bool = False) -> None:
    with origin.open("rb") as source, writing(path, private=private) as target:
        shutil.copyfileobj(source, target)


def checksum(path: epath.PathLike) -> str:
    digest = hashlib.sha256()
    with epath.Path(path).open("rb") as file:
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
        if not folder.is_dir() or any(not p.name.startswith(TEMPORARY) for p in folder.iterdir()):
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
        folder.mkdir(parents=True, exist_ok=True)
        with writing(self.manifest(folder), private=self.private) as file:
            file.write(json.dumps(header | content, indent=1).encode())

    def publish(self, staged: Path, folder: epath.Path, content: dict[str, Any]) -> None:
        """Copies the files under `staged` to `folder`, in place of those published there before."""
        names = sorted(p.relative_to(staged).as_posix() for p in staged.rglob("*") if p.is_file())
        old = list((self._load(folder) or {}).get("files", []))
        self.write(folder, {"files": sorted({*old, *names})}, complete=False)
        for name in old:
            if (folder / name).exists():
                (folder / name).unlink()
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            copy(staged / name, folder / name, private=self.private)
        self.write(folder, content | {"files": {name: checksum(staged / name) for name in names}})

    def read_file(self, folder: epath.Path, manifest: dict[str, Any], name: str) -> bytes:
        """A published file, checked against its checksum."""
        try:
            data = (folder / name).read_bytes()
        except FileNotFoundError:
            cause = "is missing"
        else:
            if hashlib.sha256(data).hexdigest() == manifest["files"][name]:
                return data
            cause = "is damaged"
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

    def _load(self, folder: epath.Path) -> dict[str, Any] | None:
        try:
            manifest = json.loads(self.manifest(folder).read_bytes())
            if manifest["format"] != f"nis-jax {self.name}":
                return None
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        for name in manifest.get("files", []):
            if os.path.isabs(name) or ".." in Path(name).parts:
                raise NisError(f"{self.manifest(folder)} names a file outside its folder: {name}")
        return manifest


DATASET = Format("dataset", version=1, private=True)
RUN = Format("run", version=2)
CHECKPOINT = Format("checkpoint", version=1)
MODEL = Format("model", version=1)
BASELINE = Format("baseline", version=1)
ABLATION = Format("ablation", version=1)
TREC = Format("trec", version=1)
ANCESTRY = Format("ancestry", version=1, private=True)
