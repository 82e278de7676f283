"""A run's folder: what it was started with, and whether a command may go on with it."""

from dataclasses import dataclass
from typing import Any

from etils import epath

from nis_jax import devices, storage
from nis_jax.dataset.source import Source
from nis_jax.dataset.store import write_dataset
from nis_jax.errors import NisError
from nis_jax.model.saved import FOLDER_IN_RUN
from nis_jax.monitor import Monitor
from nis_jax.training.config import AUTOMATIC, PAPER, Config

_FITTED = ("steps", "batch_size", "candidates")


@dataclass(frozen=True)
class RunFolder:
    path: epath.Path

    @property
    def model(self) -> epath.Path:
        return self.path / FOLDER_IN_RUN

    @property
    def checkpoints(self) -> epath.Path:
        return self.path / "checkpoints"

    @property
    def curves(self) -> epath.Path:
        return self.path / "curves"

    def record(self) -> dict[str, Any]:
        return storage.RUN.read(self.path)

    def config(self) -> Config:
        return PAPER.updated(self.record()["config"])

    def dataset(self) -> epath.Path:
        elsewhere = self.record()["dataset"]
        return epath.Path(elsewhere) if elsewhere else self.path / "dataset"

    def is_finished(self) -> bool:
        return storage.MODEL.is_whole(self.model)

    def begin(self, source: Source, config: Config, overwrite: bool, monitor: Monitor) -> None:
        """Starts the run, or checks that this is the command that started it."""
        identity = source.identity()
        elsewhere = source.prepared and storage.absolute(source.prepared)
        if elsewhere == storage.absolute(self.path / "dataset"):
            elsewhere = None
        place = {"dataset": elsewhere and str(elsewhere)}
        if storage.RUN.owns(self.path) and not overwrite:
            self._check_same(identity, config)
            if self.is_finished():
                return
            storage.RUN.write(self.path, self.record() | place)  # The dataset may have moved.
            if storage.DATASET.is_whole(self.dataset()) and self._has_own_dataset():
                return

        dataset = source.load(monitor)  # Bad input stops here, before anything is replaced.
        if not source.prepared:
            storage.DATASET.check_ours_or_empty(self.path / "dataset")
        if overwrite or not storage.RUN.owns(self.path):
            for folder in (self.model, self.checkpoints, self.curves):
                if folder.exists():
                    folder.rmtree()
            train = dataset.splits["train"]
            longest = int(train.block(0).length.max())
            training = config.training.fitted(sum(train.sizes), longest, devices.is_accelerated())
            record = {
                "config": Config(config.model, training).settings(),
                "source": identity,
                "fingerprint": dataset.summary.fingerprint,
            }
            storage.RUN.write(self.path, record | place)
        if not source.prepared:
            write_dataset(dataset, self.path / "dataset")

    def _has_own_dataset(self) -> bool:
        summary = storage.DATASET.read(self.dataset())["summary"]
        return bool(summary["fingerprint"] == self.record()["fingerprint"])

    def _check_same(self, identity: dict[str, Any], config: Config) -> None:
        record = self.record()
        before = record["source"]
        if "dataset" in identity:  # It may be the one that was prepared from the run's logs.
            before = {"dataset": record["fingerprint"][:16]}
        differences = _differences(before, identity)
        for table, settings in config.settings().items():
            given = {k: v for k, v in settings.items() if not (k in _FITTED and v == AUTOMATIC)}
            differences += _differences(record["config"][table], given)
        if differences:
            state = "a finished run" if self.is_finished() else "a run"
            raise NisError(
                f"{self.path} holds {state} with other data or settings: {'; '.join(differences)}. "
                "Use another --out, or pass --overwrite to discard that run."
            )


def _differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [
        f"{name} was {before.get(name, 'not given')}, now {value}"
        for name, value in now.items()
        if before.get(name) != value
    ]
