"""`nis prepare` and `nis simulate`."""

from typing import Annotated

from typer import Argument, Option

from nis_jax.cli import options
from nis_jax.core.errors import NisError

_WORLD = "The simulated world (defaults in docs/simulator.md)"


def prepare(
    logs: Annotated[list[str], Argument(help="Log files, folders or globs.")],
    out: Annotated[str, Option(metavar="DATASET", help="The folder to write.")],
    catalog: options.CatalogFile = None,
    history: options.HistoryFile = None,
    config: options.ConfigFile = None,
    overwrite: options.Overwrite = False,
    column: options.Columns = None,
    encoding: options.Encoding = "utf-8",
    raw_clicks: options.RawClicks = False,
) -> None:
    """Turn click logs into a dataset, to train on more than once."""
    options.on_the_cpu()

    from etils import epath

    from nis_jax.cli.console import ConsoleMonitor
    from nis_jax.dataset.data import Data

    source = Data(
        logs, catalog, options.read_options(column, encoding, raw_clicks, config), history
    )
    with ConsoleMonitor() as monitor:
        source.prepare_into(epath.Path(out), overwrite, monitor)
        monitor.notice(f"Wrote {out}")


def simulate(
    out: Annotated[str, Option(metavar="FILE", help="Ends in .parquet, .csv, .tsv or .jsonl.")],
    catalog: Annotated[
        str | None, Option(metavar="FILE", help="Default: the built-in catalog.")
    ] = None,
    config: options.ConfigFile = None,
    sessions: Annotated[
        int | None, Option(min=1, help="Default: 20,000, or 90 for each of --people.")
    ] = None,
    people: Annotated[
        int | None, Option(min=1, help="Simulate people with tastes, and log only their clicks.")
    ] = None,
    history_out: Annotated[
        str | None, Option(metavar="FILE", help="Where to write those people's year of plays.")
    ] = None,
    plays: Annotated[int, Option(min=1, help="The median person's plays in the year.")] = 15_000,
    seed: Annotated[int, Option(min=0, help="Picks the typists or people.")] = 0,
    overwrite: options.Overwrite = False,
    world_seed: Annotated[int, Option(min=0, help="Picks the demand.", rich_help_panel=_WORLD)] = 0,
    skew: Annotated[float | None, Option(rich_help_panel=_WORLD)] = None,
    drift: Annotated[float | None, Option(rich_help_panel=_WORLD)] = None,
    typo_rate: Annotated[float | None, Option(rich_help_panel=_WORLD)] = None,
    home_language: Annotated[
        float,
        Option(help="The share of searches in one's own language.", rich_help_panel=_WORLD),
    ] = 0.0,
    freshness: Annotated[
        float, Option(help="How much more a new episode is wanted.", rich_help_panel=_WORLD)
    ] = 0.0,
    column: options.Columns = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Write a week of simulated keystroke logs, or simulated people's clicks and plays."""
    from nis_jax.cli.console import ConsoleMonitor
    from nis_jax.core.catalog import built_in_catalog
    from nis_jax.simulation import sessions as simulation
    from nis_jax.simulation.fields import read_with_fields
    from nis_jax.simulation.people import SEARCHES_EACH, population
    from nis_jax.simulation.world import World
    from nis_jax.simulation.writing import write_table

    if history_out and not people:
        raise NisError("--history-out needs people to have a history. Add --people 100.")
    if people and typo_rate is not None:
        raise NisError("--typo-rate applies to keystroke logs only. Leave it out with --people.")
    _check_outputs([out, history_out] if history_out else [out], overwrite)
    given = {"skew": skew, "drift": drift, "typo_rate": typo_rate}
    given |= {"home_language": home_language, "freshness": freshness}
    world = World(world_seed, **{name: value for name, value in given.items() if value is not None})
    path = catalog or built_in_catalog()
    reading = options.read_options(column, encoding, config=config)
    items = read_with_fields(path, reading)
    with ConsoleMonitor() as monitor:
        if people:
            searches = sessions or SEARCHES_EACH * people
            made = population(items, people, searches, seed, world, plays, monitor=monitor)
            if history_out:
                rows = write_table(made.plays, history_out)
                monitor.notice(f"Wrote {rows:,} simulated plays to {history_out}")
            rows = write_table(made.searches, out)
        else:
            rows = simulation.simulate(
                items, out, sessions=sessions or 20_000, seed=seed, world=world, monitor=monitor
            )
        monitor.notice(f"Wrote {rows:,} simulated rows to {out}")


def _check_outputs(names: list[str], overwrite: bool) -> None:
    from etils import epath

    from nis_jax.runtime import storage
    from nis_jax.simulation.writing import format_of

    if len(set(map(storage.resolved, names))) < len(names):
        raise NisError("--out and --history-out name the same file. Give each its own.")
    for path in map(epath.Path, names):
        format_of(path)
        if path.exists() and not overwrite:
            raise NisError(f"{path} exists. Pass --overwrite to replace it.")
