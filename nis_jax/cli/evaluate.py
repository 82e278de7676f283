"""`nis evaluate`, `nis ablate` and `nis analyze`."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Exit, Option

from nis_jax.cli import options
from nis_jax.core.errors import NisError

GATE_FAILED = 3
_BASELINES = "Baselines"

Report = Annotated[str | None, Option(metavar="FILE.html", help="Also write one HTML page.")]


class Split(StrEnum):
    test = "test"
    validation = "validation"


def evaluate(
    runs: Annotated[
        list[str], Argument(metavar="RUN...", help="The first is tested against the rest.")
    ],
    data: Annotated[
        list[str] | None,
        Option(metavar="DATASET|LOGS", help="Default: the latest run's dataset. May be repeated."),
    ] = None,
    catalog: options.CatalogFile = None,
    history: options.HistoryFile = None,
    config: options.ConfigFile = None,
    engine: Annotated[
        bool, Option("--engine", help="Ask the whole search engine each keystroke again.")
    ] = False,
    split: Annotated[Split, Option(help="Which part of a dataset.")] = Split.test,
    sample: Annotated[int | None, Option(min=1, help="Use only this many lists.")] = None,
    slice_by: Annotated[str | None, Option(metavar="COLUMN", help="A column of the logs.")] = None,
    gate: Annotated[
        str | None, Option(metavar="OLD", help="Exit with 3 if significantly worse than this run.")
    ] = None,
    as_json: options.AsJson = False,
    report: Report = None,
    trec: Annotated[str | None, Option(metavar="DIR", help="Write files for trec_eval.")] = None,
    baselines: Annotated[
        str | None,
        Option(
            metavar="NAME,...",
            help="Of pmip, logged, pmip-title, lstm, lambdamart and bert, or none. "
            "Default: the first two.",
            rich_help_panel=_BASELINES,
        ),
    ] = None,
    scores: Annotated[
        list[str] | None,
        Option(metavar="NAME=FILE", help="Your own ranker's scores.", rich_help_panel=_BASELINES),
    ] = None,
    bert_model: Annotated[
        str, Option(help="A Hugging Face name or a folder.", rich_help_panel=_BASELINES)
    ] = "google-bert/bert-base-uncased",
    bert_steps: Annotated[int | None, Option(min=1, rich_help_panel=_BASELINES)] = None,
    lstm_steps: Annotated[int | None, Option(min=1, rich_help_panel=_BASELINES)] = None,
    column: options.Columns = None,
    encoding: options.Encoding = "utf-8",
    raw_clicks: options.RawClicks = False,
    coordinator: options.Coordinator = None,
    hosts: options.Hosts = None,
    host_index: options.HostIndex = None,
    host_timeout: options.HostTimeout = 60,
) -> None:
    """Measure runs beside baselines, on sessions that none of them was trained on."""
    from nis_jax.cli.console import print_json, print_tables
    from nis_jax.dataset.data import Data
    from nis_jax.evaluation import tables
    from nis_jax.evaluation.evaluate import Options
    from nis_jax.evaluation.gate import in_words
    from nis_jax.evaluation.outputs import evaluate_and_write

    if not data and (catalog or history or raw_clicks):
        raise NisError(
            "--catalog, --history and --raw-clicks apply to logs. Give those with --data."
        )
    reading = options.read_options(column, encoding, raw_clicks, config)
    request = Options(
        runs=runs,
        data=Data(data, catalog, reading, history) if data else None,
        engine=engine,
        split=split,
        sample=sample,
        baselines=None if baselines is None else baselines.split(","),
        scores=options.pairs("--scores", "NAME=FILE", scores),
        reading=reading,
        slice_by=slice_by,
        bert_model=bert_model,
        bert_steps=bert_steps,
        lstm_steps=lstm_steps,
    )
    with options.on_hosts(coordinator, hosts, host_index, host_timeout) as monitor:
        result = evaluate_and_write(request, gate, report, trec, monitor)
    if result is None:
        return
    if as_json:
        print_json(result)
    else:
        by_slice = tables.slice_table(result, list(result["slices"]))
        extras = [*tables.signal_tables(result), *tables.raw_click_tables(result)]
        if "gate" in result:
            extras += tables.prefix_tables(result)
        print_tables(*tables.corrected_tables(result), tables.main_table(result), *extras, by_slice)
    if verdict := result.get("gate"):
        monitor.notice(in_words(verdict))
        raise Exit(0 if verdict["passed"] else GATE_FAILED)


def ablate(
    data: Annotated[list[str], Argument(metavar="LOGS...|DATASET")],
    out: Annotated[str, Option(metavar="DIR", help="Holds a run for each variant and seed.")],
    catalog: options.CatalogFile = None,
    seeds: Annotated[int, Option(min=1)] = 3,
    config: options.ConfigFile = None,
    steps: options.Steps = None,
    as_json: options.AsJson = False,
    column: options.Columns = None,
    encoding: options.Encoding = "utf-8",
    raw_clicks: options.RawClicks = False,
) -> None:
    """Train the paper's model with and without its intent task and item embedding."""
    from etils import epath

    from nis_jax.cli.console import print_json, print_tables
    from nis_jax.dataset.data import Data
    from nis_jax.evaluation import ablation, tables
    from nis_jax.runtime import hosts
    from nis_jax.training import run

    source = Data(data, catalog, options.read_options(column, encoding, raw_clicks, config))
    settings = options.settings("paper", config, steps=steps)
    with options.on_hosts() as monitor:
        run.require_accelerator()
        result = ablation.ablate(source, epath.Path(out), settings, seeds, monitor)
    if hosts.is_leader():
        print_json(result) if as_json else print_tables(tables.ablation_table(result))


def analyze(
    logs: Annotated[list[str], Argument(help="Log files, folders or globs.")],
    catalog: options.CatalogFile = None,
    config: options.ConfigFile = None,
    as_json: options.AsJson = False,
    report: Report = None,
    column: options.Columns = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Show how podcast searches differ from music searches in a log."""
    from etils import epath

    from nis_jax.cli.console import ConsoleMonitor, print_json, print_tables
    from nis_jax.evaluation import analysis, tables
    from nis_jax.evaluation import report as pages
    from nis_jax.io.reader import read_log

    if report:
        pages.check_target(epath.Path(report))
    reading = options.read_options(column, encoding, config=config)
    log = read_log(logs, catalog, reading, titles_needed=False, known=())
    result = analysis.analyze(log)
    ConsoleMonitor().notice("\n".join(log.tally.lines()))
    if report:
        pages.write_analysis(result, epath.Path(report))
    print_json(result) if as_json else print_tables(*tables.analysis_tables(result))
