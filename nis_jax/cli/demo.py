"""`nis demo`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from nis_jax.cli import options

if TYPE_CHECKING:
    from nis_jax import Engine

PREFIXES = ("dai", "the dai", "joe rog", "billie ei", "beyonse", "hello by adele")
SHARED_PREFIX, FAVOURITES = "d", ("Daft Punk", "Darknet Diaries")


def demo(
    out: Annotated[str, Option(metavar="RUN")] = "runs/demo",
    sessions: Annotated[int, Option(min=100, help="How many to simulate.")] = 20_000,
    steps: Annotated[int, Option(min=1)] = 2000,
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate logs over the built-in catalog, train, evaluate, and show a few searches."""
    import nis_jax
    from nis_jax.cli.console import print_tables
    from nis_jax.core.catalog import built_in_catalog
    from nis_jax.dataset.data import Data
    from nis_jax.evaluation.evaluate import Options, predict, summarize
    from nis_jax.evaluation.tables import Table, main_table
    from nis_jax.io.options import ReadOptions
    from nis_jax.runtime import devices
    from nis_jax.training.run import train

    reading = ReadOptions(catalog_search=["featured", "genres"])
    source = Data([], built_in_catalog(), reading, simulated_sessions=sessions, as_if_real=True)
    with options.on_hosts() as monitor:
        if warning := devices.unused_accelerator():
            monitor.notice(f"Warning: {warning}")
        train(source, out, options.settings("default", steps=steps), monitor, overwrite=overwrite)
        result = summarize(predict(Options([out]), monitor))
    print_tables(main_table(result))

    engine, columns = nis_jax.Engine.open(out), ["Podcast?", "Item", "Type", "Score"]
    searches = [row for prefix in PREFIXES for row in _rows(engine, prefix, prefix, [])]
    catalog, people = engine.model.catalog, []
    for name in FAVOURITES:
        theirs = [i for i in range(len(catalog)) if name in (catalog.title[i], catalog.creator[i])]
        people += _rows(engine, name, SHARED_PREFIX, [catalog.item_id[i] for i in theirs] * 10)
    print_tables(
        Table("Searches", ["Typed", *columns], searches, text_columns=4),
        Table(f'"{SHARED_PREFIX}", for two people', ["Plays", *columns], people, text_columns=4),
    )
    print(f"For a search box in the browser: nis serve {out}")


def _rows(engine: "Engine", label: str, prefix: str, played: list[str]) -> list[list[str]]:
    from nis_jax import History

    found, rows = engine.search(prefix, limit=3, history=History(played)), []
    for place, hit in enumerate(found.hits):
        name = f"{hit.title[:32]}{' · ' * bool(hit.creator)}{hit.creator[:18]}"
        first = [label, f"{found.podcast_probability:.0%}"] if place == 0 else ["", ""]
        rows.append([*first, name, hit.type, f"{hit.score:.2f}"])
    return rows
