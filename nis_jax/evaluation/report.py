"""One HTML page that needs no other file and runs no script."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import matplotlib
from etils import epath
from matplotlib.figure import Figure

from nis_jax.core.errors import NisError
from nis_jax.evaluation import gate, tables
from nis_jax.metrics.ranking import TITLES
from nis_jax.runtime import storage

_OURS = '<meta name="generator" content="nis-jax">'


class Plot(NamedTuple):
    title: str
    svg_base64: str


def check_target(path: epath.Path) -> None:
    """An earlier report may be replaced, and nothing else."""
    if path.exists() and (path.is_dir() or _OURS.encode() not in path.read_bytes()[:500]):
        raise NisError(f"{path} exists and is not a nis-jax report. Choose another name.")


def write_evaluation(
    result: dict[str, Any], histories: dict[str, list[dict[str, float]]], path: epath.Path
) -> None:
    metrics = tables.metrics_of(result)
    by_length = {
        name: {
            label: part["rankers"][name][metrics[0]] for label, part in result["by_length"].items()
        }
        for name in result["rankers"]
    }
    sections: list[tables.Table | Plot] = [
        tables.main_table(result),
        *tables.signal_tables(result),
        *tables.raw_click_tables(result),
        plot("Quality by prefix length", "Characters typed", TITLES[metrics[0]], by_length),
        *(tables.slice_table(result, list(result["slices"]), metric) for metric in metrics),
        *tables.prefix_tables(result),
        *tables.run_tables(result),
    ]
    for key, label in (
        ("loss/total", "Training loss"),
        ("validation/ndcg@10", "Validation NDCG@10"),
    ):
        curves = {
            name: {p["step"]: p[key] for p in points if key in p}
            for name, points in histories.items()
        }
        sections.append(plot(label, "Step", label, curves))
    verdict = [gate.in_words(result["gate"])] if "gate" in result else []
    _write("Evaluation", sections, path, opening=[*verdict, tables.data_in_words(result)])


def write_analysis(result: dict[str, Any], path: epath.Path) -> None:
    _write("Log analysis", tables.analysis_tables(result), path)


def plot(title: str, x_label: str, y_label: str, lines: dict[str, dict[Any, float]]) -> Plot:
    style: Any = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "nis"}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        figure = Figure(figsize=(7.5, 3.6), layout="constrained")
        axes = figure.subplots()
        drawn = [
            axes.plot(list(p), list(p.values()), marker="o", markersize=3)[0]
            for p in lines.values()
        ]
        figure.legend(drawn, list(lines), loc="outside right upper", frameon=False)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        svg = io.BytesIO()
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return Plot(title, base64.b64encode(svg.getvalue()).decode())


def _write(
    title: str,
    sections: Sequence[tables.Table | Plot],
    path: epath.Path,
    opening: Sequence[str] = (),
) -> None:
    loader = jinja2.PackageLoader("nis_jax.evaluation", ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
    path.parent.mkdir(parents=True, exist_ok=True)
    with storage.writing(path) as file:
        file.write(template.render(title=title, opening=opening, sections=sections).encode())
