"""`nis evaluate --engine`: logged keystrokes asked again, of the whole search path."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float

from nis_jax.core.catalog import NO_ITEM, Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.lists import Lists, pair_key, split_key
from nis_jax.dataset.labels import as_songs
from nis_jax.evaluation import slices
from nis_jax.evaluation.baselines.ranker import Ranker
from nis_jax.evaluation.comparison import compare
from nis_jax.evaluation.decision import add_decision
from nis_jax.evaluation.evaluate import Options, choose, each_in_turn, sharded
from nis_jax.evaluation.runs import Run
from nis_jax.evaluation.selection import Selection
from nis_jax.metrics.ranking import CUTOFF, ranking_metrics
from nis_jax.metrics.significance import Resampler
from nis_jax.runtime import hosts
from nis_jax.runtime.monitor import Monitor
from nis_jax.search.arrange import arrange


@dataclass(frozen=True)
class Replay:
    runs: list[Run]
    selection: Selection
    hits: dict[str, Lists]
    """For each ranker, every keystroke's candidates in the order that it would serve them."""

    def ranked(self) -> dict[str, Lists]:
        return self.hits


def replay(options: Options, monitor: Monitor) -> Replay:
    """Each run retrieves with its own counts. Baselines order the first run's candidates."""
    if options.scores:
        raise NisError("--scores cannot go with --engine: a file has no score for new candidates.")
    runs, selection, baselines, names = choose(options, monitor)
    hits, first = {}, None
    for run in each_in_turn(runs):
        found = hosts.together(functools.partial(selection.answered_by, run))
        hits[run.name] = _served(run.ranker(found.catalog), found)
        first = first or found
    assert first is not None
    for name in names:
        if name == "logged":
            hits[name] = selection.lists
        else:
            hits[name] = _served(baselines.ranker(name, first.catalog), first)
    served = selection.people.served
    judged = {name: _judged(each, selection.lists, served) for name, each in hits.items()}
    return Replay(runs, selection, judged)


def summarize_replay(
    replayed: Replay, slice_by: str | None = None, old: str | None = None
) -> dict[str, Any]:
    """What `--json` prints. `old` names the gate's ranker."""
    selection, lists = replayed.selection, replayed.selection.lists
    resampler, everything = Resampler(selection.resampled), {"all": np.ones(len(lists), bool)}
    measured = {name: _metrics(hits) for name, hits in replayed.hits.items()}
    groups = slices.of_requests(lists)
    if slice_by and selection.tags is not None:
        groups[slice_by] = slices.by_value(lists, selection.tags)
    result = selection.described() | compare(measured, everything, resampler)["all"]
    result |= {
        "engine": True,
        "slices": {name: compare(measured, group, resampler) for name, group in groups.items()},
        "by_length": compare(measured, slices.by_exact_length(lists), resampler),
    }
    add_decision(result, measured, selection, resampler, len(replayed.runs), old)
    return result


def _judged(hits: Lists, asked: Lists, served: Catalog) -> Lists:
    """`missed` becomes every wanted item that is not among the hits, clicked there or later."""
    item, asked = as_songs(hits, served).item, as_songs(asked, served)
    named = np.flatnonzero(asked.wanted != NO_ITEM)
    wanted = np.union1d(
        pair_key(asked.owner[asked.label], asked.item[asked.label]),
        pair_key(named, asked.wanted[named]),
    )
    label = np.isin(pair_key(hits.owner, item), wanted)
    total = np.bincount(split_key(wanted)[0], minlength=len(asked)).clip(min=1)
    return replace(hits, label=label, missed=(total - hits.count(label)).astype(np.int32))


def _served(ranker: Ranker, found: Selection) -> Lists:
    relevance = sharded(ranker, found.lists).relevance
    lists = replace(found.lists, item=found.catalog.first_rows[found.lists.item])
    order = np.empty(len(lists.item), np.int64)
    for number, (start, length) in enumerate(zip(lists.start, lists.length, strict=True)):
        pairs = slice(start, start + length)
        places, _ = arrange(lists.span(number, number + 1), relevance[pairs], found.catalog)
        order[pairs] = start + np.array(places, int)
    return lists.reordered(order)


def _metrics(hits: Lists) -> dict[str, Float[np.ndarray, " lists"]]:
    measured = ranking_metrics(hits, -hits.position.astype(np.float64))
    # A list is not measured where its one hit is the wanted one. For an engine that is a success.
    mrr, ndcg = (np.nan_to_num(measured[name], nan=1.0) for name in ("mrr", "ndcg@10"))
    found = hits.count(hits.label)
    recall = found / (found + hits.missed)
    return {"mrr@10": mrr * (mrr >= 1 / CUTOFF), "ndcg@10": ndcg, "recall": recall}
