"""What a command was pointed at: logs, a prepared dataset, or only a catalog."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.core.history import Plays
from nis_jax.dataset.dataset import Dataset
from nis_jax.dataset.prepare import prepare
from nis_jax.dataset.store import open_dataset, write_dataset
from nis_jax.io.finding import find_files
from nis_jax.io.histories import read_plays
from nis_jax.io.in_memory import Frame, NamedFrame
from nis_jax.io.items import read_catalog
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import Log, read_log
from nis_jax.io.tally import Tally
from nis_jax.runtime import formats, locking, storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.simulation.sessions import simulate


@dataclass(frozen=True)
class Data:
    paths: Sequence[str | Frame]
    catalog: str | Frame | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    history: str | Frame | None = None
    simulated_sessions: int = 20_000
    """Used when there is only a catalog."""
    as_if_real: bool = False
    """Whether a model may remember what the simulated people clicked."""

    @cached_property
    def prepared(self) -> epath.Path | None:
        """The dataset's folder, if that is what was given."""
        if not self.paths and self.catalog is None:
            raise NisError(
                "Nothing to read. Give log files, a prepared dataset, or --catalog FILE."
            )
        paths = [epath.Path(path) for path in self.paths if isinstance(path, str)]
        folder = next(filter(formats.DATASET.owns, paths), None)
        has_more = len(self.paths) > 1 or self.catalog is not None or self.history is not None
        if folder and (has_more or not self._fits(folder)):
            raise NisError(
                f"{folder} is a prepared dataset, which holds its own lists, catalog and columns. "
                "Give it alone, without --catalog, --history or other options for reading logs."
            )
        return folder

    @cached_property
    def identity(self) -> dict[str, Any]:
        """By content, so that moving or touching a file does not change it."""
        if self.prepared:
            return {"dataset": formats.DATASET.read(self.prepared)["summary"]["fingerprint"][:16]}
        logs = (
            _digest(self.paths) if self.paths else f"{self.simulated_sessions} simulated sessions"
        )
        catalog = None if self.catalog is None else _digest([self.catalog])
        history = {} if self.history is None else {"history": _digest([self.history])}
        return {"logs": logs, "catalog": catalog} | history | self.options.settings()

    @property
    def given(self) -> dict[str, Any]:
        """What the command named, whatever the files hold."""
        given = {
            "paths": list(map(_place, self.paths)),
            "catalog": None if self.catalog is None else _place(self.catalog),
            "options": self.options.settings(),
        }
        if self.history is not None:
            given["history"] = _place(self.history)
        return given if self.paths else given | {"simulated_sessions": self.simulated_sessions}

    def is_given_as(self, earlier: dict[str, Any]) -> bool:
        """Whether an earlier `given` names the same files, to be read in the same way."""

        def normal(given: dict[str, Any]) -> tuple[object, ...]:
            paths = set(map(storage.resolved, given["paths"]))
            catalog = given["catalog"] and storage.resolved(given["catalog"])
            history = given.get("history") and storage.resolved(given["history"])
            options = ReadOptions(**given["options"])
            return paths, catalog, history, options, given.get("simulated_sessions")

        return normal(earlier) == normal(self.given)

    def matches(self, identity: dict[str, Any]) -> bool:
        """Whether the files are still there, with that `identity`."""
        try:
            return self.identity == identity
        except NisError:
            return False

    def places(self) -> list[epath.Path]:
        """The dataset's folder, or else those of the files that are there now."""
        if self.prepared:
            return [self.prepared]
        files = []
        for pattern in [*self.paths, self.catalog, self.history]:
            if isinstance(pattern, str):
                with suppress(NisError):
                    files += find_files([pattern])
        return files

    def load(self, monitor: Monitor) -> Dataset:
        if self.prepared:
            return open_dataset(self.prepared)
        dataset = self._read(monitor) if self.paths else self._simulate(monitor)
        monitor.notice("\n".join(dataset.summary.report))
        return replace(dataset, summary=replace(dataset.summary, reading=self.options.settings()))

    def prepare_into(self, folder: epath.Path, overwrite: bool, monitor: Monitor) -> None:
        if self.prepared:
            raise NisError(f"{self.prepared} is already a prepared dataset. Give log files.")
        formats.DATASET.check_ours_or_empty(folder)
        with locking.locked(folder):
            if formats.DATASET.is_whole(folder) and not overwrite:
                raise NisError(f"{folder} already holds a dataset. Pass --overwrite to replace it.")
            write_dataset(self.load(monitor), folder)

    @property
    def names(self) -> list[str]:
        return [path if isinstance(path, str) else "a table" for path in self.paths]

    def plays_for(self, log: Log) -> Plays | None:
        if self.history is None:
            return None
        plays = read_plays(self.history, log.served, self.options, log.tally)
        users = np.unique(np.concatenate([part.user for part in log.parts]))
        if not (known := int((plays.numbers(users) >= 0).sum())):
            raise NisError(
                "Nobody in the logs is in the history. Check that both have user_id, with the "
                "same IDs."
            )
        log.tally.read["people in the history"] = len(plays.people)
        log.tally.read["of whom searched"] = known
        return plays

    def _fits(self, dataset: epath.Path) -> bool:
        """One config file serves every command, so it may repeat how the dataset was read."""
        if self.options == ReadOptions():
            return True
        earlier = formats.DATASET.read(dataset)["summary"].get("reading", {})
        return self.options.agrees_with(ReadOptions(**earlier))

    def _read(self, monitor: Monitor) -> Dataset:
        monitor.notice(f"Reading {', '.join(self.names[:3])}{', …' * (len(self.paths) > 3)}")
        log = read_log(self.paths, self.catalog, self.options)
        dataset = prepare(log, self.options.carry_clicks, history=self.plays_for(log))
        origin = self.given | {"identity": self.identity}
        return replace(dataset, summary=replace(dataset.summary, origin=origin))

    def _simulate(self, monitor: Monitor) -> Dataset:
        assert self.catalog is not None
        if self.history is not None:
            raise NisError(
                "Learning from --history needs logs of those people's searches. Until you have "
                "some, `nis serve --catalog FILE --history FILE` uses the built-in model."
            )
        catalog = read_catalog(self.catalog, self.options, tally := Tally())
        monitor.notice(
            f"No logs were given, so this uses simulated typing: {self.simulated_sessions:,} "
            "sessions over the catalog. Figures measured on it are not figures for real users."
        )
        with storage.scratch() as local:
            logs = [local / "simulated.parquet"]
            simulate(catalog, logs[0], sessions=self.simulated_sessions, monitor=monitor)
            # The simulator writes our own names, and none of the user's columns.
            fields = replace(self.options, columns={}, encoding="utf-8", log_features=[])
            log = read_log(logs, catalog, fields)
        log.tally.unused = tally.unused
        dataset = prepare(log, self.options.carry_clicks, invented=not self.as_if_real)
        return replace(dataset, summary=replace(dataset.summary, simulated=True))


def _place(given: str | Frame) -> str:
    """A table in memory has no place, so it is known by what it holds."""
    return str(storage.absolute(given)) if isinstance(given, str) else _digest([given])


def _digest(patterns: Sequence[str | Frame]) -> str:
    checksums = sorted(
        file.checksum() if isinstance(file, NamedFrame) else storage.checksum(file)
        for file in find_files(patterns)
    )
    digest = hashlib.sha256(str(checksums).encode()).hexdigest()
    return f"{len(checksums)} file(s) with checksum {digest[:16]}"
