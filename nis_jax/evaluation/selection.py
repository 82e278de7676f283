"""The lists that an evaluation measures, and what must be said about them."""

import datetime
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Shaped, UInt64

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.dataset.candidates import retrieved
from nis_jax.dataset.people import People
from nis_jax.evaluation.runs import Run
from nis_jax.features.counts import ClickCounts
from nis_jax.metrics.ranking import is_measurable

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
                "start": as_date(time.min()) if time.any() else None,
                "end": as_date(time.max()) if time.any() else None,
                "simulated": self.simulated,
            },
            "sessions": len(np.unique(self.lists.session)),
            "people": len(np.unique(self.lists.person)),
            "resampled": "people" if self.by_person else "sessions",
            "notes": self.notes,
        }


def as_date(milliseconds: int) -> str:
    moment = datetime.datetime.fromtimestamp(milliseconds // 1000, datetime.UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
