"""How often each way of typing a popular item puts it in the top five.

    python benchmarks/forms.py CATALOG.parquet [--misses]

That ranks the index's matches by likelihood and popularity alone. To measure a whole engine, call
`measure` with its search function.
"""

import argparse
import random
import re
import string
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow.parquet as pq
from anyascii import anyascii

from nis_jax.core.catalog import Catalog, Item
from nis_jax.matching.index import Index

Search = Callable[[str], Sequence[str]]
"""From a query to item IDs, the best first."""

ROWS, TOP = 100, 5
NUMBERS = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
ROMAN = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X"]
ABBREVIATIONS = {"vol": "volume", "pt": "part", "ep": "episode", "feat": "ft"}
EXTRA_WORDS = ["official", "lyrics", "new", "video", "play", "original", "audio", "best"]
SOUNDS = [("ph", "f"), ("ck", "k"), ("c(?=[aou])", "k"), (r"([a-z])\1", r"\1"), (r"\By\b", "ie")]
RUSSIAN_KEYS = str.maketrans("qwertyuiopasdfghjklzxcvbnm", "йцукенгшщзфывапролдячсмить")
FEATURED = re.compile(r"[(\[](?:feat\.|with) ([^,&)\]]+)")
HAN = re.compile("[\u4e00-\u9fff]{3,6}")


def short(item):
    """The title as people say it, without "(feat. Sia)" or "- Remastered"."""
    return re.split(r" [(\[]| - ", item.title)[0].lower()


def credited(item):
    return f"{short(item)} {item.creator}".strip().lower()


def of_type(kind, typed):
    return lambda item, rng: typed(item, rng) if item.type == kind else None


def edited(name, rng):
    at, letter = rng.randrange(len(name) - 1), rng.choice(string.ascii_lowercase)
    before, here, after = name[:at], name[at], name[at + 1 :]
    edits = [after, letter + after, letter + here + after, after[0] + here + after[1:]]
    return before + rng.choice(edits)


def one_typo(item, rng):
    return edited(item.title.lower(), rng) if len(item.title) >= 4 else None


def two_typos(item, rng):
    return edited(edited(item.title.lower(), rng), rng) if len(item.title) >= 11 else None


def dropped_from_seven(item, rng):
    at = rng.randrange(6)
    name = item.title.lower()
    return name[:at] + name[at + 1 : 7] if len(name) >= 7 and name[:7].isalpha() else None


def extra_word(item, rng):
    words = credited(item).split()
    words.insert(rng.randrange(len(words) + 1), rng.choice(EXTRA_WORDS))
    return " ".join(words)


def wrong_word(item, rng):
    words = credited(item).split()
    words[rng.randrange(len(words))] = rng.choice(EXTRA_WORDS)
    return " ".join(words) if len(words) >= 4 else None


def featured(typed):
    def form(item, rng):
        guest = FEATURED.search(item.title)
        return typed(item, guest[1]).lower() if guest else None

    return of_type("track", form)


def replaced(written):
    """The first word of the title that `written` has, typed its way."""

    def form(item, rng):
        words = re.findall(r"[\w']+", item.title.lower())
        for at, word in enumerate(words):
            if word in written:
                return " ".join([*words[:at], written[word], *words[at + 1 :], item.creator])
        return None

    return form


def changed(pattern, replacement):
    def form(item, rng):
        typed = re.sub(pattern, replacement, short(item))
        return f"{typed} {item.creator}".strip() if typed != short(item) else None

    return form


def initials(item, rng):
    words = item.title.lower().split()
    is_plain = all(word.isalpha() and word.isascii() for word in words)
    return "".join(word[0] for word in words) if is_plain and 4 <= len(words) <= 6 else None


def pinyin_initials(item, rng):
    if HAN.fullmatch(item.title) and len(item.title) >= 4:
        return "".join(anyascii(character)[0] for character in item.title).lower()
    return None


def by_sound(item, rng):
    name = item.title.lower()
    for spelled, heard in SOUNDS:
        name = re.sub(spelled, heard, name)
    return name if name != item.title.lower() and len(name) >= 5 else None


def end_of_title(item, rng):
    words = item.title.lower().split()
    return " ".join(words[-4:]) if len(words) >= 10 else None


def inside_compound(item, rng):
    parts = re.fullmatch("[A-Z][a-z]{3,}([A-Z][a-z]{4,})", item.title)
    return f"{parts[1]} {item.creator}" if parts and item.creator else None


DIGITS = [str(n) for n in range(11)]
FORMS = {
    "artist": of_type("artist", lambda item, rng: item.title.lower()),
    "show": of_type("show", lambda item, rng: item.title.lower()),
    "TITLE ARTIST": of_type("track", lambda item, rng: credited(item)),
    "ARTIST TITLE": of_type("track", lambda item, rng: f"{item.creator} {short(item)}"),
    "TITLE by ARTIST": of_type("track", lambda item, rng: f"{short(item)} by {item.creator}"),
    "TITLE by ARTI": of_type("track", lambda item, rng: f"{short(item)} by {item.creator[:4]}"),
    "SHOW podcast": of_type("show", lambda item, rng: f"{item.title} podcast"),
    "SHOW podc": of_type("show", lambda item, rng: f"{item.title} podc"),
    "the ARTIST": of_type("artist", lambda item, rng: f"the {item.title}"),
    "an extra word": of_type("track", extra_word),
    "ARTIST and an extra word": of_type("artist", extra_word),
    "a wrong word": of_type("track", wrong_word),
    "one typo": of_type("artist", one_typo),
    "one typo in TITLE ARTIST": of_type("track", lambda item, rng: edited(credited(item), rng)),
    "six of the first seven letters": of_type("artist", dropped_from_seven),
    "two typos": of_type("artist", two_typos),
    "no spaces": of_type("track", lambda item, rng: credited(item).replace(" ", "")),
    "TITLE GUEST": featured(lambda item, guest: f"{short(item)} {guest}"),
    "ARTIST GUEST": featured(lambda item, guest: f"{item.creator} {guest}"),
    "ARTIST ft GUEST": featured(lambda item, guest: f"{item.creator} ft {guest}"),
    "a word for a digit": replaced(dict(zip(DIGITS[1:], NUMBERS[1:], strict=True))),
    "a digit for a word": replaced(dict(zip(NUMBERS[1:], DIGITS[1:], strict=True))),
    "a digit for a Roman numeral": replaced({ROMAN[n].lower(): str(n) for n in (2, 3, 4, 6, 7, 8)}),
    "a Roman numeral for a digit": replaced({str(n): ROMAN[n] for n in (2, 3, 4, 6, 7, 8)}),
    "no leading zero": changed(r"\b0+(?=[1-9])", ""),
    "a number joined to letters": changed(r"(?<=[a-z])\.? (?=\d)", ""),
    "vol, pt, ep, feat": replaced(ABBREVIATIONS | {b: a for a, b in ABBREVIATIONS.items()}),
    "initials": initials,
    "pinyin initials": pinyin_initials,
    "by sound": of_type("artist", by_sound),
    "the end of a long title": end_of_title,
    "a long title in full": lambda item, rng: item.title[:256] if len(item.title) > 80 else None,
    "Russian keyboard": of_type("artist", lambda i, rng: i.title.lower().translate(RUSSIAN_KEYS)),
    "the inside of a compound": inside_compound,
}


def read_catalog(path: str) -> Catalog:
    rows = pq.read_table(path).to_pylist()
    known = ({key: row[key] for key in Item._fields if row.get(key) is not None} for row in rows)
    return Catalog.of(Item(**row) for row in known)


def measure(path: str, search: Search) -> dict[str, list[tuple[str, bool]]]:
    """For each form, its queries for the most popular rows that have it, and which were found.

    The same title by the same creator counts too, as a single does for its track.
    """
    catalog = read_catalog(path)
    popular = sorted(map(catalog.__getitem__, range(len(catalog))), key=_unpopularity)
    results = {}
    for name, form in FORMS.items():
        rng, tried = random.Random(0), {}
        for item in popular:
            if _identity(item) not in tried and (query := form(item, rng)):
                top = [catalog[catalog.index[each]] for each in search(query)[:TOP]]
                tried[_identity(item)] = query, _identity(item) in map(_identity, top)
            if len(tried) == ROWS:
                break
        results[name] = list(tried.values())
    return results


def _unpopularity(item):
    return 1 if item.popularity is None else -item.popularity


def _identity(item):
    return item.title.lower(), item.creator.lower()


def by_popularity(catalog: Catalog, index: Index) -> Search:
    """Ranks by likelihood times a Zipf prior."""
    unpopularity = np.array([_unpopularity(catalog[item]) for item in range(len(catalog))])
    prior = 1 / (100 + np.sort(unpopularity).searchsorted(unpopularity, "right"))

    def search(query):
        matches = index.matches(query)
        best = np.argsort(-matches.likelihood * prior[matches.item], kind="stable")[:TOP]
        return [catalog.item_id[item] for item in matches.item[best]]

    return search


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog")
    parser.add_argument("--misses", action="store_true", help="also print the queries that fail")
    arguments = parser.parse_args()
    catalog = read_catalog(arguments.catalog)
    results = measure(arguments.catalog, by_popularity(catalog, Index.of(catalog)))
    for name, tried in results.items():
        misses = [query for query, is_found in tried if not is_found]
        print(f"| {name} | {len(tried) - len(misses)} of {len(tried)} |")
        if arguments.misses and misses:
            print("   ", misses[:12])


if __name__ == "__main__":
    main()
