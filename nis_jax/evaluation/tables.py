"""Results as tables of text, for the terminal and for the report."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from nis_jax.dataset.counting import MIN_PEOPLE
from nis_jax.metrics.ranking import ENGINE_METRICS, METRICS, TITLES
from nis_jax.metrics.significance import LEVEL


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1
    """The columns after these hold figures."""


def data_in_words(result: dict[str, Any]) -> str:
    data = result["data"]
    name = f"the {data['split']} split of {data['source']}" if data["split"] else data["source"]
    period = f"from {data['start']} to {data['end']}" if data["start"] else "without times"
    return f"Measured on {name}: {'simulated ' * data['simulated']}logs {period}."


def metrics_of(result: dict[str, Any]) -> list[str]:
    """The first is the one that a gate tests."""
    return list(ENGINE_METRICS if result.get("engine") else METRICS)


def main_table(result: dict[str, Any]) -> Table:
    rankers, metrics = result["rankers"], metrics_of(result)
    header, rows = _metric_header(rankers, metrics), _metric_rows(rankers, metrics)
    people = f" of {result['people']:,} people" * (result["people"] != result["sessions"])
    sessions = f"from {result['sessions']:,} sessions{people}"
    if result.get("engine"):
        title = "Search quality"
        what = (
            f"{result['lists']:,} keystrokes {sessions}, asked of the whole engine. Recall is how "
            "often the item that was chosen is among the candidates."
        )
    else:
        title = "Ranking quality"
        what = (
            f"{result['lists']:,} lists {sessions}; {result['left_out']:,} more have no relevant "
            "item or only one candidate."
        )
        header.append("Intent accuracy")
        for row, own in zip(rows, rankers.values(), strict=True):
            row.append(_number(own.get("intent_accuracy")))
    note = " ".join([data_in_words(result), what, _legend(result), *result["notes"]])
    return Table(title, header, rows, note)


def signal_tables(result: dict[str, Any]) -> list[Table]:
    if "signals" not in result:
        return []
    rows = [
        [
            name,
            f"{own['kind']} of the {own['level']}",
            f"{own['ndcg@10']:+.4f}{'*' if own['p'] < LEVEL else ' '}",
            _range(own["interval"], "+.4f"),
        ]
        for name, own in result["signals"].items()
    ]
    note = (
        f"The NDCG@10 that {next(iter(result['rankers']))} loses when that column is shuffled "
        f"(* p < {LEVEL}). Two columns that work together each get their joint worth."
    )
    header = ["Signal", "Read as", "Worth", "95% interval"]
    return [Table("What your own signals are worth", header, rows, note, text_columns=2)]


def raw_click_tables(result: dict[str, Any]) -> list[Table]:
    if not (raw := result.get("raw_clicks")):
        return []
    note = (
        f"Only the {raw['lists']:,} lists where a click fell. These labels favour the logged "
        "order, since people click what is on top; labels carried back to earlier prefixes work "
        "against it."
    )
    return [_metric_table("On raw clicks", raw["rankers"], METRICS, note)]


def corrected_tables(result: dict[str, Any]) -> list[Table]:
    if "corrected" not in result:
        return []
    note = (
        "In these logs an item is chosen less often when it is shown lower, so here a click counts "
        "for more the lower it fell. The gate uses this table. The others favour the logged order."
    )
    rankers = result["corrected"]["rankers"]
    return [_metric_table("Corrected for rank", rankers, metrics_of(result), note)]


def slice_table(result: dict[str, Any], groups: list[str], metric: str = "") -> Table:
    metric = metric or metrics_of(result)[0]
    first, *others = result["rankers"]
    rows = [
        [f"{group}: {label}", f"{part['lists']:,}", _number(part["rankers"][first][metric])]
        + [_lead(part["rankers"][name], metric) for name in others]
        for group in groups
        for label, part in result["slices"][group].items()
    ]
    header = ["Slice", "Lists", first, *(f"Lead over {name}" for name in others)]
    return Table(f"{TITLES[metric]} by slice", header, rows)


def run_tables(result: dict[str, Any]) -> list[Table]:
    """Each run's intent and calibration."""
    tables = []
    for name, own in result["rankers"].items():
        if "intent" in own:
            rows = [
                [
                    length,
                    f"{part['lists']:,}",
                    *(_number(part[k]) for k in ("accuracy", "majority", "auc")),
                ]
                for length, part in own["intent"].items()
            ]
            header = ["Prefix length", "Lists", "Accuracy", "Majority guess", "AUC"]
            tables.append(Table(f"Intent of {name}", header, rows))
        if "calibration" in own:
            rows = [
                [
                    "{:g} to {:g}".format(*b["scores"]),
                    f"{b['pairs']:,}",
                    _number(b["predicted"]),
                    _number(b["observed"]),
                ]
                for b in own["calibration"]["bands"]
            ]
            header = ["Score", "Pairs", "Mean score", "Share relevant"]
            note = f"Mean gap over all pairs: {own['calibration']['error']:.4f}."
            tables.append(Table(f"Calibration of {name}", header, rows, note))
    return tables


def prefix_tables(result: dict[str, Any]) -> list[Table]:
    if not (found := result.get("prefixes")):
        return []
    return [
        Table(
            f"Where {next(iter(result['rankers']))} {verb} most against {found['against']}",
            [
                "Prefix",
                "An item wanted",
                "Lists",
                f"Mean change in {TITLES[metrics_of(result)[0]]}",
            ],
            [
                [
                    f"“{p['prefix']}”",
                    p["wanted"] or "-",
                    f"{p['lists']:,}",
                    f"{p['mean_gain']:+.3f}",
                ]
                for p in found[key]
            ],
            f"Only prefixes that {MIN_PEOPLE} people typed, and items that as many wanted.",
            text_columns=2,
        )
        for key, verb in (("losses", "loses"), ("gains", "gains"))
        if found[key]
    ]


def ablation_table(result: dict[str, Any]) -> Table:
    rankers = result["rankers"]
    rows = [
        [*row, " ".join(map(_number, own["seeds"]))]
        for row, own in zip(_metric_rows(rankers, METRICS), rankers.values(), strict=True)
    ]
    note = (
        f"{data_in_words(result)} Means over seeds, on {result['lists']:,} lists. "
        f"{_legend(result)} The tests do not resample seeds: compare the last column too."
    )
    header = [*_metric_header(rankers, METRICS), "NDCG@10 by seed"]
    return Table("Ablations", header, rows, " ".join([note, *result["notes"]]))


def analysis_tables(result: dict[str, Any]) -> list[Table]:
    searches = result["searches"]
    contrast = ["All", "Music", "Podcast", "Difference", "95% interval"]
    effort = [
        [
            name.capitalize(),
            *(_number(own[k], ".2f") for k in ("all", "music", "podcast")),
            *_difference(own),
        ]
        for name, own in result["effort"].items()
    ]
    note = (
        f"Per search with a click: {searches['music']:,} music, {searches['podcast']:,} podcast, "
        f"{searches['unknown']:,} unknown. Differences are for podcasts relative to music. "
        f"The mean prefix has {result['mean_prefix_length']:.2f} characters."
    )
    tables = [Table("Effort", ["Measure", *contrast], effort, " ".join([note, *result["notes"]]))]
    if result["actions"]:
        rows = [
            [own["goal"], name, _number(own["all"], ".1%")]
            + [f"{_number(own[k], '.1%')} ({own['counts'][k]:,})" for k in ("music", "podcast")]
            + _difference(own)
            for name, own in result["actions"].items()
        ]
        note = "The share of searches that led to each action, and their number."
        tables.insert(
            0, Table("Actions", ["Goal", "Action", *contrast], rows, note, text_columns=2)
        )
    if ranks := {
        k: own | {"all": sum(own.values())} for k, own in result["clicks_by_rank"].items()
    }:
        totals = {k: sum(own[k] for own in ranks.values()) for k in ("all", "music", "podcast")}
        rows = [
            [rank, *(f"{own[k] / n:.1%} ({own[k]:,})" if n else "-" for k, n in totals.items())]
            for rank, own in ranks.items()
        ]
        tables.append(Table("Clicks by rank", ["Rank", *contrast[:3]], rows))
    return tables


def _metric_table(title: str, rankers: dict[str, Any], metrics: Iterable[str], note: str) -> Table:
    return Table(title, _metric_header(rankers, metrics), _metric_rows(rankers, metrics), note)


def _metric_header(rankers: dict[str, Any], metrics: Iterable[str]) -> list[str]:
    first, *others = (TITLES[metric] for metric in metrics)
    return ["Ranker", first, "95% interval", *["First's lead"] * (len(rankers) > 1), *others]


def _metric_rows(rankers: dict[str, Any], metrics: Iterable[str]) -> list[list[str]]:
    first, *others = metrics
    return [
        [
            name,
            _marked(own, first),
            _range(own["interval"][first], ".3f"),
            *[_lead(own, first)] * (len(rankers) > 1),
            *(_marked(own, metric) for metric in others),
        ]
        for name, own in rankers.items()
    ]


def _legend(result: dict[str, Any]) -> str:
    legend = (
        f"↑ is significantly above {next(iter(result['rankers']))} and ↓ below (p < {LEVEL}, "
        f"resampling whole {result['resampled']}, with Holm's correction). A lead that is called "
        "better or worse passes the same test."
    )
    if (gate := result.get("gate")) and "corrected" not in result:
        metric = TITLES[gate["metric"]]
        legend += f" The {metric} of {gate['old']} is marked by the gate's own, uncorrected test."
    return legend


def _direction(own: dict[str, Any], metric: str) -> int:
    """1 if the first ranker is significantly above this one, -1 if below, and otherwise 0."""
    if own.get("p", {}).get(metric, 1) >= LEVEL:
        return 0
    return 1 if own["lead"][metric] > 0 else -1


def _marked(own: dict[str, Any], metric: str) -> str:
    return _number(own[metric]) + {1: "↓", 0: " ", -1: "↑"}[_direction(own, metric)]


def _lead(own: dict[str, Any], metric: str) -> str:
    if "lead" not in own:
        return ""
    word = {1: " better", 0: "       ", -1: "  worse"}[_direction(own, metric)]
    return f"{own['lead'][metric]:+.4f}{word}"


def _difference(own: dict[str, Any]) -> list[str]:
    return [_number(own["difference"], "+.1%"), _range(own["interval"], "+.1%")]


def _range(ends: list[float] | None, style: str) -> str:
    return "-" if ends is None else f"{ends[0]:{style}} to {ends[1]:{style}}"


def _number(value: float | None, style: str = ".4f") -> str:
    return "-" if value is None else format(value, style)
