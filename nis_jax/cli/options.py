"""Options that several commands share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nis_jax.core.errors import NisError
from nis_jax.runtime.monitor import Monitor

if TYPE_CHECKING:
    from nis_jax.io.options import ReadOptions
    from nis_jax.training.config import Config

_LOGS, _HOSTS = "Reading logs", "Several hosts (found without these on Cloud TPU and Slurm)"

CatalogFile = Annotated[
    str | None,
    Option(metavar="FILE", help="title; optionally item_id, type, creator, popularity."),
]
HistoryFile = Annotated[
    str | None,
    Option(metavar="FILE", help="Plays: user_id and item_id; optionally timestamp and count."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what this command made before.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
ConfigFile = Annotated[
    str | None, Option(metavar="FILE.toml", help="Your own columns, and changes to the preset.")
]
Steps = Annotated[int | None, Option(min=1, help="Default: chosen from the data.")]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="OURS=YOURS",
        help="Name a column, as in prefix=typed. Repeat it for files that differ.",
        rich_help_panel=_LOGS,
    ),
]
Encoding = Annotated[str, Option(help="Of all the text files given.", rich_help_panel=_LOGS)]
RawClicks = Annotated[
    bool,
    Option(
        "--raw-clicks",
        help="Keep each click where it fell; do not label earlier prefixes.",
        rich_help_panel=_LOGS,
    ),
]
Coordinator = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Host 0's address.", rich_help_panel=_HOSTS)
]
Hosts = Annotated[int | None, Option(min=1, help="How many hosts.", rich_help_panel=_HOSTS)]
HostIndex = Annotated[int | None, Option(min=0, help="This host, from 0.", rich_help_panel=_HOSTS)]
HostTimeout = Annotated[
    int, Option(min=5, help="Seconds of silence that mean a host is dead.", rich_help_panel=_HOSTS)
]


def pairs(option: str, shape: str, values: list[str] | None) -> dict[str, str]:
    named = _by_name(option, shape, values)
    for name, given in named.items():
        if len(given) > 1:
            raise NisError(
                f'{option} gives the name "{name}" to both {given[0]} and {given[1]}. '
                "Give each a name of its own."
            )
    return {name: given[0] for name, given in named.items()}


def read_options(
    column: list[str] | None, encoding: str, raw_clicks: bool = False, config: str | None = None
) -> "ReadOptions":
    from nis_jax.io.config_file import ConfigFile
    from nis_jax.io.options import ReadOptions

    named = _by_name("--column", "OURS=YOURS, as in prefix=typed", column)
    columns = {ours: theirs[0] if len(theirs) == 1 else theirs for ours, theirs in named.items()}
    return ConfigFile.read(config).applied_to(ReadOptions(columns, encoding, not raw_clicks))


def _by_name(option: str, shape: str, values: list[str] | None) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for pair in dict.fromkeys(values or []):
        name, _, value = pair.partition("=")
        if not name or not value:
            raise NisError(f'{option} is "{pair}"; expected {shape}.')
        named.setdefault(name, []).append(value)
    return named


def settings(preset: str, file: str | None = None, **training: int | None) -> "Config":
    from nis_jax.io.config_file import ConfigFile
    from nis_jax.training.config import preset_with

    changes = ConfigFile.read(file).changes
    try:
        preset_with(preset, changes)
    except NisError as error:
        raise NisError(f"{file}: {error}") from None
    return preset_with(preset, changes, **training)


def on_the_cpu() -> None:
    """Unless JAX_PLATFORMS says otherwise. JAX would take the TPU, or most of a GPU, from training.

    It must come before JAX is imported.
    """
    os.environ["JAX_PLATFORMS"] = os.environ.get("JAX_PLATFORMS") or "cpu"


@contextmanager
def on_hosts(
    coordinator: str | None = None,
    count: int | None = None,
    index: int | None = None,
    timeout: int = 60,
) -> Iterator[Monitor]:
    """Sets JAX up. Only the first host's monitor prints."""
    from nis_jax.cli.console import ConsoleMonitor
    from nis_jax.runtime import devices, hosts

    cluster = hosts.Cluster(coordinator, count, index, timeout)
    devices.configure_process(alone=cluster.arguments() is None)
    with (
        hosts.joined(cluster),
        ConsoleMonitor() as monitor,
    ):
        yield monitor if hosts.is_leader() else Monitor()
