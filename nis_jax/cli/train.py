"""`nis train`."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from nis_jax.cli import options


class Preset(StrEnum):
    default = "default"
    paper = "paper"
    large = "large"


def train(
    out: Annotated[str, Option(metavar="RUN", help="The run's folder. An unfinished run resumes.")],
    data: Annotated[
        list[str] | None,
        Argument(metavar="[LOGS...|DATASET]", help="Without any, it trains on simulated typing."),
    ] = None,
    catalog: options.CatalogFile = None,
    history: options.HistoryFile = None,
    preset: Annotated[Preset, Option(help="Which model.")] = Preset.default,
    config: options.ConfigFile = None,
    steps: options.Steps = None,
    seed: Annotated[int | None, Option(min=0, help="Default: 0.")] = None,
    init_from: Annotated[str | None, Option(metavar="RUN", help="Start from its weights.")] = None,
    refit: Annotated[bool, Option("--refit", help="Train on all three splits.")] = False,
    checkpoint_seconds: Annotated[
        float, Option(min=0, help="Save this often, and at each validation.")
    ] = 120,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the run, once the new one has finished.")
    ] = False,
    column: options.Columns = None,
    encoding: options.Encoding = "utf-8",
    raw_clicks: options.RawClicks = False,
    coordinator: options.Coordinator = None,
    hosts: options.Hosts = None,
    host_index: options.HostIndex = None,
    host_timeout: options.HostTimeout = 60,
) -> None:
    """Train a re-ranker on click logs."""
    from nis_jax.dataset.data import Data
    from nis_jax.training import run

    settings = options.settings(preset, config, steps=steps, seed=seed)
    source = Data(
        data or [], catalog, options.read_options(column, encoding, raw_clicks, config), history
    )
    with options.on_hosts(coordinator, hosts, host_index, host_timeout) as monitor:
        run.require_accelerator()
        run.train(
            source,
            out,
            settings,
            monitor,
            init_from=init_from,
            refit=refit,
            overwrite=overwrite,
            checkpoint_seconds=checkpoint_seconds,
        )
