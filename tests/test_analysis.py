import json

import pytest
from helpers import nis, write_csv

from nis_jax.evaluation import analysis
from nis_jax.evaluation.deletions import characters_deleted

HEADER = ["session_id", "prefix", "rank", "item_id", "click", "intent", "action"]
SEARCHES = [  # The intent, what was typed, the rank clicked, and the action.
    ("music", ["a", "ab"], 1, "stream"),
    ("music", ["a", "ax", "a", "ab", "ab ", "ab c"], 2, "Add to playlist|stream"),
    ("music", ["d", "de", "def"], 1, "download"),
    ("music", ["g", "gh", "ghi"], 1, ""),
    ("podcast", ["j", "jxx", "j", "jo", "joe", "joe r"], 1, "download"),
    ("podcast", ["k", "kx", "kl", "klmn"], 3, "play"),
]
ROWS = [
    [
        session,
        prefix,
        rank - 1,
        f"item{rank}",
        int(hit := (key == len(typed) - 1 and rank == clicked)),
        intent,
        action * hit,
    ]
    for session, (intent, typed, clicked, action) in enumerate(SEARCHES)
    for key, prefix in enumerate(typed)
    for rank in (1, 2, 3)
]


def analyze(*arguments):
    return json.loads(nis("analyze", *arguments, "--json").stdout)


def figures(row):
    return pytest.approx([row["music"], row["podcast"], row["difference"]])


def test_values_worked_out_by_hand(tmp_path):
    result = analyze(write_csv(tmp_path / "logs.csv", [HEADER, *ROWS]))
    assert result["searches"] == {"music": 4, "podcast": 2, "unknown": 0}
    actions, effort = result["actions"], result["effort"]
    assert figures(actions["stream"]) == [2 / 4, 1 / 2, 0]
    assert figures(actions["download"]) == [1 / 4, 1 / 2, 1]
    assert figures(actions["add to playlist"]) == [1 / 4, 0, -1]
    assert actions["download"]["goal"] == "Organize"
    assert figures(effort["characters deleted"]) == [1 / 4, 3 / 2, 5]
    assert figures(effort["query length in words"]) == [5 / 4, 3 / 2, 0.2]
    assert figures(effort["query length in characters"]) == [3, 4.5, 0.5]
    assert figures(effort["keystrokes to a click"]) == [3.5, 5, 3 / 7]
    assert {rank: (n["music"], n["podcast"]) for rank, n in result["clicks_by_rank"].items()} == {
        "1": (3, 1),
        "2": (1, 0),
        "3": (0, 1),
    }


def test_it_says_what_a_log_lacks_and_prints_the_rest(tmp_path):
    rows = [[row[0], row[1], *row[3:6]] for row in [HEADER, *ROWS] if row[5] != "podcast"]
    printed = " ".join(nis("analyze", write_csv(tmp_path / "logs.csv", rows)).stdout.split())
    for part in (
        "No search has podcast intent",
        "no actions",
        "no rank column",
        "Query length in characters 3.00 3.00 -",
    ):
        assert part in printed


def typed_log(path, *sessions):
    """A session is its prefixes and its action. One that has "qq" finds nothing."""
    rows = [
        [session, f"r{key}", prefix, "" if "qq" in prefix else "item", int(hit), action * hit]
        for session, (typed, action) in enumerate(sessions)
        for key, prefix in enumerate(typed)
        for hit in [key == len(typed) - 1]
    ]
    header = ["session_id", "request_id", "prefix", "item_id", "click", "action"]
    return write_csv(path / "logs.csv", [header, *rows])


def test_keystrokes_that_found_nothing_count(tmp_path):
    typed = ["a", "aqq", "aqqq", "aqq", "a", "ab", "abc"]
    effort = analyze(typed_log(tmp_path, (typed, "")))["effort"]
    assert effort["keystrokes to a click"]["all"] == 7
    assert effort["characters deleted"]["all"] == 3


@pytest.mark.parametrize(
    ("typed", "deleted"),
    [
        (["he beatles", "the beatles"], 0),
        (["thhe beatles", "the beatles"], 1),
        (["beatles", "beach boy"], 4),
        (["ㅂ", "바", "방", "방ㅌ", "방타", "방탄", "방탄ㅅ"], 0),
        (["ㄱ", "고", "과", "관", "과나", "과날", "과낡", "과날기"], 0),
        (["방탄", "방타", "방ㅌ", "방"], 3),
        (["방탄소", "방탄"], 1),
        (["k", "か", "かn", "かな", "仮名", "仮"], 1),
        (["beyonce", "beyoncé", "Beyoncé"], 0),
    ],
)
def test_only_what_was_removed_counts_as_deleted(typed, deleted):
    assert sum(map(characters_deleted, typed, typed[1:])) == deleted


def test_typing_at_the_start_is_no_deletion(tmp_path):
    effort = analyze(typed_log(tmp_path, (["he beatles", "the beatles"], "")))["effort"]
    assert effort["characters deleted"]["all"] == 0


def test_every_action_is_counted(tmp_path, monkeypatch):
    log = typed_log(tmp_path, *((["a"], f"act {n}") for n in range(15)))
    assert len(analyze(log)["actions"]) == 15
    monkeypatch.setattr(analysis, "MOST_OTHER_ACTIONS", 12)
    assert analyze(log)["actions"]["any of 3 rarer actions"]["all"] == pytest.approx(3 / 15)


def test_one_giant_session_does_not_move_the_figures(tmp_path):
    ordinary = [(["a", "ab"], "")] * 40
    result = analyze(typed_log(tmp_path, *ordinary, (["a", "ab"] * 1250, "")))
    assert result["effort"]["keystrokes to a click"]["all"] == 2
    assert any("2,500 lists" in note for note in result["notes"])
