"""The index of a catalog, and the order in which the ways of matching are tried."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Self

from nis_jax.catalog import Catalog
from nis_jax.matching import likelihoods
from nis_jax.matching.any_order import AnyOrder
from nis_jax.matching.cache import Cache
from nis_jax.matching.forms import FormTable
from nis_jax.matching.matches import Found, Match, Matches, best_of
from nis_jax.matching.names import Bearers, Texts, forms_of, verbatim_words
from nis_jax.matching.phrases import Phrases
from nis_jax.matching.prose import Prose
from nis_jax.matching.readings import Reading, keyboard_readings, readings
from nis_jax.matching.variants import MOST_INITIALS, sound

NO_TEXTS: Texts = MappingProxyType({})
CACHE_BYTES = 64 * 2**20
ONE_TYPO, TWO_TYPOS = 3, 8  # The fewest letters that may have that many.
SHORTEST_SOUND, SHORTEST_EDITED_SOUND = 3, 7
MOST_TYPOS, MOST_SHORT_TYPOS = 20_000, 3000
MOST_LATER_WORDS = 10_000
FEW = 20
"""With fewer clean matches than this, the query may mean something further from its letters."""


@dataclass(frozen=True)
class Index:
    bearers: Bearers
    starts: Phrases
    later: Phrases
    verbatim_starts: Phrases
    verbatim_later: Phrases
    initials: Phrases
    sounds: Phrases
    any_order: AnyOrder
    prose: Prose
    cache: Cache = field(default_factory=lambda: Cache(CACHE_BYTES))

    @classmethod
    def of(cls, catalog: Catalog, texts: Texts = NO_TEXTS) -> Self:
        """`texts` are more columns to search, with a cell for each item and | between values."""
        names, bearers = Bearers.of(catalog, texts)
        forms = forms_of(names)
        plain, verbatim, initials = map(FormTable.of, forms)
        del forms, names
        words = plain.words.vocabulary.words
        return cls(
            bearers,
            *Phrases.of(plain, words, later=True),
            *Phrases.of(verbatim, verbatim.words.vocabulary.words, later=True),
            *Phrases.of(initials, initials.words.vocabulary.words, later=False),
            *Phrases.of(plain, list(map(sound, words)), later=False),
            AnyOrder.of(plain, bearers, len(catalog)),
            Prose.of(catalog, texts),
        )

    def with_cache(self, size: int) -> Self:
        """The same index with an empty cache of `size` bytes. 0 turns it off."""
        return replace(self, cache=Cache(size))

    def matches(self, prefix: str) -> Matches:
        """Every item that `prefix` matches. Threads may call it at once."""
        matches = self.cache.get(prefix)
        if matches is None:
            matches = best_of(self._found(prefix))
            self.cache.put(prefix, matches)
        return matches

    def _found(self, prefix: str) -> list[Found]:
        typed = readings(prefix)
        if not typed:
            return []
        own = typed[0]
        clean = _present(self._clean(prefix, typed))
        names = clean + _present(self._with_one_typo(typed))
        items = _present(self._word_by_word(typed, respace=not clean))
        if sum(len(each.item) for each in clean) < FEW:
            names += _present(self._by_sound(own))
        is_found = clean or any((each.match >= Match.CLEAN.value).any() for each in items)
        if not is_found and len(own.letters) >= ONE_TYPO:
            names += _present(map(self.starts.clean, keyboard_readings(prefix)))
        if not is_found and len(own.letters) >= TWO_TYPOS:
            names.append(self.starts.with_two_typos(own))
        return [*items, self.bearers.items(Found.joined(names))] if names else items

    def _clean(self, prefix: str, typed: list[Reading]) -> Iterator[Found | None]:
        for reading in typed:
            yield self.starts.clean(reading)
            is_short = len(reading.letters) <= 2 and reading.letters.isascii()
            yield self.later.clean(reading, MOST_LATER_WORDS if is_short else None)
        if as_written := verbatim_words(prefix):
            reading = Reading(as_written, likelihood=likelihoods.VERBATIM)
            yield self.verbatim_starts.clean(reading)
            yield self.verbatim_later.clean(reading)
        own = typed[0]
        if 2 <= len(own.letters) <= MOST_INITIALS and len(own.words) in (1, len(own.letters)):
            yield self.initials.whole(own, Match.CLEAN)

    def _with_one_typo(self, typed: list[Reading]) -> Iterator[Found | None]:
        own = typed[0]
        most = MOST_TYPOS if len(own.letters) > ONE_TYPO + 1 else MOST_SHORT_TYPOS
        if len(own.letters) >= ONE_TYPO:
            yield self.starts.with_one_typo(own, most)
        if len(own.letters) > ONE_TYPO:
            yield self.later.with_one_typo(own, MOST_SHORT_TYPOS // 3)

    def _word_by_word(self, typed: list[Reading], *, respace: bool) -> Iterator[Found | None]:
        own = typed[0]
        for reading in typed:
            if len(reading.words) > 1:
                yield self.any_order.find(reading, loosely=reading is own)
        if len(own.words) == 1:
            yield self.any_order.inside_words(own)
        if respace:
            for words in self.any_order.postings.lexicon.respaced(own.words):
                reading = own.respelled(words, likelihoods.OTHER_SPACING)
                yield self.any_order.find(reading, loosely=False)
        yield self.prose.find(own)

    def _by_sound(self, own: Reading) -> Iterator[Found | None]:
        if not own.letters.isascii() or set("aeiouy").isdisjoint(own.letters):
            return
        heard = own.respelled(tuple(map(sound, own.words)), likelihoods.SOUND)
        if len(heard.letters) >= SHORTEST_SOUND:
            yield self.sounds.whole(heard, Match.TYPO)
        if len(heard.letters) >= SHORTEST_EDITED_SOUND:
            rough = heard.times(
                likelihoods.SOUND_WITH_EDIT / likelihoods.SOUND / likelihoods.WRONG_OR_EXTRA_LETTER
            )
            yield self.sounds.with_one_typo(rough, MOST_SHORT_TYPOS, whole=True)


def _present(found: Iterable[Found | None]) -> list[Found]:
    return [each for each in found if each is not None and len(each.item)]
