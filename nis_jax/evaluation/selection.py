"""Chooses the lists on which several runs can be compared fairly."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from etils import epath
from jaxtyping import Bool, Shaped, UInt64

from nis_jax.core import hashing
from nis_jax.core.catalog import NO_ITEM, Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.lists import Lists, read_range
from nis_jax.dataset.candidates import lacks_candidates, retrieved
from nis_jax.dataset.data import Data
from nis_jax.dataset.dataset import Dataset
from nis_jax.dataset.dominance import fair_share
from nis_jax.dataset.labels import with_beginnings, with_wanted
from nis_jax.dataset.people import People, clicks_as_plays
from nis_jax.dataset.position import corrected
from nis_jax.dataset.prepare import labelled_lists
from nis_jax.evaluation.runs import Run
from nis_jax.features.counts import ClickCounts
from nis_jax.features.schema import Feature
from nis_jax.io.options import ReadOptions, together
from nis_jax.io.reader import Log, read_log
from nis_jax.metrics.ranking import is_measurable
from nis_jax.runtime.monitor import Monitor
from nis_jax.simulation.sessions import is_simulated

_RETRIEVED = "Candidates come from retrieval; a clicked item that it missed scores 0."
_NO_HISTORY = "Without --history, people are known only by their earlier clicks in these logs."
SMALLEST_FLOOD = 20
"""Less than in a whole log: a flood comes all at once, so what is left of it can fill one split."""
FEWEST_PEOPLE = 10
"""With fewer, hardly any difference between people is significant, so sessions are resampled."""


@dataclass(frozen=True)
class Selection:
    lists: Lists
    catalog: Catalog
    people: People
    """The items that an engine searches, and the histories that it is given."""
    has_logged_order: bool
    retrieved: bool
    """Whether the log had no candidates of its own."""
    notes: list[str]
    source: str
    """The dataset or the logs, by name."""
    split: str | None
    simulated: bool
    tags: Shaped[np.ndarray, " lists"] | None = None
    """Each list's value in the column to slice by."""
    is_replayed: bool = False
    """Whether every list is measured, on candidates that each engine finds."""

    @property
    def measured(self) -> Bool[np.ndarray, " lists"]:
        return is_measurable(self.lists) | self.is_replayed

    def answered_by(self, run: Run) -> Self:
        """The same requests, with the candidates that the run's engine finds."""
        counted = run.counts_for(self.lists, self.split)
        if not run.model.config.reads_counts:  # Then they are not saved, or served.
            counted = [(indices, ClickCounts()) for indices, _ in counted]
        known = np.full(len(self.lists), run.model.config.history)
        lists, catalog = retrieved(
            self.lists, counted, self.catalog, run.knowing(self.people), known
        )
        return replace(self, lists=lists, catalog=catalog)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])

    def keep(self, indices: np.ndarray, note: str) -> Self:
        if len(indices) == len(self.lists):
            return self
        tags = None if self.tags is None else self.tags[indices]
        return replace(self, lists=self.lists.take(indices), tags=tags).noting(note)

    @property
    def by_person(self) -> bool:
        """Whether intervals and tests resample people, as opposed to sessions."""
        measured = self.lists.person[self.measured]
        return bool(self.lists.user.any()) and len(np.unique(measured)) >= FEWEST_PEOPLE

    @property
    def resampled(self) -> UInt64[np.ndarray, " lists"]:
        return self.lists.person if self.by_person else self.lists.session

    def described(self) -> dict[str, Any]:
        """The part of a result that says what was measured."""
        time = self.lists.time
        return {
            "data": {
                "source": self.source,
                "split": self.split,
                "start": _date(time.min()) if time.any() else None,
                "end": _date(time.max()) if time.any() else None,
                "simulated": self.simulated,
            },
            "sessions": len(np.unique(self.lists.session)),
            "people": len(np.unique(self.lists.person)),
            "resampled": "people" if self.by_person else "sessions",
            "notes": self.notes,
        }


def select(
    runs: Sequence[Run],
    source: Data | None,
    split: str,
    sample: int | None,
    slice_by: str | None,
    monitor: Monitor,
    engine: bool = False,
) -> Selection:
    dataset = None
    if source is None:
        latest = _trained_last(runs)
        dataset = latest.dataset
        selection = _from_dataset(dataset, latest.folder.dataset(), split, slice_by)
        if latest is not runs[0]:
            selection = selection.noting(
                f"These are the lists of {latest.name}, which was trained on later logs than "
                f"{runs[0].name}."
            )
    elif source.prepared:
        dataset = source.load(monitor)
        selection = _from_dataset(dataset, source.prepared, split, slice_by)
    elif split == "validation":
        raise NisError("--split applies to a dataset. Logs given with --data are used whole.")
    else:
        selection = _from_logs(source, runs, slice_by, monitor)

    visitors = [run for run in runs if dataset is None or run.dataset.summary != dataset.summary]
    if split == "validation" and visitors:
        raise NisError("--split validation needs runs that were all trained on this dataset.")
    selection = _undominated(_held_out(selection, runs, split))
    if engine:
        selection = _keystrokes(selection)
    if sample:
        order = np.argsort(hashing.uniform(selection.lists.session, selection.lists.turn))
        selection = selection.keep(order[:sample], f"A random sample of {sample:,} lists.")
    if selection.retrieved and dataset is None and not engine and len(selection.lists):
        selection = selection.answered_by(runs[0])
    if not selection.measured.any():
        problem = "No list is left to measure. Pass --data with logs from after the runs' training."
        raise NisError(" ".join([problem, *selection.notes]))
    return selection.noting(*_caveats(selection, runs, visitors))


def _keystrokes(selection: Selection) -> Selection:
    """Each keystroke that led to a click. A log of whole queries is typed again, key by key."""
    lists, notes = selection.lists, [note for note in selection.notes if note != _RETRIEVED]
    lists = with_wanted(replace(lists, item=selection.catalog.first_rows[lists.item]))
    source = np.arange(len(lists))
    if selection.retrieved:
        lists, source = with_beginnings(lists)
        notes.append("The log has only clicked queries, so each was typed again key by key.")
    is_typed = np.array([bool(prefix.strip()) for prefix in lists.prefix], bool)
    chosen = np.flatnonzero(is_typed & ((lists.wanted != NO_ITEM) | (lists.missed > 0)))
    tags = None if selection.tags is None else selection.tags[source[chosen]]
    return replace(selection, lists=lists.take(chosen), tags=tags, notes=notes, is_replayed=True)


def _trained_last(runs: Sequence[Run]) -> Run:
    """The first run, unless another's test split is known to be later than its own."""
    if not runs[0].dataset.summary.has_time:
        return runs[0]
    dated = [run for run in runs[1:] if not run.dataset.summary.simulated]
    return max([runs[0], *dated], key=lambda run: run.start_of("test"))


def _held_out(selection: Selection, runs: Sequence[Run], split: str) -> Selection:
    """Without the lists whose session, or whose future, any run has learned from."""
    seen = np.logical_or.reduce([run.learned_from(selection.lists, split) for run in runs])
    selection = selection.keep(
        np.flatnonzero(~seen),
        f"Left out {seen.sum():,} lists of sessions that a run was trained on.",
    )
    for run in runs:
        early = run.learned_later(selection.lists, split, selection.simulated)
        last = _date(selection.lists.time[early].max(initial=0))
        selection = selection.keep(
            np.flatnonzero(~early),
            f"Left out {early.sum():,} lists, up to {last}, because {run.name} was trained on "
            "later clicks.",
        )
    return selection


def _undominated(selection: Selection) -> Selection:
    keep, set_aside = fair_share(selection.lists, SMALLEST_FLOOD)
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in set_aside.items())
    return selection.keep(np.flatnonzero(keep), f"Set aside {reasons}.")


def _caveats(selection: Selection, runs: Sequence[Run], visitors: Sequence[Run]) -> list[str]:
    """`visitors` are the runs that were trained on other data than the selection's."""
    notes = []
    if selection.simulated:
        notes.append("These logs are simulated.")
    else:
        notes += [f"{run.name} was trained on simulated logs." for run in runs if run.simulated]
    for run in visitors:
        summary = run.dataset.summary
        if not summary.simulated and not (summary.has_time and selection.lists.time.any()):
            notes.append(
                f"Without times, nothing shows that these lists came after the clicks that "
                f"{run.name} was trained on. If they did not, its figures are too high."
            )
    notes += [
        f"{run.name} started from a model whose sessions are unknown, and may include these."
        for run in runs
        if not run.folder.knows_ancestors()
    ]
    if selection.lists.user.any() and not selection.by_person:
        notes.append(
            f"There are fewer than {FEWEST_PEOPLE} people, so the intervals and tests resample "
            "sessions, and hold for these people only."
        )
    return notes


def _from_dataset(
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
        notes=[_RETRIEVED] * summary.retrieved,
        source=name,
        split=str(split),
        simulated=summary.simulated or is_simulated(lists),
        tags=_tags(_read_again(dataset, slice_by), lists) if slice_by else None,
    )


def _from_logs(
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
        notes=[_RETRIEVED] * has_none + [_NO_HISTORY] * (had_history and history is None),
        source=_listed(source.names),
        split=None,
        simulated=is_simulated(lists),
        tags=_tags(log, lists) if slice_by else None,
    )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(map(str, names[:3])) + more


def _date(milliseconds: int) -> str:
    moment = datetime.datetime.fromtimestamp(milliseconds // 1000, datetime.UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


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
