"""A run's folder: what it was started with, and whether a command may go on with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from etils import epath

from nis_jax import devices, storage
from nis_jax.dataset.dataset import SPLITS
from nis_jax.dataset.source import Source
from nis_jax.dataset.store import open_dataset, write_dataset
from nis_jax.errors import NisError
from nis_jax.model import saved
from nis_jax.monitor import Monitor
from nis_jax.training.ancestry import Ancestry
from nis_jax.training.config import AUTOMATIC, PAPER, Config
from nis_jax.training.warm_start import check_same_shape

_FITTED = ("steps", "batch_size", "candidates")


@dataclass(frozen=True)
class RunFolder:
    path: epath.Path

    @property
    def model(self) -> epath.Path:
        return self.path / saved.FOLDER_IN_RUN

    @property
    def checkpoints(self) -> epath.Path:
        return self.path / "checkpoints"

    @property
    def curves(self) -> epath.Path:
        return self.path / "curves"

    @property
    def baselines(self) -> epath.Path:
        return self.path / "baselines"

    @property
    def ancestry(self) -> epath.Path:
        return self.path / "ancestry"

    def record(self) -> dict[str, Any]:
        return storage.RUN.read(self.path)

    def config(self) -> Config:
        return PAPER.updated(self.record()["config"])

    def dataset(self) -> epath.Path:
        elsewhere = self.record()["dataset"]
        return epath.Path(elsewhere) if elsewhere else self.path / "dataset"

    def is_finished(self) -> bool:
        return storage.MODEL.is_whole(self.model)

    def inherited_sessions(self) -> np.ndarray:
        """The `SESSION` records that `--init-from` ancestors were trained or validated on.

        They are in order of hash, and a hash may have several.
        """
        return _ancestry_of(self).sessions

    def knows_ancestors(self) -> bool:
        """False if `inherited_sessions` may lack some, as after a start from a bare model."""
        return _ancestry_of(self).known

    def note(self, **facts: Any) -> None:
        storage.RUN.write(self.path, self.record() | facts)

    def begin(
        self,
        source: Source,
        config: Config,
        init_from: str | None,
        refit: bool,
        overwrite: bool,
        monitor: Monitor,
    ) -> None:
        """Starts the run, or checks that this is the command that started it."""
        identity = source.identity
        elsewhere = source.prepared and storage.absolute(source.prepared)
        if elsewhere == storage.absolute(self.path / "dataset"):
            elsewhere = None
        place = {"dataset": elsewhere and str(elsewhere)}
        start = {"init_from": init_from and str(storage.absolute(init_from)), "refit": refit}
        if storage.RUN.owns(self.path) and not overwrite:
            self._check_same(identity, start, config)
            self.note(**place)  # The dataset may have moved.
            if self.is_finished() or self.has_its_dataset():
                return
        elif init_from:
            if storage.absolute(init_from) in map(storage.absolute, (self.path, self.model)):
                raise NisError("--init-from is the run being replaced. Choose another --out.")
            check_same_shape(saved.load(init_from).config, config.model)

        dataset = source.load(monitor)  # Bad input stops here, before anything is replaced.
        if not source.prepared:
            storage.DATASET.check_ours_or_empty(self.path / "dataset")
        if overwrite or not storage.RUN.owns(self.path):
            ancestry = ancestry_from(init_from) if init_from else None
            for folder in (self.model, self.checkpoints, self.curves, self.baselines):
                if folder.exists():
                    folder.rmtree()
            train = dataset.training(refit, config.training.engine_lists)
            longest = int(train.block(0).length.max())
            training = config.training.fitted(sum(train.sizes), longest, devices.is_accelerated())
            record = {
                "config": Config(config.model, training).settings(),
                "source": identity,
                "fingerprint": dataset.summary.fingerprint,
            }
            storage.RUN.write(self.path, record | place | start)
            if ancestry:
                ancestry.write(self.ancestry)
        if not source.prepared:
            write_dataset(dataset, self.path / "dataset")

    def has_its_dataset(self) -> bool:
        if not storage.DATASET.is_whole(self.dataset()):
            return False
        summary = storage.DATASET.read(self.dataset())["summary"]
        return bool(summary["fingerprint"] == self.record()["fingerprint"])

    def _check_same(self, identity: dict[str, Any], start: dict[str, Any], config: Config) -> None:
        record = self.record()
        before = record["source"]
        if "dataset" in identity:  # It may be the one that was prepared from the run's logs.
            before = {"dataset": record["fingerprint"][:16]}
        differences = _differences(before, identity) + _differences(record, start)
        for table, settings in config.settings().items():
            given = {k: v for k, v in settings.items() if not (k in _FITTED and v == AUTOMATIC)}
            differences += _differences(record["config"][table], given)
        if differences:
            state = "a finished run" if self.is_finished() else "a run"
            raise NisError(
                f"{self.path} holds {state} with other data or settings: {'; '.join(differences)}. "
                "Use another --out, or pass --overwrite to discard that run."
            )


def ancestry_from(init_from: str, visited: tuple[epath.Path, ...] = ()) -> Ancestry:
    """What a run inherits by starting from `init_from`, a run or a model folder."""
    path = storage.resolved(init_from)
    if path.name == saved.FOLDER_IN_RUN and storage.RUN.owns(path.parent):
        path = path.parent
    if path in visited or not storage.RUN.is_whole(path):
        return Ancestry(known=False)
    parent = RunFolder(path)
    ancestry = Ancestry(known=False)
    try:
        ancestry = _ancestry_of(parent, visited)
        if parent.has_its_dataset():
            sessions = open_dataset(parent.dataset()).sessions()
            if not parent.record()["refit"]:
                sessions = sessions[sessions["split"] != SPLITS.index("test")]
            return ancestry.including(sessions)
    except (PermissionError, NisError):
        pass  # Someone else's run, or a damaged dataset: its weights are still a good start.
    return Ancestry(known=False, sessions=ancestry.sessions)


def _ancestry_of(run: RunFolder, visited: tuple[epath.Path, ...] = ()) -> Ancestry:
    record = run.record()
    if not record["init_from"]:
        return Ancestry(known=True)
    if record["version"] == 1:  # It kept only its parent's path, which may now lead back to it.
        return ancestry_from(record["init_from"], (*visited, storage.resolved(run.path)))
    return Ancestry.read(run.ancestry)


def _differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [
        f"{name} was {before.get(name, 'not given')}, now {value}"
        for name, value in now.items()
        if before.get(name) != value
    ]
