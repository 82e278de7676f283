"""`nis search` and `nis serve`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nis_jax.cli import options

if TYPE_CHECKING:
    from nis_jax.evaluation.tables import Table
    from nis_jax.search.engine import SearchResults

Run = Annotated[str, Argument(metavar="RUN", help="A finished run, or its model folder.")]
NewerCatalog = Annotated[
    str | None, Option(metavar="FILE", help="Search this catalog in place of the run's.")
]


def search(
    run: Run,
    prefix: Annotated[str, Argument(help="What is in the search box.")],
    catalog: NewerCatalog = None,
    config: options.ConfigFile = None,
    limit: Annotated[int, Option(min=1, help="There are at most 50.")] = 10,
    type: Annotated[str | None, Option(help="An item type, music or podcast.")] = None,
    context: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="One of your own signals.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Show sources and features.")] = False,
    as_json: options.AsJson = False,
    column: options.Columns = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Print the results for one prefix."""
    from nis_jax.cli.console import print_json, print_tables
    from nis_jax.model.saved import load
    from nis_jax.runtime import devices
    from nis_jax.search.engine import Engine

    devices.use_compilation_cache()
    signals = options.pairs("--context", "NAME=VALUE", context)
    reading = options.read_options(column, encoding) if catalog else None
    engine = Engine(load(run, catalog, config, options=reading))
    found = engine.search(prefix, limit, type, context=signals, explain=explain)
    if as_json or explain:
        print_json(found.as_json())
    elif found.hits:
        print_tables(results_table(prefix, found))
    else:
        print("No results.")


def results_table(prefix: str, found: "SearchResults") -> "Table":
    from nis_jax.evaluation.tables import Table

    chance = found.podcast_probability
    title = f'"{prefix}"' + ("" if chance is None else f": {chance:.0%} likely to be a podcast")
    rows = [[hit.title[:48], hit.creator[:24], hit.type, f"{hit.score:.3f}"] for hit in found.hits]
    return Table(title, ["Title", "Creator", "Type", "Score"], rows, text_columns=3)


def serve(
    run: Run,
    catalog: NewerCatalog = None,
    config: options.ConfigFile = None,
    host: Annotated[str, Option(help="There is no log-in: open it up with care.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A host name that the server is reached by. Repeat for more."),
    ] = None,
    log_dir: Annotated[
        str | None, Option(metavar="DIR", help="Record searches and clicks, for nis train.")
    ] = None,
    column: options.Columns = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Serve a search page and its HTTP interface. It reloads the run and catalog as they change."""
    from nis_jax.cli.console import ConsoleMonitor
    from nis_jax.runtime import devices
    from nis_jax.serving import server
    from nis_jax.serving.live import Files

    devices.use_compilation_cache()
    files = Files(run, catalog, config, options.read_options(column, encoding))
    server.serve(files, host, port, allow_host or [], log_dir, ConsoleMonitor())
