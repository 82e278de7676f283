"""Chooses the lists on which several runs can be compared fairly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from etils import epath
from jaxtyping import Bool, Shaped

from nis_jax import hashing, storage
from nis_jax.catalog import Catalog
from nis_jax.dataset.dataset import SPLITS, Dataset
from nis_jax.dataset.prepare import labelled_lists
from nis_jax.dataset.source import Source
from nis_jax.dataset.store import open_dataset
from nis_jax.errors import NisError
from nis_jax.features.lists import Lists, read_range, recounted
from nis_jax.logs.options import ReadOptions
from nis_jax.logs.reader import Log, read_log
from nis_jax.metrics.ranking import is_measurable
from nis_jax.model import saved
from nis_jax.model.model import Model
from nis_jax.monitor import Monitor
from nis_jax.training.run_folder import RunFolder

_RETRIEVED = "Candidates come from retrieval; a clicked item that it missed scores 0."
SAME_SESSION_MS = 86_400_000
"""An ID that comes back after longer than this is taken to be reused for another session."""


@dataclass(frozen=True)
class Run:
    name: str
    folder: RunFolder
    model: Model

    @cached_property
    def dataset(self) -> Dataset:
        place = self.folder.dataset()
        if not self.folder.has_its_dataset():
            raise NisError(
                f"{self.folder.path} was trained on a dataset that is no longer at {place}. Put it "
                f"back, or record its new place by running the same train command on it."
            )
        return open_dataset(place)

    def saw(self, lists: Lists, splits: Sequence[str]) -> Bool[np.ndarray, " lists"]:
        """Which of `lists` belong to a session in those splits of the run's dataset."""
        known = self.dataset.sessions()
        known = known[np.isin(known["split"], [SPLITS.index(split) for split in splits])]
        found = known[np.searchsorted(known["session"], lists.session).clip(max=len(known) - 1)]
        apart = np.maximum(found["start"] - lists.time, lists.time - found["end"])
        timeless = (found["start"] == 0) | (lists.time == 0)
        return (found["session"] == lists.session) & (timeless | (apart < SAME_SESSION_MS))


@dataclass(frozen=True)
class Selection:
    lists: Lists
    catalog: Catalog
    has_logged_order: bool
    notes: list[str]
    tags: Shaped[np.ndarray, " lists"] | None = None
    """Each list's value in the column to slice by."""

    def counted_for(self, run: Run, split: str) -> Lists:
        """With the click counts that the run has from before these lists."""
        if split == "validation":
            return self.lists
        before = "before_test" if run.saw(self.lists, ["test"]).any() else "everything"
        return recounted(self.lists, self.catalog, run.dataset.counts(before))

    def keep(self, indices: np.ndarray, note: str) -> "Selection":
        if len(indices) == len(self.lists):
            return self
        tags = None if self.tags is None else self.tags[indices]
        return replace(self, lists=self.lists.take(indices), tags=tags, notes=[*self.notes, note])


def open_runs(paths: Sequence[str]) -> list[Run]:
    """A run's name is its folder's, with as many parents as it takes to tell the runs apart."""
    places = {storage.absolute(path): epath.Path(path) for path in paths}
    for path in places.values():
        storage.RUN.read(path)
    depth = 1
    while len({place.parts[-depth:] for place in places}) < len(places):
        depth += 1
    return [
        Run("/".join(place.parts[-depth:]), RunFolder(path), saved.load(path))
        for place, path in places.items()
    ]


def select(
    runs: Sequence[Run],
    source: Source | None,
    split: str,
    sample: int | None,
    slice_by: str | None,
    monitor: Monitor,
) -> Selection:
    if source is None or source.prepared:
        dataset = source.load(monitor) if source else runs[0].dataset
        if split == "validation" and any(run.dataset.summary != dataset.summary for run in runs):
            raise NisError("--split validation needs runs that were all trained on this dataset.")
        selection = _from_dataset(dataset, split)
        if slice_by:
            selection = replace(
                selection, tags=_tags(_read_again(dataset, slice_by), selection.lists)
            )
    elif split == "validation":
        raise NisError("--split applies to a dataset. Logs given with --data are used whole.")
    else:
        selection = _from_logs(source, runs[0].dataset.catalog, slice_by, monitor)

    seen = np.zeros(len(selection.lists), bool)
    for run in runs:
        used = SPLITS if run.folder.record()["refit"] else SPLITS[: SPLITS.index(split)]
        seen |= run.saw(selection.lists, used)
    selection = selection.keep(
        np.flatnonzero(~seen),
        f"Left out {seen.sum():,} lists of sessions that a run was trained on.",
    )
    if sample:
        order = np.argsort(hashing.uniform(selection.lists.session, selection.lists.turn))
        selection = selection.keep(order[:sample], f"A random sample of {sample:,} lists.")
    if not is_measurable(selection.lists).any():
        problem = "No list is left to measure. Pass --data with logs that no run was trained on."
        raise NisError(" ".join([problem, *selection.notes]))
    return selection


def _from_dataset(dataset: Dataset, split: str) -> Selection:
    blocks, summary = dataset.splits[split], dataset.summary
    notes = ["These logs are simulated."] * summary.simulated
    notes += [_RETRIEVED] * summary.retrieved
    lists = read_range(blocks, 0, sum(blocks.sizes))
    return Selection(lists, dataset.catalog, summary.has_logged_order, notes)


def _from_logs(source: Source, known: Catalog, slice_by: str | None, monitor: Monitor) -> Selection:
    options = source.options
    log = read_log(source.paths, source.catalog or known, options, tag=slice_by)
    lists, retrieved = labelled_lists(log, options.carry_clicks)
    monitor.notice("\n".join(log.tally.lines()))
    tags = _tags(log, lists) if slice_by else None
    notes = [_RETRIEVED] * retrieved
    return Selection(lists, log.catalog, log.has_rank and not retrieved, notes, tags)


def _read_again(dataset: Dataset, column: str) -> Log:
    """A dataset keeps no column that training does not need."""
    if origin := dataset.summary.origin:
        source = Source(origin["paths"], origin["catalog"], ReadOptions(**origin["options"]))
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
