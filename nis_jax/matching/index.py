"""The index of a catalog, and the order in which the ways of matching are tried."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Self

from nis_jax.core.catalog import Catalog
from nis_jax.matching import likelihoods
from nis_jax.matching.any_order import AnyOrder
from nis_jax.matching.cache import Cache
from nis_jax.matching.edits import FEWEST_LETTERS
from nis_jax.matching.first_keys import FirstKeys
from nis_jax.matching.forms import forms_of
from nis_jax.matching.matches import Found, Match, Matches, best_of
from nis_jax.matching.names import Bearers, Texts
from nis_jax.matching.pairs import creator_and_title
from nis_jax.matching.phrases import Phrases
from nis_jax.matching.prose import Prose
from nis_jax.matching.readings import Reading, keyboard_readings, readings
from nis_jax.matching.spelling import verbatim_words
from nis_jax.matching.variants import MOST_INITIALS, SHORTEST_EDITED_SOUND, sound

NO_TEXTS: Texts = MappingProxyType({})
CACHE_BYTES = 128 * 2**20
ONE_TYPO, TWO_TYPOS = FEWEST_LETTERS[1], FEWEST_LETTERS[2]
SHORTEST_SOUND = 3
MOST_TYPOS = 50_000
"""Names whose start a query may match with a typo. The edits that give the most are left out."""
MOST_FAR_TYPOS = 1500
"""The same for a typo in a later word, or in a sound."""
MOST_LATER_WORDS = 10_000
"""Letters that begin more later words than this only match the starts of names."""
FEW = 20
"""With fewer clean matches than this, the query may mean something further from its letters."""
_WHOLE_NAME_WITH_TYPO = likelihoods.WRONG_OR_EXTRA_LETTER * likelihoods.MAIN_PART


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
    first_keys: FirstKeys
    cache: Cache = field(default_factory=lambda: Cache(CACHE_BYTES))

    @classmethod
    def of(cls, catalog: Catalog, texts: Texts = NO_TEXTS) -> Self:
        """`texts` are more columns to search, with a cell for each item and | between values."""
        names, bearers = Bearers.of(catalog, texts)
        plain, verbatim, initials = forms_of(names, bearers.is_creator())
        words = plain.words.vocabulary.words
        starts, later = Phrases.of(plain, words, later=True)
        verbatim_starts, verbatim_later = Phrases.of(
            verbatim, verbatim.words.vocabulary.words, later=True
        )
        index = cls(
            bearers,
            starts,
            later,
            verbatim_starts,
            verbatim_later,
            Phrases.of(initials, initials.words.vocabulary.words, later=False)[0],
            Phrases.of(plain, list(map(sound, words)), later=False)[0],
            AnyOrder.of(plain, bearers, len(catalog)),
            Prose.of(catalog, texts),
            FirstKeys.none(),
        )
        return replace(index, first_keys=FirstKeys.of(starts.beginnings, index._matched))

    def with_cache(self, size: int) -> Self:
        """The same index with an empty cache of `size` bytes. 0 turns it off."""
        return replace(self, cache=Cache(size))

    def matches(self, prefix: str) -> Matches:
        """Every item that `prefix` matches. Threads may call it at once."""
        matches = self.first_keys.get(prefix) or self.cache.get(prefix)
        if matches is None:
            matches = self._matched(prefix)
            self.cache.put(prefix, matches)
        return matches

    def _matched(self, prefix: str) -> Matches:
        return best_of(Found.joined(self._found(prefix)))

    def _found(self, prefix: str) -> list[Found]:
        typed = readings(prefix)
        if not typed:
            return []
        own = typed[0]
        clean = _present(self._clean(prefix, typed))
        is_rare = sum(len(each.item) for each in clean) < FEW
        typos = _present(self._with_one_typo(own, is_rare=is_rare))
        names = clean + typos
        items = _present(self._word_by_word(typed, loosely=is_rare))
        if is_rare and len(own.letters) >= ONE_TYPO:
            names += _present(self._by_sound(own))
            has_words = any(each.match.max() >= Match.CLEAN.value for each in items)
            if not has_words and _likeliest(clean) < likelihoods.OTHER_SCRIPT:
                items += creator_and_title(self.starts, self.bearers, own.letters)
                names += _present(map(self.starts.clean, keyboard_readings(prefix)))
            is_explained = has_words or clean or _likeliest(typos) >= _WHOLE_NAME_WITH_TYPO
            if not is_explained and len(own.letters) >= TWO_TYPOS:
                names += _present([self.starts.with_two_typos(own)])
        return [*items, self.bearers.items(Found.joined(names))] if names else items

    def _clean(self, prefix: str, typed: list[Reading]) -> Iterator[Found | None]:
        for reading in typed:
            yield self.starts.clean(reading)
            yield self.later.clean(reading, MOST_LATER_WORDS)
        if as_written := verbatim_words(prefix):
            reading = Reading(as_written, likelihood=likelihoods.VERBATIM)
            yield self.verbatim_starts.clean(reading)
            yield self.verbatim_later.clean(reading)
        own = typed[0]
        if 2 <= len(own.letters) <= MOST_INITIALS and len(own.words) in (1, len(own.letters)):
            yield self.initials.whole(own, Match.CLEAN)

    def _with_one_typo(self, own: Reading, *, is_rare: bool) -> Iterator[Found | None]:
        if len(own.letters) >= ONE_TYPO:
            yield self.starts.with_one_typo(own, MOST_TYPOS)
        if len(own.letters) > ONE_TYPO and is_rare:
            yield self.later.with_one_typo(own, MOST_FAR_TYPOS)

    def _word_by_word(self, typed: list[Reading], *, loosely: bool) -> Iterator[Found | None]:
        own = typed[0]
        for reading in typed:
            if len(reading.words) > 1:
                yield self.any_order.find(reading, loosely=loosely and reading is own)
        if len(own.words) == 1:
            yield self.any_order.inside_words(own)
        yield self.prose.find(own)

    def _by_sound(self, own: Reading) -> Iterator[Found | None]:
        if not own.letters.isascii() or set("aeiouy").isdisjoint(own.letters):
            return
        heard = own.respelled(tuple(map(sound, own.words)), likelihoods.SOUND)
        if len(heard.letters) >= SHORTEST_SOUND:
            yield self.sounds.whole(heard, Match.TYPO)
        if len(heard.letters) >= SHORTEST_EDITED_SOUND:
            rough = own.respelled(heard.words, likelihoods.SOUND_WITH_EDIT)
            yield self.sounds.with_one_typo(rough, MOST_FAR_TYPOS, whole=True)


def _likeliest(found: list[Found]) -> float:
    return max((float(each.likelihood.max()) for each in found), default=0)


def _present(found: Iterable[Found | None]) -> list[Found]:
    return [each for each in found if each is not None and len(each.item)]
