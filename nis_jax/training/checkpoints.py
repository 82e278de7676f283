"""Orbax checkpoints of one replica, so that a run resumes on any number of devices."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import jax
import orbax.checkpoint as ocp
from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.model.scorer import Params
from nis_jax.runtime import formats, hosts, storage
from nis_jax.training.step import State

KEPT = 2
NOISE = 0.003
"""Validation NDCG moves this much by chance, and later weights have had a lower learning rate."""


@dataclass
class Validations:
    """One point for each validation."""

    points: list[dict[str, float]] = field(default_factory=list)

    @property
    def best(self) -> dict[str, float]:
        """The last that is within `NOISE` of the highest. Without validation, the last."""
        scores = [point.get("validation/ndcg@10", 0) for point in self.points]
        near = (
            p for p, score in zip(self.points, scores, strict=True) if score >= max(scores) - NOISE
        )
        return list(near)[-1]

    @property
    def since_best(self) -> int:
        return len(self.points) - 1 - self.points.index(self.best) if self.points else 0


class Checkpoint(NamedTuple):
    state: State
    best_params: Params
    history: Validations


@dataclass(frozen=True)
class Checkpoints:
    """Every host must call `save` and `restore` together; the first one writes."""

    folder: epath.Path

    def save(self, checkpoint: Checkpoint) -> None:
        hosts.on_leader(lambda: self._write(checkpoint))

    def restore(self, fresh: Checkpoint, notify: Callable[[str], None]) -> Checkpoint:
        """The newest intact checkpoint, or `fresh` if none was ever completed."""
        step = hosts.on_leader(lambda: self._newest_intact(notify))
        return fresh if step is None else hosts.together(lambda: self._read(step, fresh))

    def has_intact(self) -> bool:
        return any(map(self._is_intact, self._steps()))

    def are_all_damaged(self) -> bool:
        """Whether some were completed, and none of those can be read."""
        completed = any(formats.CHECKPOINT.is_whole(self._at(step)) for step in self._steps())
        return completed and not self.has_intact()

    def copy_to(self, folder: epath.Path) -> None:
        for step in filter(self._is_intact, self._steps()):
            formats.CHECKPOINT.copy(self._at(step), folder / str(step))

    def _at(self, step: int) -> epath.Path:
        return self.folder / str(step)

    def _steps(self) -> list[int]:
        names = storage.names_in(self.folder) if self.folder.exists() else []
        return sorted((int(name) for name in names if name.isdigit()), reverse=True)

    def _write(self, checkpoint: Checkpoint) -> None:
        step = int(checkpoint.state.step)
        with storage.scratch() as staged:
            _checkpointer().save(staged / "arrays", _arrays(checkpoint))
            formats.CHECKPOINT.publish(staged, self._at(step), asdict(checkpoint.history))
        for old in self._steps()[KEPT:]:
            formats.CHECKPOINT.remove(self._at(old))

    def _is_intact(self, step: int) -> bool:
        folder = self._at(step)
        if not formats.CHECKPOINT.is_whole(folder):
            return False
        manifest = formats.CHECKPOINT.read(folder)  # A later format is not damage.
        try:
            for name in manifest["files"]:
                formats.CHECKPOINT.read_file(folder, manifest, name)
        except NisError:
            return False
        return True

    def _newest_intact(self, notify: Callable[[str], None]) -> int | None:
        """Removes newer ones, which would otherwise crowd good ones out."""
        found = next(filter(self._is_intact, self._steps()), None)
        if found is None and self.are_all_damaged():
            raise NisError(
                f"{self.folder} has no intact checkpoint. Pass --overwrite to start over."
            )
        for step in self._steps():
            if step == found:
                break
            notify(f"The checkpoint at step {step} is damaged or half-written; passing over it.")
            formats.CHECKPOINT.remove(self._at(step))
        return found

    def _read(self, step: int, like: Checkpoint) -> Checkpoint:
        folder = self._at(step)
        manifest = formats.CHECKPOINT.read(folder)
        with formats.CHECKPOINT.fetched(folder) as local:
            arrays = _checkpointer().restore(local / "arrays", _arrays(like))
        return Checkpoint(arrays["state"], arrays["best_params"], Validations(manifest["points"]))


def _arrays(checkpoint: Checkpoint) -> dict[str, Any]:
    return {"state": checkpoint.state, "best_params": checkpoint.best_params}


def _checkpointer() -> Any:
    """Works on this host alone: by default, Orbax waits for all of them."""
    index = jax.process_index()
    options = ocp.options.MultiprocessingOptions(
        primary_host=index, active_processes={index}, barrier_sync_key_prefix=f"host{index}"
    )
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=options)
