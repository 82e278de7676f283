"""A run's folder: where its parts are, and what it was started with."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.dataset.dataset import SPLITS
from nis_jax.dataset.store import open_dataset
from nis_jax.model import saved
from nis_jax.runtime import formats, storage
from nis_jax.training.ancestry import Ancestry
from nis_jax.training.config import PLAIN, Config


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
    def ancestry(self) -> epath.Path:
        return self.path / "ancestry"

    @property
    def first_model(self) -> epath.Path:
        """A copy of the `--init-from` model, until training has finished."""
        return self.path / "first-model"

    @property
    def own_dataset(self) -> epath.Path:
        return self.path / "dataset"

    @property
    def own_baselines(self) -> epath.Path:
        return self.path / "baselines"

    @property
    def replacement(self) -> "RunFolder":
        """Where `--overwrite` trains."""
        return RunFolder(self.path / "replacement")

    @property
    def baselines(self) -> epath.Path:
        return self.current().own_baselines

    def current(self) -> "RunFolder":
        """The run that `model` belongs to: this one, except while its replacement moves in."""
        new = self.replacement
        if new.is_finished() and self.is_finished():
            ours, theirs = (formats.MODEL.read(run.model)["files"] for run in (self, new))
            if ours == theirs:
                return new
        return self

    def record(self) -> dict[str, Any]:
        return formats.RUN.read(self.current().path)

    def config(self) -> Config:
        return PLAIN.updated(self.record()["config"])

    def dataset(self) -> epath.Path:
        elsewhere = self.record()["dataset"]
        return epath.Path(elsewhere) if elsewhere else self.current().own_dataset

    def dataset_entry(self, dataset: epath.Path | None) -> str | None:
        """How the record names a dataset. The run's own has no path, so the run can be moved."""
        if dataset is None or storage.resolved(dataset) == storage.resolved(self.own_dataset):
            return None
        return str(storage.resolved(dataset))

    def is_finished(self) -> bool:
        return formats.MODEL.is_whole(self.model) and formats.RUN.is_whole(self.path)

    def inherited_sessions(self) -> np.ndarray:
        """The `SESSION` records that `--init-from` ancestors were trained or validated on.

        They are in order of hash, and a hash may have several.
        """
        return _ancestry_of(self).sessions

    def knows_ancestors(self) -> bool:
        """False if `inherited_sessions` may lack some, as after a start from a bare model."""
        return _ancestry_of(self).known

    def note(self, **facts: Any) -> None:
        formats.RUN.write(self.path, self.record() | facts)

    def has_its_dataset(self) -> bool:
        if not formats.DATASET.is_whole(self.dataset()):
            return False
        summary = formats.DATASET.read(self.dataset())["summary"]
        return bool(summary["fingerprint"] == self.record()["fingerprint"])


def ancestry_from(init_from: str, visited: tuple[epath.Path, ...] = ()) -> Ancestry:
    """What a run inherits by starting from `init_from`, a run or a model folder."""
    path = storage.resolved(init_from)
    if path.name == saved.FOLDER_IN_RUN and formats.RUN.owns(path.parent):
        path = path.parent
    if path in visited or not formats.RUN.is_whole(path):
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
    return Ancestry.read(run.current().ancestry)
