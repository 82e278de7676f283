"""A run under evaluation, and what it already knows: which sessions, and up to what time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from etils import epath
from jaxtyping import Bool, Int

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.lists import Lists
from nis_jax.dataset.counting import with_counts
from nis_jax.dataset.dataset import SPLITS, Dataset
from nis_jax.dataset.people import People
from nis_jax.dataset.store import open_dataset
from nis_jax.evaluation.baselines.ranker import Ranker, model_ranker
from nis_jax.features.counts import ClickCounts
from nis_jax.model import saved
from nis_jax.model.model import Model
from nis_jax.runtime import formats, storage
from nis_jax.simulation.sessions import in_simulated_week, is_simulated
from nis_jax.training.run_folder import RunFolder

SAME_SESSION_MS = 86_400_000
"""An ID that comes back after longer than this is taken to be reused for another session."""
NEARLY_ALL = 0.999
"""A few sessions with wrong clocks must not put the end of training far in the future."""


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

    @cached_property
    def simulated(self) -> bool:
        """Whether it was trained on simulated logs."""
        sample = self.dataset.splits["validation"].block(0)
        return self.dataset.summary.simulated or is_simulated(sample)

    def start_of(self, split: str) -> int:
        """When that split of its dataset begins, or 0 without times."""
        return int(self._sessions["start"][self._sessions["split"] == SPLITS.index(split)].min())

    def learned_from(self, lists: Lists, split: str) -> Bool[np.ndarray, " lists"]:
        """The lists whose sessions shaped its weights, if `split` is the one to measure on."""
        return _belong_to(lists, self._trained_on(split)) | _belong_to(lists, self._inherited)

    def learned_later(
        self, lists: Lists, split: str, simulated_lists: bool
    ) -> Bool[np.ndarray, " lists"]:
        """The lists whose future is in its weights, or in even the oldest of its counts."""
        summary = self.dataset.summary
        if summary.invented or (summary.simulated and not simulated_lists):
            return np.zeros(len(lists), bool)
        # An ancestor that was trained on a catalog alone has the simulator's dates.
        inherited = self._inherited[~in_simulated_week(self._inherited["start"])]
        # Its own dataset is split by when sessions start, so they may run on into the next split.
        for_its_own = _last(inherited["start"])
        for_others = max(
            self.start_of(split), _last(self._trained_on(split)["end"]), _last(inherited["end"])
        )
        until = np.where(_belong_to(lists, self._sessions), for_its_own, for_others)
        return (lists.time > 0) & (lists.time < until)

    def counts_for(
        self, lists: Lists, split: str | None
    ) -> list[tuple[Int[np.ndarray, " chosen"], ClickCounts]]:
        """For each list, the run's newest counts that hold neither its session nor its future."""
        early = (lists.time > 0) & (lists.time <= self._sessions["end"].max())
        within = early | _belong_to(lists, self._sessions)
        older = "before_validation" if split == "validation" else "before_test"
        parts = {older: np.flatnonzero(within), "everything": np.flatnonzero(~within)}
        return [(chosen, self._counts(name)) for name, chosen in parts.items() if len(chosen)]

    def _counts(self, name: str) -> ClickCounts:
        counts = self.dataset.counts(name)
        return (
            counts.only(self.dataset.served.index) if name == "everything" else counts
        )  # As saved.

    def counted(self, lists: Lists, catalog: Catalog, split: str | None, people: People) -> Lists:
        """The lists with the features that the run would have given them."""
        if split == "validation":
            return lists  # They are this dataset's own, and were counted when it was prepared.
        lists = with_counts(lists, catalog, self.counts_for(lists, split))
        return self.knowing(people).featurized(lists, catalog)

    def knowing(self, people: People) -> People:
        """The same people, with the embeddings that this run learned."""
        return replace(people, embeddings=self.dataset.embeddings)

    def ranker(self, catalog: Catalog) -> Ranker:
        return model_ranker(self.model, catalog, self.dataset.embeddings.vectors)

    @cached_property
    def _sessions(self) -> np.ndarray:
        return self.dataset.sessions()

    @cached_property
    def _inherited(self) -> np.ndarray:
        return self.folder.inherited_sessions()

    def _trained_on(self, split: str) -> np.ndarray:
        if self.folder.record()["refit"]:
            return self._sessions
        return self._sessions[self._sessions["split"] < SPLITS.index(split)]


def open_runs(paths: Sequence[str]) -> list[Run]:
    """A run's name is its folder's, with as many parents as it takes to tell the runs apart."""
    places = {storage.absolute(path): epath.Path(path) for path in paths}
    for path in places.values():
        formats.RUN.read(path)
    depth = 1
    while len({place.parts[-depth:] for place in places}) < len(places):
        depth += 1
    return [
        Run("/".join(place.parts[-depth:]), RunFolder(path), saved.load(path))
        for place, path in places.items()
    ]


def _last(times: Int[np.ndarray, " sessions"]) -> int:
    return int(np.quantile(times, NEARLY_ALL, method="lower")) if len(times) else 0


def _belong_to(lists: Lists, sessions: np.ndarray) -> Bool[np.ndarray, " lists"]:
    """`sessions` has `SESSION` records in order of hash, perhaps several for one hash."""
    hashes = np.ascontiguousarray(sessions["session"])
    first = np.searchsorted(hashes, lists.session, "left")
    records = np.searchsorted(hashes, lists.session, "right") - first
    belongs = np.zeros(len(lists), bool)
    for offset in range(records.max(initial=0)):
        which = np.flatnonzero(records > offset)
        found, time = sessions[first[which] + offset], lists.time[which]
        apart = np.maximum(found["start"] - time, time - found["end"])
        timeless = (found["start"] == 0) | (time == 0)
        belongs[which] |= timeless | (apart < SAME_SESSION_MS)
    return belongs
