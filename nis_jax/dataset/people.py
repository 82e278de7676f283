"""Whose history each logged list may see, and the embeddings that go with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int

from nis_jax.core.catalog import Catalog
from nis_jax.core.creators import NO_CREATOR
from nis_jax.core.history import NO_TIME, Plays
from nis_jax.core.lists import Lists, changes, latest
from nis_jax.dataset.counting import LISTS_AT_ONCE, filled
from nis_jax.features.built_in import BUILT_IN
from nis_jax.features.listening import Audience, Listener, Listening, with_history
from nis_jax.features.schema import Provider
from nis_jax.features.taste import Embeddings
from nis_jax.io.events import UNIDENTIFIED_USER

PLAYS_AT_ONCE = 2_000_000


def clicks_as_plays(lists: Lists, listed: int) -> Plays:
    """What a person chose in an earlier search counts as a play. `listed` items come first."""
    pairs = np.flatnonzero(lists.clicked)
    owner = lists.owner_of(pairs)
    user, time, item = lists.user[owner], lists.time[owner], lists.item[pairs]
    kept = (user != 0) & (user != UNIDENTIFIED_USER) & (time > 0) & (item < listed)
    return Plays.of(user[kept], item[kept], time[kept], np.ones(kept.sum(), np.float32))


@dataclass(frozen=True)
class People:
    served: Catalog
    plays: Sequence[Plays] = ()
    """From a history file, and from clicks. They are joined a few people at a time."""
    embeddings: Embeddings = field(default_factory=Embeddings)

    @cached_property
    def audience(self) -> Audience:
        return Audience(self.served, self.embeddings.tastes)

    def listeners(
        self, lists: Lists, known: Bool[np.ndarray, " lists"] | None = None
    ) -> Iterator[tuple[Int[np.ndarray, " chosen"], list[Listener]]]:
        """Groups of lists that have a history, by person, with a listener for each list.

        A list sees what its person did before its search began. One that is not `known` has none.
        """
        users = lists.user if known is None else lists.user * known
        began, taste = _search_starts(lists), self.embeddings.taste_of(lists.user, lists.time)
        for plays in self._in_parts(np.unique(users)):
            if not lists.time.any():  # Then no play is known to be earlier than any search.
                plays = replace(plays, time=np.full(len(plays), NO_TIME))
            listening = Listening(self.served, self.audience.creators, plays, trusts_untimed=False)
            person = plays.numbers(users)
            chosen = np.flatnonzero(person >= 0)
            chosen = chosen[np.lexsort((began[chosen], person[chosen]))]
            rows = zip(*(each[chosen].tolist() for each in (person, began, taste)), strict=True)
            yield chosen, [Listener(listening, p, time, taste=t) for p, time, t in rows]

    def featurized(
        self, lists: Lists, catalog: Catalog, known: Bool[np.ndarray, " lists"] | None = None
    ) -> Lists:
        """The lists, whose `catalog` begins with the served one, with their people's features."""
        lists = _without_history(lists)
        creators = np.full(len(catalog), NO_CREATOR, np.int32)
        creators[: len(self.served)] = self.audience.creators.of_item
        bare = replace(lists, request_features={}, pair_features={})

        def parts() -> Iterator[tuple[Int[np.ndarray, " chosen"], Lists]]:
            for chosen, listeners in self.listeners(lists, known):
                for first in range(0, len(chosen), LISTS_AT_ONCE):
                    some = slice(first, first + LISTS_AT_ONCE)
                    part = bare.take(chosen[some])
                    item = catalog.first_rows[part.item]
                    keys = item, creators[item], listeners[some]
                    yield chosen[some], with_history(part, *keys, self.audience)

        return filled(lists, parts())

    def only(self, users: np.ndarray) -> Plays:
        """Those people's plays, from every source."""
        return Plays.joined([Plays(), *self._in_parts(np.unique(users))])

    def _in_parts(self, users: np.ndarray) -> Iterator[Plays]:
        """`users` are sorted. Those with no plays are passed over."""
        sizes = np.zeros(len(users), np.int64)
        for plays in self.plays:
            sizes += np.append(plays.length, 0)[plays.numbers(users)]
        part = np.where(sizes > 0, np.cumsum(sizes) // PLAYS_AT_ONCE, -1)
        for number in np.unique(part[part >= 0]):
            theirs = users[part == number]
            yield Plays.joined(
                [each.of_people(np.isin(each.people, theirs)) for each in self.plays]
            )


def _search_starts(lists: Lists) -> Int[np.ndarray, " lists"]:
    order = np.lexsort((lists.time, lists.search, lists.session))
    first = latest(changes(lists.session[order], lists.search[order]))
    began = np.empty_like(lists.time)
    began[order] = lists.time[order][first]
    return began


def _without_history(lists: Lists) -> Lists:
    names = {name for name, each in BUILT_IN.items() if each.feature.source == Provider.HISTORY}
    return replace(
        lists,
        request_features={k: v for k, v in lists.request_features.items() if k not in names},
        pair_features={k: v for k, v in lists.pair_features.items() if k not in names},
    )
