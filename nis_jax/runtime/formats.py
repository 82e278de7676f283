"""Versioned folders, local or on `gs://`, that are either whole or known not to be.

An object store cannot rename a folder, so a folder's manifest is what commits it: it is written
first to claim the folder, and again, with each file's checksum, once everything is in place.
A folder that is whole stays whole while it is replaced: see `Format.publish`.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.runtime import storage

_INCOMING = f"{storage.TEMPORARY}.incoming"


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
        if not folder.is_dir() or any(
            not n.startswith(storage.TEMPORARY) for n in storage.names_in(folder)
        ):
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
        storage.make_folder(folder)
        with storage.writing(self.manifest(folder), private=self.private) as file:
            file.write(json.dumps(header | content, indent=1).encode())

    def publish(self, staged: Path, folder: epath.Path, content: dict[str, Any]) -> None:
        """Copies the files under `staged` to `folder`, in place of those published there before.

        Readers get the old files or the new ones, whenever this is killed. The new ones wait in
        a subfolder until the manifest names them, and only then move to their places.
        """
        names = sorted(p.relative_to(staged).as_posix() for p in staged.rglob("*") if p.is_file())
        content = content | {"files": {name: storage.checksum(staged / name) for name in names}}
        self._settle(folder)
        old = self._load(folder) or {}
        outgoing = sorted(set(old.get("files", [])) - set(names))
        if old.get("complete"):
            try:
                self._copy_files(staged, names, folder / _INCOMING)
            except OSError:
                with suppress(OSError):
                    storage.remove(folder / _INCOMING)  # It may be what fills the disk.
                raise
            self.write(folder, content | {"outgoing": outgoing})
            self._settle(folder)
        else:
            self.write(folder, {"files": names + outgoing}, complete=False)
            for name in outgoing:
                storage.remove(folder / name)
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
        for name in storage.names_in(folder):
            if name != self.manifest(folder).name:
                storage.remove(folder / name)
        storage.remove(folder)

    def read_file(self, folder: epath.Path, manifest: dict[str, Any], name: str) -> bytes:
        """A published file, checked against its checksum."""
        places = [folder / _INCOMING, folder] if "outgoing" in manifest else [folder]
        cause = "is missing"
        for place in places:
            with suppress(FileNotFoundError):
                data = storage.read_bytes(place / name)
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
        with storage.scratch() as local:
            for name in manifest["files"]:
                (local / name).parent.mkdir(parents=True, exist_ok=True)
                (local / name).write_bytes(self.read_file(folder, manifest, name))
            yield local

    def _copy_files(self, staged: Path, names: list[str], folder: epath.Path) -> None:
        for name in names:
            storage.make_folder((folder / name).parent)
            storage.copy(staged / name, folder / name, private=self.private)

    def _settle(self, folder: epath.Path) -> None:
        """Ends a replacement that the manifest has committed to, and drops one that it has not."""
        manifest = self._load(folder) or {}
        if "outgoing" in manifest:
            for name in manifest["files"]:
                if (folder / _INCOMING / name).exists():
                    storage.make_folder((folder / name).parent)
                    storage.move(folder / _INCOMING / name, folder / name)
            for name in manifest.pop("outgoing"):
                storage.remove(folder / name)
            self.write(folder, manifest)
        storage.remove(folder / _INCOMING)

    def _load(self, folder: epath.Path) -> dict[str, Any] | None:
        try:
            manifest = json.loads(storage.read_bytes(self.manifest(folder)))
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
