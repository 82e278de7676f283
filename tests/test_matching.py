import json
import random
import string
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rapidfuzz.distance import OSA

from nis_jax.core.catalog import Catalog, Item
from nis_jax.matching.first_keys import FirstKeys
from nis_jax.matching.highlights import highlights
from nis_jax.matching.index import Index
from nis_jax.matching.matches import Match
from nis_jax.matching.names import artist_aliases

# Failures of other products, restated from public bug reports, and more names of those kinds.
# The distractors are model-written.
CASES = [
    json.loads(line)
    for kind in ("search", "loose", "name")
    for line in (Path(__file__).parent / f"{kind}-cases.jsonl").read_text("utf-8").splitlines()
]


def wanted_item(case):
    aliases = "|".join(case.get("aliases", []))
    return Item("wanted", case["title"], case.get("creator", ""), aliases=aliases)


@pytest.mark.parametrize("case", CASES, ids=lambda case: ascii(case["query"]))
def test_the_wanted_item_is_the_likeliest(case):
    items = [wanted_item(case), *(Item(name, name) for name in case["distractors"])]
    matches = Index.of(Catalog.of(items)).matches(case["query"])
    likelihood = np.zeros(len(items))
    likelihood[matches.item] = matches.likelihood
    assert likelihood[0] > likelihood[1:].max(), likelihood


@pytest.mark.parametrize("case", CASES, ids=lambda case: ascii(case["query"]))
def test_every_kind_of_match_is_highlighted(case):
    assert highlights(case["query"], wanted_item(case))


def index_of(*titles):
    return Index.of(Catalog.of(Item(title, title) for title in titles))


def found(index, typed):
    """Each matching item's likelihood, match and other name."""
    item, *rest = (column.tolist() for column in index.matches(typed))
    return dict(zip(item, zip(*rest, strict=True), strict=True))


ITEMS = [
    Item("0", "Red Hot Chili Peppers", "", "artist", aliases="The Peppers|Chilis"),
    Item("1", "Californication", "Red Hot Chili Peppers", "track"),
    Item("2", "Hello", "Adele", "track"),
    Item("3", "Take Care (feat. Rihanna)", "Drake", "track"),
    Item("4", "Under Pressure", "Queen, David Bowie", "track"),
    Item("5", "The Daily Podcast", "Example Times", "show"),
    Item("6", "Земфира", "", "artist"),
    Item("7", "P!nk", "", "artist"),
    Item("8", "Cold Trails", "Example Times", "show"),
]
STORY = "Each week two reporters reopen an unsolved disappearance, and ask who gained from silence."
TEXTS = {
    "album": [None, None, "25", None, "Hot Space", None, None, None, None],
    "genres": [None, "funk rock|alternative", None, None, None, "news", None, None, None],
    "description": [None] * 8 + [STORY],
}


@pytest.fixture(scope="module")
def index():
    return Index.of(Catalog.of(ITEMS), TEXTS)


@pytest.mark.parametrize(
    ("typed", "item", "match", "other_name"),
    [
        ("hel", 2, Match.CLEAN, 0),
        ("hello", 2, Match.EXACT, 0),
        ("adele", 2, Match.CLEAN, 0),
        ("adele hello", 2, Match.EXACT, 0),
        ("hello adele", 2, Match.EXACT, 0),
        ("hello by adele", 2, Match.EXACT, 0),
        ("hello ade", 2, Match.CLEAN, 0),
        ("adelehello", 2, Match.EXACT, Match.SPELLING),
        ("adelexhel", 2, Match.TYPO, Match.SPELLING),
        ("helo adele", 2, Match.TYPO, 0),
        ("hello by", 2, Match.PARTIAL, 0),
        ("hello by ad", 2, Match.PARTIAL, 0),
        ("hello karaoke", 2, Match.PARTIAL, 0),
        ("karaoke califor", 1, Match.PARTIAL, 0),
        ("daily", 5, Match.EXACT, 0),
        ("take care", 3, Match.CLEAN, 0),
        ("drake rihanna", 3, Match.CLEAN, 0),
        ("bowie queen", 4, Match.CLEAN, 0),
        ("david bowie under pressure", 4, Match.EXACT, 0),
        ("chilis", 0, Match.EXACT, Match.ALIAS),
        ("chilis californ", 1, Match.CLEAN, Match.ALIAS),
        ("rhcp", 0, Match.CLEAN, Match.INITIALS),
        ("rhcp californ", 1, Match.CLEAN, Match.INITIALS),
        ("zemf", 6, Match.CLEAN, Match.SCRIPT),
        ("pink", 7, Match.EXACT, Match.SPELLING),
        ("hot space", 4, Match.CLEAN, Match.OTHER_COLUMN),
        ("alternat", 1, Match.CLEAN, Match.OTHER_COLUMN),
        ("hello 25", 2, Match.CLEAN, Match.OTHER_COLUMN),
        ("unsolved disapp", 8, Match.CLEAN, Match.OTHER_COLUMN),
        ("trails silence reporters", 8, Match.CLEAN, Match.OTHER_COLUMN),
    ],
)
def test_a_match_says_of_what_kind_it_is(index, typed, item, match, other_name):
    assert found(index, typed)[item][1:] == (match, other_name)


@pytest.mark.parametrize(
    "typed", ["", "  ", "qzxjv", "xkqzw vvqj", "zzzzqqqqxxxx", "*", "qz:*", ".*", "\0", "\ud800"]
)
def test_nonsense_and_query_syntax_find_nothing(index, typed):
    assert found(index, typed) == {}


def test_an_empty_catalog_matches_nothing():
    assert found(index_of(), "any long words") == found(index_of(""), "any long words") == {}


def test_likelihood_falls_from_a_whole_title_to_prose():
    items = [
        Item("whole", "Marble"),
        Item("start", "Marblehead"),
        Item("creator", "Anything", "Marble Giants"),
        Item("album", "Something"),
        Item("typo", "Marlbe Arch"),
        Item("prose", "Nothing"),
    ]
    texts = {"more": [None, None, None, "Marble Halls", None, f"{STORY} Marble."]}
    likelihood = Index.of(Catalog.of(items), texts).matches("marble").likelihood.tolist()
    assert len(likelihood) == len(items)
    assert likelihood == sorted(set(likelihood), reverse=True)
    assert likelihood[1] == 1


def test_first_keys_begin_a_word_before_they_abbreviate_one():
    stay, saint = index_of("Stay", "Saint").matches("st").likelihood
    assert stay > saint


def test_words_quoted_in_order_beat_the_same_words_apart():
    texts = {"lyrics": [f"life {STORY} real", f"{STORY} real life"]}
    index = Index.of(Catalog.of([Item("0", "Apart"), Item("1", "Quoted")]), texts)
    apart, quoted = index.matches("real life").likelihood
    assert quoted > apart


def test_finishing_a_name_never_lowers_it_among_its_rivals():
    names = ["Justin Bieber", "Justin Bieber Hits", "Justin", "Best of Justin Bieber"]
    items = [*(Item(name, name) for name in names), Item("", "Baby", "Justin Bieber")]
    index, shares = Index.of(Catalog.of(items)), []
    for typed in ("justin bi", "justin bie", "justin biebe", "justin bieber", "justin bieber "):
        likelihood = index.matches(typed).likelihood
        shares.append(round(float(likelihood[0] / likelihood.sum()), 2))
    assert shares == sorted(shares)
    assert shares[-1] > shares[0]


def test_a_typo_is_found_among_plenty_of_clean_matches():
    index = index_of("Marlon", *(f"Marble {number}" for number in range(3000)))
    assert found(index, "marb")[0][1] == Match.TYPO
    assert len(index.matches("marb").item) == 3001


def test_a_typo_is_found_in_a_beginning_that_thousands_share():
    index = index_of(*(f"Love {number}" for number in range(3000)))
    assert len(index.matches("lvoe").item) == 3000


def test_a_typo_is_found_however_many_names_are_as_near():
    names = [f"{start} {number}" for start in ("Mars", "Miley") for number in range(1600)]
    matches = index_of(*names, *(f"Mal {number}" for number in range(30))).matches("mal")
    assert len(matches.item) == 3230


def test_the_first_keys_match_as_they_would_if_not_worked_out_before():
    index = index_of(*(f"{start} {n}" for start in ("Mars", "M Ark", "A Ma") for n in range(300)))
    plain = replace(index, first_keys=FirstKeys.none())
    assert index.first_keys.prefixes.words == ["a", "am", "m", "ma"]
    for typed in ("m", "M", "ma", "Ma", "am", "m ", "má", "mb", "mar", ""):
        assert found(index, typed) == found(plain, typed)


def test_the_end_of_a_long_query_decides():
    start = " ".join(f"word{letter}{letter}" for letter in string.ascii_lowercase)
    index = index_of(f"{start} adagio", f"{start} rondo")
    for typed in (f"{start} rondo", f"{start.replace('wordbb ', '')} rondo"):
        matches = index.matches(typed)
        assert matches.item[matches.likelihood.argmax()] == 1


def random_names(rng, alphabet, count):
    def word():
        return "".join(rng.choices(alphabet, k=rng.randint(2, 7)))

    return [" ".join(word() for _ in range(rng.randint(2, 4))) for _ in range(count)]


def every_edit(typed, letter):
    for at in range(len(typed)):
        before, here, after = typed[:at], typed[at], typed[at + 1 :]
        yield before + after
        yield from (before + new + rest for new in (letter, " ") for rest in (after, here + after))
        yield before + after[:1] + here + after[1:]


@pytest.mark.parametrize("alphabet", [string.ascii_lowercase, "абвгдеклмн"])
def test_any_one_edit_at_any_length_finds_the_item(alphabet):
    rng = random.Random(0)
    names = random_names(rng, alphabet, 200)
    index = index_of(*names)
    for item, length in enumerate(range(3, 15)):
        for typed in every_edit(names[item][:length], rng.choice(alphabet)):
            if len(typed.replace(" ", "")) >= 3:
                assert item in index.matches(typed).item, (names[item], typed)


def test_any_two_edits_from_eight_letters_find_the_item():
    rng = random.Random(0)
    for name in random_names(rng, string.ascii_lowercase, 40):
        index = index_of(name)
        for _ in range(8):
            typed = name[: rng.randint(8, 20)]
            for letter in rng.choices(string.ascii_lowercase, k=2):
                typed = rng.choice(list(every_edit(typed, letter)))
            letters, meant = typed.replace(" ", ""), name.replace(" ", "")
            edits = min(OSA.distance(letters, meant[:end]) for end in range(len(meant) + 1))
            if len(letters) >= 8 and edits <= 2:
                assert found(index, typed), (name, typed)


def test_one_word_matches_just_the_starts_within_one_edit():
    rng = random.Random(0)
    names = ["".join(rng.choices("bdfgk", k=7)) for _ in range(300)]
    index = index_of(*names)
    for name in names[:30]:
        typed = name[: rng.randint(3, 7)]
        near = [
            item
            for item, other in enumerate(names)
            if any(OSA.distance(typed, other[:end]) <= 1 for end in range(8))
        ]
        assert index.matches(typed).item.tolist() == near


def test_any_text_finds_itself_and_is_highlighted_within_its_bounds():
    rng = random.Random(0)
    characters = "abcXYZ019  ''$!&-(.İßœé\u0301ﬁ²½王菲すピｽ사랑ㅂدلאבदिเสี😀🏽★\0\u200b\ud800𠀀"
    names = ["".join(rng.choices(characters, k=rng.randint(1, 12))) for _ in range(300)]
    items = [Item("", name, rng.choice(names), aliases=rng.choice(names)) for name in names]
    index = Index.of(Catalog.of(items))
    for number, name in enumerate(names):
        matches = index.matches(name)
        assert number in matches.item or not any(map(str.isalnum, name)), ascii(name)
        assert (np.diff(matches.item) > 0).all()
        assert (matches.likelihood > 0).all()
        for item in (items[each] for each in matches.item[:5]):
            for field, start, end in highlights(name, item):
                assert 0 <= start < end <= len(getattr(item, field)), ascii((name, item))


@pytest.mark.parametrize(
    ("typed", "title", "creator", "marked"),
    [
        ("joe rog", "The Joe Rogan Experience", "", ["Joe Rog"]),
        ("the", "Other Theory", "", ["The"]),
        ("perry dai", "Daisies", "Katy Perry", ["Perry", "Dai"]),
        ("coeur", "😀 Le Cœur", "", ["Cœur"]),
        ("weve", "We’ve Got", "", ["We’ve"]),
        ("ed sheerin", "Ed Sheeran", "", ["Ed", "Sheeran"]),
        ("国荣", "張國榮", "", ["國榮"]),
        ("tupac", "2Pac", "", []),
        ("drkae", "Drake", "", ["Drake"]),
        ("pink", "P!nk", "", ["P!nk"]),
        ("rhcp", "Red Hot Chili Peppers", "", ["R", "H", "C", "P"]),
        ("21 pil", "Twenty One Pilots", "", ["Twenty One Pil"]),
        ("zeppelin 3", "Led Zeppelin III", "", ["Zeppelin III"]),
        ("zemf", "Земфира", "", ["Земф"]),
        ("zhou jie", "周杰倫", "", ["周杰"]),
        ("ьуефдд", "Metallica", "", ["Metall"]),
        ("sonate", "Mondscheinsonate", "", ["sonate"]),
        ("hello by adele", "Hello", "Adele", ["Adele", "Hello"]),
        ("adelehello", "Hello", "Adele", ["Adele", "Hello"]),
        ("lincoln park", "Linkin Park", "", ["Linkin Park"]),
    ],
)
def test_highlights_are_the_characters_that_matched(typed, title, creator, marked):
    item = Item("", title, creator)
    assert [getattr(item, field)[a:b] for field, a, b in highlights(typed, item)] == marked


@pytest.mark.parametrize(
    ("typed", "marked"),
    [
        ("bigg", ["The Notorious B.I.G."]),
        ("bigige", ["The Notorious B.I.G."]),
        ("biggie jui", ["The Notorious B.I.G.", "Jui"]),
        ("juicy 1994", ["Juicy"]),
    ],
)
def test_a_creator_is_highlighted_when_found_by_an_alias(typed, marked):
    artist = Item("a", "The Notorious B.I.G.", type="artist", aliases="Biggie Smalls")
    track = Item("b", "Juicy", "Total, The Notorious B.I.G.")
    catalog = Catalog.of([artist, track])
    assert 1 in Index.of(catalog).matches(typed).item
    marks = highlights(typed, track, artists=artist_aliases(catalog))
    assert [getattr(track, field)[a:b] for field, a, b in marks] == marked


def test_highlights_show_the_words_of_other_columns():
    marks = highlights("trails unsolved", ITEMS[8], {"description": STORY, "genres": "crime"})
    start = STORY.index("unsolved")
    assert marks == [("description", start, start + len("unsolved")), ("title", 5, 11)]


def test_the_cache_is_bounded_and_can_be_turned_off(index):
    small, off = index.with_cache(5000), index.with_cache(0)
    first = small.matches("hel")
    assert small.matches("hel") is first
    for letter in string.ascii_lowercase:
        small.matches(letter)
    assert small.matches("hel") is not first
    assert off.matches("hel") is not off.matches("hel")
    with pytest.raises(ValueError, match="read-only"):
        first.likelihood[0] = 0


def test_threads_get_the_same_matches(index):
    typed = [case["query"] for case in CASES[:20]] + ["hello by adele", "californiaction"]
    shared = index.with_cache(5000)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda each: found(shared, each), typed * 4))
    assert together == [found(index, each) for each in typed] * 4
