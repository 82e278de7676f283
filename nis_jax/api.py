"""`nis train` and `nis evaluate` as functions, for scripts and notebooks."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from nis_jax.cli.console import ConsoleMonitor
from nis_jax.core.errors import NisError
from nis_jax.dataset.data import Data
from nis_jax.evaluation.evaluate import Options
from nis_jax.evaluation.outputs import evaluate_and_write
from nis_jax.io.config_file import ConfigFile, PathOrTables
from nis_jax.io.finding import PathOrFrame
from nis_jax.io.options import ReadOptions
from nis_jax.model.model import Model
from nis_jax.model.saved import load
from nis_jax.runtime import devices
from nis_jax.runtime.monitor import Monitor
from nis_jax.training import run as training
from nis_jax.training.config import preset_with

Logs = PathOrFrame | Sequence[PathOrFrame]


def train(
    logs: Logs | None = None,
    *,
    out: epath.PathLike,
    catalog: PathOrFrame | None = None,
    history: PathOrFrame | None = None,
    config: PathOrTables | None = None,
    preset: str = "default",
    steps: int | None = None,
    seed: int | None = None,
    init_from: epath.PathLike | None = None,
    refit: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Model:
    """Trains, or resumes, and returns the model. The arguments are those of `nis train`.

    Data is given as paths, or as Arrow or pandas tables. `config` is a TOML file, or a dict.
    """
    file = ConfigFile.read(config)
    settings = preset_with(preset, file.changes, steps=steps, seed=seed)
    source = Data(_several(logs), _plain(catalog), file.applied_to(ReadOptions()), _plain(history))
    devices.configure_process()
    devices.start()
    training.require_accelerator()
    with ConsoleMonitor() as console:
        training.train(
            source,
            out,
            settings,
            Monitor() if quiet else console,
            init_from=_plain(init_from),
            refit=refit,
            overwrite=overwrite,
        )
    return load(out)


def evaluate(
    runs: epath.PathLike | Sequence[epath.PathLike],
    *,
    data: Logs | None = None,
    catalog: PathOrFrame | None = None,
    history: PathOrFrame | None = None,
    config: PathOrTables | None = None,
    engine: bool = False,
    baselines: str | Sequence[str] | None = None,
    scores: Mapping[str, PathOrFrame] | None = None,
    gate: epath.PathLike | None = None,
    split: str = "test",
    sample: int | None = None,
    slice_by: str | None = None,
    report: epath.PathLike | None = None,
    trec: epath.PathLike | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """What `nis evaluate --json` prints. The arguments are that command's."""
    reading = ConfigFile.read(config).applied_to(ReadOptions())
    options = Options(
        runs=_several(runs),
        data=Data(_several(data), _plain(catalog), reading, _plain(history))
        if data is not None
        else None,
        engine=engine,
        split=split,
        sample=sample,
        baselines=baselines.split(",") if isinstance(baselines, str) else baselines,
        scores={name: _plain(given) for name, given in (scores or {}).items()},
        reading=reading,
        slice_by=slice_by,
    )
    if data is None and (catalog is not None or history is not None):
        raise NisError("catalog and history apply to logs. Give those as data.")
    devices.configure_process()
    devices.start()
    with ConsoleMonitor() as console:
        monitor = Monitor() if quiet else console
        result = evaluate_and_write(options, _plain(gate), _plain(report), _plain(trec), monitor)
    return result or {}


def _several(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(map(_plain, given if isinstance(given, list | tuple) else [given]))


def _plain(given: Any) -> Any:
    """A path as text, and anything else as it is."""
    return os.fspath(given) if isinstance(given, os.PathLike) else given
