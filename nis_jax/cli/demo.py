"""`nis demo`."""

from typing import Annotated

from typer import Option

from nis_jax.cli import options

PREFIXES = ("dai", "the dai", "joe rog", "billie ei", "beyonse")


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
    from nis_jax.runtime import devices
    from nis_jax.training.run import train

    source = Data([], built_in_catalog(), simulated_sessions=sessions, as_if_real=True)
    with options.on_hosts() as monitor:
        if warning := devices.unused_accelerator():
            monitor.notice(f"Warning: {warning}")
        train(source, out, options.settings("default", steps=steps), monitor, overwrite=overwrite)
        result = summarize(predict(Options([out]), monitor))
    print_tables(main_table(result))

    engine, rows = nis_jax.Engine.open(out), []
    for prefix in PREFIXES:
        ranking = engine.search(prefix, limit=3)
        for place, hit in enumerate(ranking.hits):
            name = f"{hit.title[:32]}{' · ' * bool(hit.creator)}{hit.creator[:18]}"
            first = [prefix, f"{ranking.podcast_probability:.0%}"] if place == 0 else ["", ""]
            rows.append([*first, name, hit.type, f"{hit.score:.2f}"])
    print_tables(
        Table("Searches", ["Typed", "Podcast?", "Item", "Type", "Score"], rows, text_columns=4)
    )
    print(f"For a search box in the browser: nis serve {out}")
