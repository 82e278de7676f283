"""The lists to evaluate on, from a dataset or from logs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from etils import epath
from jaxtyping import Shaped

from nis_jax.core.errors import NisError
from nis_jax.core.lists import Lists, read_range
from nis_jax.dataset.candidates import lacks_candidates
from nis_jax.dataset.data import Data
from nis_jax.dataset.dataset import Dataset
from nis_jax.dataset.people import People, clicks_as_plays
from nis_jax.dataset.position import corrected
from nis_jax.dataset.prepare import labelled_lists
from nis_jax.evaluation.runs import Run
from nis_jax.evaluation.selection import Selection
from nis_jax.features.schema import Feature
from nis_jax.io.options import ReadOptions, together
from nis_jax.io.reader import Log, read_log
from nis_jax.runtime.monitor import Monitor
from nis_jax.simulation.sessions import is_simulated

RETRIEVED = "Candidates come from retrieval; a clicked item that it missed scores 0."
_NO_HISTORY = "Without --history, people are known only by their earlier clicks in these logs."


def from_dataset(
    dataset: Dataset, place: epath.Path, split: str, slice_by: str | None
) -> Selection:
    blocks, summary = dataset.splits[split], dataset.summary
    lists = read_range(blocks, 0, sum(blocks.sizes))
    name = str(place)
    if summary.origin:
        name += f" (from {_listed([epath.Path(path).name for path in summary.origin['paths']])})"
    return Selection(
        lists,
        dataset.catalog,
        People(dataset.served, [dataset.plays()]),
        summary.has_logged_order,
        summary.retrieved,
        notes=[RETRIEVED] * summary.retrieved,
        source=name,
        split=str(split),
        simulated=summary.simulated or is_simulated(lists),
        tags=_tags(_read_again(dataset, slice_by), lists) if slice_by else None,
    )


def from_logs(
    source: Data, runs: Sequence[Run], slice_by: str | None, monitor: Monitor
) -> Selection:
    signals: dict[str, Feature] = {}
    options = source.options.after(ReadOptions(**runs[0].model.reading))
    for run in reversed(runs):
        own = run.model.reading.get("catalog_features", [])
        options = replace(options, catalog_features=together(own, options.catalog_features))
        signals |= {feature.name: feature for feature in run.dataset.statistics.schema}
    catalog = runs[0].dataset.served if source.catalog is None else source.catalog
    log = read_log(source.paths, catalog, options, tag=slice_by, known=tuple(signals.values()))
    history = source.plays_for(log)
    lists = labelled_lists(log, options.carry_clicks)
    played = history, clicks_as_plays(lists, len(log.served))
    had_history = "history" in runs[0].folder.record()["source"]
    has_none = lacks_candidates(lists)
    if log.corrects_ranks:
        lists, _ = corrected(lists, log.has_rank and not has_none)
    monitor.notice("\n".join(log.tally.lines()))
    return Selection(
        lists,
        log.catalog,
        People(log.served, [each for each in played if each]),
        log.has_rank and not has_none,
        has_none,
        notes=[RETRIEVED] * has_none + [_NO_HISTORY] * (had_history and history is None),
        source=_listed(source.names),
        split=None,
        simulated=is_simulated(lists),
        tags=_tags(log, lists) if slice_by else None,
    )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(map(str, names[:3])) + more


def _read_again(dataset: Dataset, column: str) -> Log:
    """A dataset keeps no column that training does not need."""
    if origin := dataset.summary.origin:
        options = ReadOptions(**origin["options"])
        source = Data(origin["paths"], origin["catalog"], options, origin.get("history"))
        try:
            unchanged = source.identity == origin["identity"]
        except NisError:
            unchanged = False
        if unchanged:
            return read_log(source.paths, source.catalog, source.options, tag=column)
    raise NisError(
        f"--slice-by reads {column} from the logs, and the dataset's own have moved or changed. "
        "Give logs with --data; sessions that a run was trained on are left out."
    )


def _tags(log: Log, lists: Lists) -> Shaped[np.ndarray, " lists"]:
    tags = np.full(len(lists), "(empty)", object)
    index, values = log.tags.of(lists)
    tags[index[::-1]] = values[::-1]  # Where a list's rows differ, the first one counts.
    return tags
