"""Whether a train command starts a run, resumes one, or is refused."""

from dataclasses import dataclass
from typing import Any

from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.dataset.data import Data
from nis_jax.dataset.store import write_dataset
from nis_jax.model import saved
from nis_jax.model.config import ModelConfig
from nis_jax.runtime import devices, formats, storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.training.checkpoints import Checkpoints
from nis_jax.training.config import AUTOMATIC, PRESETS, Config
from nis_jax.training.replacing import check_inputs_survive, promote
from nis_jax.training.run_folder import RunFolder, ancestry_from
from nis_jax.training.warm_start import changes_of_shape, check_same_shape

_FITTED = ("steps", "batch_size", "candidates")
_RETUNED = (
    "width",
    "layers",
    "heads",
    "mlp_width",
    "item_width",
    "item_min_shown",
    "listwise",
    "learning_rate",
    "item_learning_rate",
)
"""The presets had other values for these when runs were in format 1."""


@dataclass(frozen=True)
class Command:
    source: Data
    config: Config
    init_from: str | None
    refit: bool
    overwrite: bool


def begin(run: RunFolder, command: Command, monitor: Monitor) -> RunFolder:
    """Returns where to train: `run`, or its replacement. That may have finished already."""
    replacement = run.replacement
    if replacement.is_finished():  # It was stopped while it took the run's place.
        if command.overwrite and _can_resume(replacement, command):
            return replacement
        promote(run)

    if not formats.RUN.is_whole(run.path):
        return _start(run, command, monitor)
    if not command.overwrite:
        _check_same(run, command)
        return _resume(run, command, monitor)

    # A scheduler restarts a command as it stands, so --overwrite spares that command's own work.
    if _can_resume(replacement, command):
        check_inputs_survive(run, command.source)
        return _resume(replacement, command, monitor)
    if not run.is_finished() and _can_resume(run, command):
        return _resume(run, command, monitor)
    check_inputs_survive(run, command.source)
    formats.RUN.check_ours_or_empty(replacement.path)
    if not command.source.prepared:
        formats.DATASET.check_ours_or_empty(run.own_dataset)
    return _start(replacement, command, monitor)


def _start(run: RunFolder, command: Command, monitor: Monitor) -> RunFolder:
    """The record is written last. From then on, the run needs neither logs nor `init_from`."""
    source, config, init_from = command.source, command.config, command.init_from
    identity = source.identity
    first_model = _first_model(command)
    dataset = source.load(monitor)  # Bad input stops here, before anything is written.
    train = dataset.training(command.refit, config.training.engine_lists)
    longest = int(train.block(0).length.max())
    training = config.training.fitted(
        sum(train.sizes), longest, devices.is_accelerated(), bool(first_model)
    )

    formats.RUN.write(run.path, {}, complete=False)
    for folder in (run.model, run.checkpoints, run.curves, run.ancestry, run.first_model):
        storage.remove(folder)
    if not source.prepared:
        formats.DATASET.check_ours_or_empty(run.own_dataset)
        write_dataset(dataset, run.own_dataset)
    if init_from:
        ancestry_from(init_from).write(run.ancestry)
    if first_model:
        formats.MODEL.copy(first_model, run.first_model)
    record = {
        "config": Config(config.model, training).settings(),
        "source": identity,
        "given": source.given,
        "fingerprint": dataset.summary.fingerprint,
        "dataset": run.dataset_entry(source.prepared),
        "init_from": init_from and str(storage.absolute(init_from)),
        "refit": command.refit,
    }
    formats.RUN.write(run.path, record)
    return run


def _first_model(command: Command) -> epath.Path | None:
    """The folder of the model whose weights training starts from."""
    config = command.config
    if command.init_from:
        check_same_shape(saved.load(command.init_from).config, config.model)
        parent = epath.Path(command.init_from)
        return RunFolder(parent).model if formats.RUN.owns(parent) else parent
    if config.training.pretrained:
        built_in = ModelConfig(**formats.MODEL.read(saved.BUILT_IN_MODEL)["config"])
        return None if changes_of_shape(built_in, config.model) else saved.BUILT_IN_MODEL
    return None


def _resume(run: RunFolder, command: Command, monitor: Monitor) -> RunFolder:
    source = command.source
    if source.prepared:  # It may have moved.
        run.note(dataset=run.dataset_entry(source.prepared))
    if run.is_finished():
        return run
    if not run.has_its_dataset():
        formats.DATASET.check_ours_or_empty(run.own_dataset)
        write_dataset(source.load(monitor), run.own_dataset)
        run.note(dataset=None)
    elif not source.prepared and not source.matches(run.record()["source"]):
        monitor.notice(
            "The logs or the catalog have changed since this run started. It goes on with the "
            "data that it started with. To train on them as they are now, use another --out, or "
            "pass --overwrite once it has finished."
        )
    if command.overwrite and Checkpoints(run.checkpoints).are_all_damaged():
        monitor.notice(f"{run.checkpoints} has no intact checkpoint, so training starts over.")
        storage.remove(run.checkpoints)
    return run


def _can_resume(run: RunFolder, command: Command) -> bool:
    """A run that diverged would do so again, and keep a nightly command from newer logs."""
    if not formats.RUN.is_whole(run.path) or run.record().get("diverged"):
        return False
    return not _setting_differences(run, command) and (
        _has_kept_its_data(run, command.source) or not _data_differences(run, command.source)
    )


def _check_same(run: RunFolder, command: Command) -> None:
    differences = _setting_differences(run, command)
    if run.is_finished() or not _has_kept_its_data(run, command.source):
        differences = _data_differences(run, command.source) + differences
    if differences:
        state = "a finished run" if run.is_finished() else "a run"
        raise NisError(
            f"{run.path} holds {state} with other data or settings: {'; '.join(differences)}. "
            "Use another --out, or pass --overwrite to replace that run."
        )


def _has_kept_its_data(run: RunFolder, source: Data) -> bool:
    """Whether it still has what it read from these same files, whatever they hold now."""
    if source.prepared or not run.has_its_dataset():
        return False
    # A run of version 1 has this only in its dataset.
    given = run.record().get("given") or formats.DATASET.read(run.dataset())["summary"]["origin"]
    return bool(given) and source.is_given_as(given)


def _data_differences(run: RunFolder, source: Data) -> list[str]:
    record = run.record()
    # A dataset may be the one that was prepared from the run's logs.
    before = {"dataset": record["fingerprint"][:16]} if source.prepared else record["source"]
    return _differences(before, source.identity)


def _setting_differences(run: RunFolder, command: Command) -> list[str]:
    record = run.record()

    def start(init_from: str | None, refit: bool) -> dict[str, Any]:
        return {"init_from": init_from and str(storage.resolved(init_from)), "refit": refit}

    differences = _differences(
        start(record["init_from"], record["refit"]), start(command.init_from, command.refit)
    )
    before = run.config().settings()
    for table, settings in command.config.settings().items():
        given = {k: v for k, v in settings.items() if not (k in _FITTED and v == AUTOMATIC)}
        # A run that is older than a setting goes on without it.
        given = {k: v for k, v in given.items() if k in record["config"][table]}
        if record["version"] == 1:  # Its own command, which named a preset, must still resume it.
            usual = [
                item for preset in PRESETS.values() for item in preset.settings()[table].items()
            ]
            given = {k: v for k, v in given.items() if k not in _RETUNED or (k, v) not in usual}
        differences += _differences(before[table], given)
    return differences


def _differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [
        f"{name} was {before.get(name, 'not given')}, now {value}"
        for name, value in now.items()
        if before.get(name) != value
    ]
