"""Plausible invented catalogs of any size, for tests and benchmarks.

Every draw comes from `random.Random.random`, whose sequence Python keeps the same in each version.
"""

import functools
import itertools
import random
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa

from nis_jax.core.errors import NisError

T = TypeVar("T")

LAST_DAY = date(2024, 1, 7)
PODCAST_SHARE = 0.2
MISSING_POPULARITY = 0.12
VOCABULARY = 300_000
ZIPF_OFFSET = 2  # The most frequent word is then about 1 in 30.
ROWS_AT_ONCE = 50_000

# Numbers of words, each as often as it should be drawn.
NAME_WORDS = (1, 1, 2, 2, 2, 2, 2, 3)
TITLE_WORDS = (1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6)
SHOW_WORDS = (1, 2, 2, 2, 3, 3, 4, 5)
EPISODE_WORDS = (2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 10, 15)

TRACK_VERSIONS = ("Remastered", "Remastered 2011", "Live", "Radio Edit", "Remix", "Acoustic")
SHOW_FORMS = ("{}", "{}", "{}", "The {} Podcast", "{} Podcast", "The {} Show", "{} Radio")
PLAYLIST_FORMS = ("{}", "{} Hits", "{} Mix", "Best of {}", "{} Vibes", "{} 2023")
EPISODE_FORMS = ("{title}", "{title}", "#{number} - {title}", "Episode {number}: {title}")

SCHEMA = pa.schema(
    {
        "item_id": pa.string(),
        "type": pa.string(),
        "title": pa.string(),
        "creator": pa.string(),
        "popularity": pa.int16(),
        "aliases": pa.string(),
        "featured": pa.string(),
        "genres": pa.string(),
        "language": pa.string(),
        "release_date": pa.date32(),
    }
)


def invented_catalog(items: int, seed: int = 0) -> pa.Table:
    """Artists with their albums and tracks, playlists, and shows with their episodes.

    A smaller catalog is the first rows of a larger one with the same seed. Artists and playlists
    have no creator or release date, and an episode's creator is its show.
    """
    if items < 0:
        raise NisError(f"items is {items}; expected 0 or more.")
    rows = itertools.islice(_Inventor(seed).rows(), items)
    batches = []
    while some := list(itertools.islice(rows, ROWS_AT_ONCE)):
        batches.append(pa.record_batch(list(zip(*some, strict=True)), schema=SCHEMA))
    return pa.Table.from_batches(batches, SCHEMA)


class _Language:
    """Words by their rank in frequency: real ones first, then ones coined from syllables."""

    def __init__(self, code: str, share: int, space: str, words: str, syllables: str) -> None:
        self.code, self.share, self.space = code, share, space
        self._words, self._syllables = words.split(), syllables.split()
        self.common_words = len(self._words)
        self.word = functools.cache(self._word)

    def _word(self, rank: int) -> str:
        if rank < self.common_words:
            word = self._words[rank]
        else:
            word = ""
            while rank:  # The rank's digits, with a syllable for each.
                rank, digit = divmod(rank, len(self._syllables))
                word += self._syllables[digit]
        return word[0].upper() + word[1:]


@dataclass(frozen=True)
class _Creator:
    """What an artist's or a show's items have in common."""

    language: _Language
    genres: str
    fame: float


class _Row(NamedTuple):
    item_id: str
    type: str
    title: str
    creator: str
    popularity: int | None
    aliases: str
    featured: str
    genres: str
    language: str
    release_date: date | None


class _Inventor:
    def __init__(self, seed: int) -> None:
        source = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
        languages = [_Language(code, **table) for code, table in source["languages"].items()]
        self._languages = [language for language in languages for _ in range(language.share)]
        self._genres = {kind: names.split() for kind, names in source["genres"].items()}
        self._random = random.Random(f"invented {seed}").random
        self._made = 0
        self._artists: list[str] = []
        self._names: set[str] = set()

    def rows(self) -> Iterator[_Row]:
        """Without end."""
        podcasts = 0
        while True:
            if podcasts < PODCAST_SHARE * self._made:
                rows = list(self._show())
                podcasts += len(rows)
                yield from rows
            elif self._chance(0.06):
                yield self._playlist()
            else:
                yield from self._artist()

    def _artist(self) -> Iterator[_Row]:
        artist = self._creator("music")
        name = self._unused(self._name(artist.language), artist.language)
        words = name.split()
        initials = "".join(word[0] for word in words) if len(words) > 2 else ""
        yield self._row("artist", name, artist, aliases=initials)

        tracks = self._how_many(artist)
        while tracks:
            on_album = min(tracks, self._pick((1, 1, 2, 4, 8, 12)))
            yield from self._album(artist, name, on_album)
            tracks -= on_album
        self._artists.append(name)

    def _album(self, artist: _Creator, name: str, tracks: int) -> Iterator[_Row]:
        released = self._day(within_days=60 * 365, recency=2)
        titles = [self._phrase(artist.language, TITLE_WORDS) for _ in range(tracks)]
        if tracks > 1 or self._chance(0.5):
            has_title_track = tracks == 1 or self._chance(0.3)
            title = titles[0] if has_title_track else self._phrase(artist.language, TITLE_WORDS)
            if self._chance(0.05):
                title += " (Deluxe Edition)"
            yield self._row("album", title, artist, creator=name, released=released)

        for title in titles:
            guest = self._pick(self._artists) if self._artists and self._chance(0.08) else ""
            if guest:
                title += f" (feat. {guest})"
            if self._chance(0.12):
                title += f" - {self._pick(TRACK_VERSIONS)}"
            yield self._row("track", title, artist, creator=name, featured=guest, released=released)

    def _playlist(self) -> _Row:
        curator = self._creator("music")
        subject = self._phrase(curator.language, NAME_WORDS)
        return self._row("playlist", self._pick(PLAYLIST_FORMS).format(subject), curator)

    def _show(self) -> Iterator[_Row]:
        show = self._creator("podcast")
        language, episodes = show.language, self._how_many(show)
        host = self._unused(self._name(language), language)
        name = self._phrase(language, SHOW_WORDS)
        if language.code == "en":
            name = self._pick(SHOW_FORMS).format(name.removeprefix("The "))
        name = self._unused(name, language)

        latest = self._day(within_days=2 * 365, recency=4)
        interval = timedelta(days=self._pick((1, 3, 7, 7, 7, 14)))
        first = latest - (episodes - 1) * interval
        yield self._row("show", name, show, creator=host, released=first)

        form = self._pick(EPISODE_FORMS)
        for earlier in range(episodes):
            title = form.format(title=self._phrase(language, EPISODE_WORDS), number=earlier + 1)
            guest = self._name(language) if self._chance(0.2) else ""
            if guest:
                title += f" | {guest}"
            released = first + earlier * interval
            yield self._row("episode", title, show, creator=name, featured=guest, released=released)

    def _row(
        self,
        kind: str,
        title: str,
        source: _Creator,
        *,
        creator: str = "",
        aliases: str = "",
        featured: str = "",
        released: date | None = None,
    ) -> _Row:
        self._made += 1
        is_a_work = kind in ("album", "track", "episode")
        share_of_fame = 0.5 + 0.5 * self._random() if is_a_work else 1
        popularity = round(100 * source.fame * share_of_fame)
        return _Row(
            item_id=f"{kind}:{self._made:08d}",
            type=kind,
            title=title,
            creator=creator,
            popularity=None if self._chance(MISSING_POPULARITY) else popularity,
            aliases=aliases,
            featured=featured,
            genres=source.genres,
            language=source.language.code,
            release_date=released,
        )

    def _creator(self, kind: str) -> _Creator:
        genres = self._genres[kind]
        # Squaring favours the first genres. The same one drawn twice counts once.
        drawn = {genres[int(len(genres) * self._random() ** 2)] for _ in range(self._pick((1, 2)))}
        fame = self._random() * self._random()  # Half are below 0.19, and 1 in 200 is above 0.9.
        return _Creator(self._pick(self._languages), "|".join(sorted(drawn)), fame)

    def _how_many(self, creator: _Creator) -> int:
        """Tracks or episodes: a few for most creators, and hundreds for some."""
        count = (1 + 4 * creator.fame) / (1 - self._random()) ** 0.7
        most = min(4 + self._made // 20, 500)  # So that no creator fills a small catalog.
        return min(int(count), most)

    def _phrase(self, language: _Language, lengths: Sequence[int]) -> str:
        length = self._pick(lengths)
        # Nothing is called just "The" or "Of".
        ranks = [self._rank(skip=0 if length > 1 else 20) for _ in range(length)]
        return language.space.join(map(language.word, ranks))

    def _name(self, language: _Language) -> str:
        length = self._pick(NAME_WORDS)
        ranks = [self._rank(skip=language.common_words) for _ in range(length)]
        name = language.space.join(map(language.word, ranks))
        return f"The {name}" if language.code == "en" and self._chance(0.06) else name

    def _unused(self, name: str, language: _Language) -> str:
        """Lengthens a creator's name until it is theirs alone."""
        while name in self._names:
            name += language.space + language.word(self._rank(skip=20))
        self._names.add(name)
        return name

    def _rank(self, skip: int) -> int:
        """By Zipf's law, under which a rank's logarithm is uniform. It is `skip` at least."""
        lowest = skip + ZIPF_OFFSET
        return int(lowest * (VOCABULARY / lowest) ** self._random()) - ZIPF_OFFSET

    def _day(self, within_days: int, recency: int) -> date:
        """The higher `recency` is, the more the days crowd towards the last."""
        return LAST_DAY - timedelta(days=int(within_days * self._random() ** recency))

    def _pick(self, choices: Sequence[T]) -> T:
        return choices[int(len(choices) * self._random())]

    def _chance(self, probability: float) -> bool:
        return self._random() < probability
