"""The Tantivy index of a catalog.

A *phrase* is words, each ended by `GAP` unless its script has no spaces. Each is indexed whole, and
by its first `SHORT` prefixes: a short prefix begins so many terms that it needs one of its own.
"""

import hashlib
import itertools
import json
import operator
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import tantivy
from jaxtyping import Float

from nis_jax.core.catalog import Catalog, Item, kinds
from nis_jax.retrieval.spelling import STANDS_ALONE, Words, accented, romanized, spellings
from nis_jax.runtime import storage

VERSION = 4
"""Raise it when the terms change, so that kept indexes are built again."""
KEPT = 8
GAP = "_"
SHORT, SHORT_UNSPACED = 6, 2
LONGEST_TERM = 40
LONGEST_NAME = 256
SHORTEST_ROMANIZED = 4  # Anything shorter begins some syllable of every script.
SHORTEST_LATER_WORD = 4  # Nobody begins a search in the middle of a title, at "of" or "the".
ROOT = 4
"""Tantivy multiplies a score by log2(2 + a field), which is from 1 to 128. To span more, scores
and priors are held as this root."""


def phrase(words: Words) -> str:
    gaps = (GAP * (word.isascii() or not STANDS_ALONE.match(word)) for word in words)
    return "".join(map(operator.add, words, gaps))[:LONGEST_TERM]


def term(letters: str) -> str:
    """Other scripts go under one first character, or a search with a typo would try them all.

    Chinese has thousands, so its code point comes first too, and a typo there is not found.
    """
    if letters[:1].isascii():
        return letters
    return f"~{ord(letters[0])}{letters}" if STANDS_ALONE.match(letters) else f"~{letters}"


def longest_short(letters: str) -> int:
    return SHORT if letters[:1].isascii() or not STANDS_ALONE.match(letters) else SHORT_UNSPACED


def build_index(
    catalog: Catalog, priors: Sequence[Float[np.ndarray, " items"]], folder: Path
) -> tantivy.Index:
    """A search can weigh its matches by any one of `priors`, as a multiple of its least."""
    builder = tantivy.SchemaBuilder()
    for name in _terms(Item("", "")):
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="basic")
    builder.add_text_field("type", tokenizer_name="raw", index_option="basic")
    builder.add_integer_field("item", fast=True)
    names = [f"prior_{number}" for number in range(len(priors))]
    for name in names:
        builder.add_float_field(name, fast=True)
    index = tantivy.Index(builder.build(), str(folder))
    writer = index.writer(heap_size=500_000_000, num_threads=1)
    weights = 2 ** (np.stack([each / each.min() for each in priors], axis=1) ** (1 / ROOT)) - 2
    # Ties go to the first in the index. Of equal matches, the shorter name is the nearer.
    for number in np.argsort(list(map(len, catalog.title)), kind="stable").tolist():
        item = catalog[number]
        document = tantivy.Document(
            **_terms(item),
            **dict(zip(names, weights[number].tolist(), strict=True)),
            type=kinds(item.type),
            item=number,
        )
        writer.add_document(document)
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    return index


def kept_index(catalog: Catalog, prior: Float[np.ndarray, " items"]) -> tantivy.Index:
    """From the cache folder, where it is built if need be. The least recently opened make room."""
    content = json.dumps([VERSION, catalog.title, catalog.creator, catalog.aliases, catalog.type])
    indexes = storage.cache_folder() / "indexes"
    folder = indexes / hashlib.sha256(content.encode() + prior.tobytes()).hexdigest()[:24]
    indexes.mkdir(parents=True, exist_ok=True)
    if folder.exists():
        with suppress(ValueError):
            index = tantivy.Index.open(str(folder))
            folder.touch()
            return index
        shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=indexes) as staged:
        build_index(catalog, [prior], Path(staged))
        with suppress(OSError):  # Another process has built the same one meanwhile.
            Path(staged).rename(folder)
    index = tantivy.Index.open(str(folder))
    for old in sorted(indexes.iterdir(), key=lambda path: -path.stat().st_mtime)[KEPT:]:
        shutil.rmtree(old, ignore_errors=True)
    return index


def _terms(item: Item) -> dict[str, str]:
    names = [name[:LONGEST_NAME] for name in (item.title, *item.aliases.split("|")) if name]
    creator = item.creator[:LONGEST_NAME]
    titles, creators = [each for name in names for each in spellings(name)], spellings(creator)
    latin_titles = [each for each in map(romanized, names) if each]
    latin_creators = [each for each in [romanized(creator)] if each]

    def pairs(creators: list[Words], titles: list[Words]) -> list[tuple[Words, Words]]:
        return list(itertools.product(creators, titles))

    credited, every_pair = (
        pairs(creators, titles),
        pairs(creators + latin_creators, titles + latin_titles),
    )
    later = [
        title[place:]
        for title in titles
        for place, word in enumerate(title)
        if place and (len(word) >= SHORTEST_LATER_WORD or not word.isascii())
    ]
    joined = ["".join(each) for each in (*titles, *latin_titles, *(a + b for a, b in every_pair))]
    start = _prefixes(map(phrase, titles)) + _prefixes(map(phrase, latin_titles), latin=True)
    inside = _prefixes(map(phrase, [*later, *(a + b for a, b in credited)]))
    own_words = {*itertools.chain(*titles, *creators), *accented(" ".join([*names, creator]))}
    latin_words = itertools.chain(*latin_titles, *latin_creators)
    return {
        "exact": " ".join([*joined, *map(_bare, titles), *("".join(b + a) for a, b in every_pair)]),
        "joined": " ".join(term(each[:LONGEST_TERM]) for each in joined),
        "start": start,
        "phrase": start + inside,
        "word": _prefixes(own_words) + _prefixes(latin_words, latin=True),
    }


def _bare(title: Words) -> str:
    """People leave out the words that so many names begin and end with."""
    return "".join(title[title[0] == "the" : len(title) - (title[-1] == "podcast")])


def _prefixes(terms: Iterable[str], latin: bool = False) -> str:
    ends, found = (*range(SHORTEST_ROMANIZED if latin else 1, SHORT + 1), LONGEST_TERM), []
    for each in terms:
        if each.isascii():
            found += [each[:end] for end in ends]
        else:
            found += [term(each[:end]) for end in (*range(1, longest_short(each) + 1), ends[-1])]
    return " ".join(found) + " "
