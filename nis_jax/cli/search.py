"""`nis search` and `nis serve`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nis_jax.cli import options
from nis_jax.core.errors import NisError

if TYPE_CHECKING:
    from nis_jax.evaluation.tables import Table
    from nis_jax.search.engine import SearchResults

_RUN = "A finished run, or its model folder. Without one, the built-in model searches --catalog."
_ACCESS = "Access (the admin key is $NIS_ADMIN_KEY)"

NewerCatalog = Annotated[
    str | None, Option(metavar="FILE", help="Search this catalog in place of the run's.")
]
RulesFile = Annotated[str | None, Option(metavar="FILE", help="Synonyms, pins and blocks.")]
Filters = Annotated[
    list[str] | None,
    Option(metavar="COLUMN:VALUE", help="Repeat for more. One column's values are alternatives."),
]


def search(
    words: Annotated[
        list[str], Argument(metavar="[RUN] PREFIX", help=f"{_RUN} Then what is in the search box.")
    ],
    catalog: NewerCatalog = None,
    config: options.ConfigFile = None,
    limit: Annotated[int, Option(min=1, help="How many hits.")] = 10,
    offset: Annotated[int, Option(min=0, help="How many hits to skip.")] = 0,
    type: Annotated[
        list[str] | None, Option(help="An item type, music or podcast. Repeat for more.")
    ] = None,
    filter: Filters = None,
    rules: RulesFile = None,
    history: options.HistoryFile = None,
    user: Annotated[str | None, Option(metavar="ID", help="Whose --history to use.")] = None,
    context: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="One of your own signals.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Show sources and features.")] = False,
    as_json: options.AsJson = False,
    column: options.Columns = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Print the results for one prefix."""
    if len(words) > 2 or (len(words) == 1 and catalog is None):
        raise NisError(
            'Expected RUN PREFIX, or --catalog FILE PREFIX. Quote several words: "joe rog".'
        )
    if (history is None) != (user is None):
        raise NisError("--history FILE and --user ID go together. Give both, or neither.")
    run, prefix = words if len(words) == 2 else (None, words[0])
    options.on_the_cpu()

    from nis_jax.cli.console import ConsoleMonitor, print_json, print_tables
    from nis_jax.io.listeners import history_of
    from nis_jax.runtime import devices
    from nis_jax.serving.files import Files, writable_cache
    from nis_jax.serving.filters import parsed_filter

    signals, filters = (
        options.pairs("--context", "NAME=VALUE", context),
        parsed_filter(filter or []),
    )
    files = Files(run, catalog, config, options.read_options(column, encoding), rules)
    with writable_cache():
        devices.use_compilation_cache()
        devices.start()
        engine, played = files.opened(), None
        for notice in engine.notices():
            ConsoleMonitor().notice(notice)
        if history is not None and user is not None:
            reading = files.history_options(engine.model)
            played = history_of(user, history, engine.model.catalog, reading)
        found = engine.search(
            prefix,
            limit,
            type or None,
            offset=offset,
            filter=filters or None,
            history=played,
            context=signals,
            explain=explain,
        )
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
    run: Annotated[str | None, Argument(metavar="[RUN]", help=_RUN)] = None,
    catalog: NewerCatalog = None,
    config: options.ConfigFile = None,
    rules: RulesFile = None,
    history: options.HistoryFile = None,
    state: Annotated[
        str | None, Option(metavar="DIR", help="Keep histories and changes to items here.")
    ] = None,
    log_dir: Annotated[
        str | None, Option(metavar="DIR", help="Record searches and clicks, for nis train.")
    ] = None,
    host: Annotated[str, Option(help="There is no TLS: open it up with care.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, Option(min=1, help="Processes; each holds the catalog.")] = 1,
    no_cache: Annotated[
        bool, Option("--no-cache", help="Reuse no work from earlier searches.")
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A host name that the server is reached by. Repeat for more.",
            rich_help_panel=_ACCESS,
        ),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="A site whose pages may call, as in https://app.example.com. Repeat for more.",
            rich_help_panel=_ACCESS,
        ),
    ] = None,
    require_token: Annotated[
        bool | None,
        Option(
            "--require-token/--no-require-token",
            help="Default: required if there is a key and others can reach the server.",
            show_default=False,
            rich_help_panel=_ACCESS,
        ),
    ] = None,
    column: options.Columns = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Serve a search page and its HTTP interface. It reloads the run and catalog as they change."""
    if run is None and catalog is None:
        raise NisError("Nothing to serve. Give a run, --catalog FILE, or both.")
    options.on_the_cpu()

    from nis_jax.cli.console import ConsoleMonitor
    from nis_jax.serving import server
    from nis_jax.serving.files import Files
    from nis_jax.serving.tokens import admin_key

    setup = server.Setup(
        Files(run, catalog, config, options.read_options(column, encoding), rules, not no_cache),
        host=host,
        port=port,
        allowed_hosts=allow_host or [],
        allowed_origins=allow_origin or [],
        log_dir=log_dir,
        state=state,
        history=history,
        require_token=require_token,
        workers=workers,
    )
    server.serve(setup, admin_key(), ConsoleMonitor())
