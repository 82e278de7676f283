"""`--overwrite` trains in a folder inside the run, and takes the run's place once it is whole."""

from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.dataset.data import Data
from nis_jax.runtime import formats, storage
from nis_jax.training.checkpoints import Checkpoints
from nis_jax.training.curves import copy_curves
from nis_jax.training.run_folder import RunFolder


def promote(run: RunFolder) -> None:
    """Puts the finished replacement in the run's place. After a kill, it can be called again.

    The model goes first. From that moment until the replacement is removed, `RunFolder` reads
    the rest from the replacement, so a model is never paired with another's dataset or record.
    """
    new = run.replacement
    record = new.record()
    formats.MODEL.copy(new.model, run.model)

    for folder in _leftovers(run):
        storage.remove(folder)
    Checkpoints(new.checkpoints).copy_to(run.checkpoints)
    copy_curves(new.curves, run.curves)
    if record["init_from"]:
        formats.ANCESTRY.copy(new.ancestry, run.ancestry)
    if record["dataset"]:
        record["dataset"] = run.dataset_entry(new.dataset())
    else:
        formats.DATASET.copy(new.own_dataset, run.own_dataset)
    formats.RUN.write(run.path, record)

    formats.RUN.write(new.path, {}, complete=False)
    formats.DATASET.remove(new.own_dataset)  # In this order, a kill leaves what we know as ours.
    formats.RUN.remove(new.path)


def check_inputs_survive(run: RunFolder, source: Data) -> None:
    """Refuses input that is kept in a folder which replacing the run removes."""
    removed = [*_leftovers(run), run.replacement.path]
    for path in map(storage.resolved, source.places()):
        if path == storage.resolved(run.replacement.own_dataset):
            continue  # It becomes the run's own.
        for folder in removed:
            if path.is_relative_to(storage.resolved(folder)):
                raise NisError(f"{path} is in {folder}, which --overwrite removes. Move it out.")


def _leftovers(run: RunFolder) -> list[epath.Path]:
    return [run.checkpoints, run.ancestry, run.first_model, run.own_baselines]
