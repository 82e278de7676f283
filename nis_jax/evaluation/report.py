"""One HTML page that needs no other file and runs no script."""

import functools
from collections.abc import Sequence
from typing import Any

import jinja2
from etils import epath

from nis_jax.core.errors import NisError
from nis_jax.evaluation import tables, verdict
from nis_jax.evaluation.plots import Plot, Point, plot
from nis_jax.metrics.ranking import TITLES
from nis_jax.runtime import storage

_OURS = '<meta name="generator" content="nis-jax">'
_CURVES = {"loss/total": "Training loss", "validation/ndcg@10": "Validation NDCG@10"}


def check_target(path: epath.Path) -> None:
    """An earlier report may be replaced, and nothing else."""
    if path.exists() and (path.is_dir() or _OURS.encode() not in storage.read_bytes(path)[:500]):
        raise NisError(f"{path} exists and is not a nis-jax report. Choose another name.")


def write_evaluation(
    result: dict[str, Any], histories: dict[str, list[dict[str, float]]], path: epath.Path
) -> None:
    metric, *other_metrics = tables.metrics_of(result)
    groups = list(result["slices"])
    sections: list[tables.Table | Plot] = [
        *tables.corrected_tables(result),
        tables.main_table(result),
        tables.slice_table(result, groups, metric),
        *tables.prefix_tables(result),
        _by_length(result, metric),
        *tables.signal_tables(result),
        *tables.raw_click_tables(result),
        *(tables.slice_table(result, groups, each) for each in other_metrics),
        *tables.run_tables(result),
        *_curves(histories),
    ]
    _write("Evaluation", sections, path, [*verdict.in_words(result), tables.data_in_words(result)])


def write_analysis(result: dict[str, Any], path: epath.Path) -> None:
    _write("Log analysis", tables.analysis_tables(result), path)


def _by_length(result: dict[str, Any], metric: str) -> Plot:
    lines: dict[str, list[Point]] = {name: [] for name in result["rankers"]}
    ticks: dict[float, list[str]] = {}
    for label, part in result["by_length"].items():
        length = int(label.rstrip("+"))
        ticks[length] = [label, _short(part["lists"])]
        for name, own in part["rankers"].items():
            lines[name].append(Point(length, own[metric], own["interval"][metric]))
    note = "Characters typed, with the number of lists below. The bands are 95% intervals."
    return plot(_template("plot.svg"), f"{TITLES[metric]} by prefix length", lines, ticks, note)


def _curves(histories: dict[str, list[dict[str, float]]]) -> list[Plot]:
    plots = []
    for key, title in _CURVES.items():
        lines = {
            name: [Point(point["step"], point[key]) for point in points if key in point]
            for name, points in histories.items()
        }
        if last := max((point.x for line in lines.values() for point in line), default=0):
            ticks = {step: [f"{step:,.0f}"] for step in (0, last // 2, last)}
            plots.append(plot(_template("plot.svg"), title, lines, ticks, "By step."))
    return plots


def _short(count: int) -> str:
    """In at most four characters."""
    for size, letter in ((10**6, "M"), (1000, "k")):
        if count >= size:
            return f"{count / size:.{int(count < 9.95 * size)}f}{letter}"
    return str(count)


@functools.cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("nis_jax.evaluation", ".")
    return jinja2.Environment(loader=loader, autoescape=True).get_template(name)


def _write(
    title: str,
    sections: Sequence[tables.Table | Plot],
    path: epath.Path,
    opening: Sequence[str] = (),
) -> None:
    page = _template("report.html").render(title=title, opening=opening, sections=sections)
    storage.make_folder(path.parent)
    with storage.writing(path) as file:
        file.write(page.encode())
