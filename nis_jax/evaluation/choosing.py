"""Chooses the lists on which several runs can be compared fairly."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nis_jax.core import hashing
from nis_jax.core.catalog import NO_ITEM
from nis_jax.core.errors import NisError
from nis_jax.dataset.data import Data
from nis_jax.dataset.dominance import fair_share
from nis_jax.dataset.labels import with_beginnings, with_wanted
from nis_jax.evaluation.loading import RETRIEVED, from_dataset, from_logs
from nis_jax.evaluation.runs import Run
from nis_jax.evaluation.selection import FEWEST_PEOPLE, Selection, as_date
from nis_jax.runtime.monitor import Monitor

SMALLEST_FLOOD = 20
"""Less than in a whole log: a flood comes all at once, so what is left of it can fill one split."""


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
        selection = from_dataset(dataset, latest.folder.dataset(), split, slice_by)
        if latest is not runs[0]:
            selection = selection.noting(
                f"These are the lists of {latest.name}, which was trained on later logs than "
                f"{runs[0].name}."
            )
    elif source.prepared:
        dataset = source.load(monitor)
        selection = from_dataset(dataset, source.prepared, split, slice_by)
    elif split == "validation":
        raise NisError("--split applies to a dataset. Logs given with --data are used whole.")
    else:
        selection = from_logs(source, runs, slice_by, monitor)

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
    lists, notes = selection.lists, [note for note in selection.notes if note != RETRIEVED]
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
        last = as_date(selection.lists.time[early].max(initial=0))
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
