"""However the rows of a log are laid out, the same searches give the same lists."""

import json
import random

import pytest
from helpers import write_csv

from nis_jax import NisError
from nis_jax.core.lists import Lists
from nis_jax.io.database import open_database
from nis_jax.io.events import UNIDENTIFIED
from nis_jax.io.options import ReadOptions
from nis_jax.io.reader import read_log

ORDERING = ["rank", "timestamp", "request_id", "search_id"]
BASIC = ["session_id", "prefix", "title", "click", "action"]
START = 1_700_000_000_000


def searches(sessions=range(12)):
    """Rows with every column. Each session has two searches, and each has a typo put right."""
    rng, rows = random.Random(0), []
    for session in sessions:
        steps = [
            (word, typed)
            for word in ("dai", "joe")
            for typed in (word[0], word[:2], word[:2] + "x", word[:2], word[:2])
        ]
        for turn, (word, typed) in enumerate(steps):
            shown = random.Random(f"{session}{typed}").sample("pqrstu", 3)
            chosen = rng.choice(shown) if turn in (3, 9) else None
            ids = {"session_id": session, "request_id": f"r{turn}", "search_id": word}
            asked = ids | {"prefix": typed, "timestamp": START + 10**6 * session + 1000 * turn}
            rows += [
                asked
                | {"rank": rank, "title": item, "click": int(item == chosen)}
                | {"action": "play" if item == chosen else ""}
                for rank, item in enumerate(shown, start=1)
            ]
    return rows


def only(rows, *ordering):
    return [{name: row[name] for name in [*BASIC, *ordering]} for row in rows]


@pytest.fixture
def read(tmp_path):
    def read(*files):
        paths = []
        for number, rows in enumerate(files):
            path = tmp_path / f"{number}.log"
            if "nis_jax_log" in rows[0]:
                path.write_text("".join(json.dumps(row) + "\n" for row in rows))
            else:
                write_csv(path, [rows[0], *([row.get(k, "") for k in rows[0]] for row in rows)])
            paths.append(path)
        return read_log(paths, None, ReadOptions())

    return read


def contents(*logs, without=()):
    """Each list's values, items, clicks and actions."""
    found = []
    for log in logs:
        lists = Lists.concatenate(log.parts)
        names = {"session", "turn", "search", "prefix", "time"} - set(without)
        tagged, tags = log.tags.of(lists)
        for index in range(len(lists)):
            one = lists.span(index, index + 1)
            values = [getattr(one, name)[0] for name in sorted(names)]
            items = [log.catalog.title[item] for item in one.item]
            found.append((*values, items, list(one.clicked), list(tags[tagged == index])))
    assert found
    return sorted(found)


def report(log):
    return "\n".join(log.tally.lines())


def with_own_rows(rows, lacking=()):
    """Each list's rows, all unclicked, and then a row for its click."""
    apart = []
    for start in range(0, len(rows), 3):
        shown = rows[start : start + 3]
        apart += [row | {"click": 0, "action": ""} for row in shown]
        for row in shown:
            if row["click"]:
                later = row | {"timestamp": row["timestamp"] + 500}
                apart.append(later | dict.fromkeys(lacking, ""))
    return apart


@pytest.mark.parametrize(
    ("columns", "lacking"),
    [
        ([], []),
        (["rank"], []),
        (["rank"], ["rank"]),
        (["timestamp"], []),
        (["timestamp", "rank"], []),
        (["timestamp", "rank"], ["rank"]),
        (["timestamp", "rank", "search_id"], ["search_id"]),
        (ORDERING, ["rank"]),
        (ORDERING, ["rank", "request_id", "search_id"]),
    ],
    ids=str,
)
def test_a_click_on_a_row_of_its_own_joins_the_list_that_showed_it(read, columns, lacking):
    log = read(only(with_own_rows(searches(), lacking), *columns))
    assert contents(log) == contents(read(only(searches(), *columns)))
    assert "24  clicks on rows of their own" in report(log)
    assert "duplicate" not in report(log)


@pytest.mark.parametrize("columns", [["timestamp"], ["request_id"]], ids=str)
def test_clicks_may_be_in_a_file_of_their_own(read, columns):
    rows = with_own_rows(searches())
    clicks = [row for row in rows if row["click"]]
    clicks.append(clicks[0] | {"session_id": "unknown"})
    shown = [row for row in rows if not row["click"]]
    log = read(only(clicks, *columns), only(shown, *ORDERING))
    assert contents(log) == contents(read(searches()))
    assert log.has_rank
    assert "1  clicks on an item that no list showed" in report(log)


def test_a_click_that_is_logged_after_the_next_keystroke_joins_its_own_list(read):
    steps = [(1, "d", "p", 0), (1, "d", "q", 0), (2, "da", "q", 0), (2, "da", "r", 0)]
    steps.append((3, "d", "q", 1))
    names = ["timestamp", "prefix", "title", "click"]
    [lists] = read([{"session_id": "s", **dict(zip(names, s, strict=True))} for s in steps]).parts
    assert (list(lists.prefix), list(lists.clicked)) == (["d"], [False, True])


@pytest.mark.parametrize(("layout", "lists"), [(list, 2), (with_own_rows, 1)])
def test_the_other_clicks_tell_whether_a_single_result_was_shown_again(read, layout, lists):
    rows = only(layout(searches()), "timestamp")
    shown = rows[0] | {"session_id": "one", "prefix": "zz"}
    log = read([*rows, shown, shown | {"timestamp": START + 1, "click": 1}])
    assert list(log.parts[0].prefix).count("zz") == lists


@pytest.mark.parametrize("nothing", ["", "NULL", r"\N"])
def test_an_empty_click_from_an_outer_join_is_no_click(read, nothing):
    rows = [row | {"click": row["click"] or nothing} for row in searches()]
    assert contents(read(rows)) == contents(read(searches()))


def test_keystrokes_that_run_backwards_are_refused_by_file(read):
    backwards = [row | {"wann": 1} for row in only(searches(range(12, 18)), "rank")[::-1]]
    backwards = [row for row in backwards if not row["prefix"].endswith("x")]
    with pytest.raises(NisError, match=r"1\.log: .*run backwards.*--column timestamp=NAME"):
        read(only(searches(), "rank"), backwards)


def by_session(log):
    lists = Lists.concatenate(log.parts)
    return sorted(list(lists.prefix[lists.session == each]) for each in set(lists.session))


def test_a_session_id_that_two_users_share_is_two_sessions(read):
    mine = [row | {"user_id": "me"} for row in searches([0])]
    yours = [row | {"user_id": "you", "prefix": row["prefix"].upper()} for row in mine]
    together = read([*mine, *yours])
    assert by_session(together) == by_session(read(mine, [r | {"session_id": 1} for r in yours]))
    assert "1  session IDs that several users share" in report(together)


def test_rows_without_a_user_in_a_shared_session_go_with_whoever_was_there(read):
    users = {"dai": "me", "joe": "you"}
    rows = [
        row | {"user_id": "" if row["click"] or row["prefix"] == "d" else users[row["search_id"]]}
        for row in with_own_rows(searches([0]))
    ]
    log = read([row | {"request_id": ""} for row in rows])
    assert by_session(log) == [["d", "da", "dax", "da", "da"], ["j", "jo", "jox", "jo", "jo"]]


@pytest.mark.parametrize("nobody", ["", UNIDENTIFIED])
def test_logging_in_midway_keeps_the_session_and_its_hash(read, nobody):
    users = {"dai": nobody, "joe": "me"}
    rows = [row | {"user_id": users[row["search_id"]]} for row in searches([7])]
    with open_database() as database:
        assert set(read(rows).parts[0].session) == {database.value("SELECT md5_number_lower('7')")}


@pytest.mark.parametrize(
    "columns",
    [["rank", "timestamp", "request_id"], ["rank", "timestamp"], ["request_id"], ["rank"], []],
    ids=str,
)
def test_files_with_other_columns_give_the_lists_that_each_gives_alone(read, columns):
    files = searches(), only(searches(range(12, 20)), *columns)
    log, without = read(*files), {"time"} - {"time" * ("timestamp" in columns)}
    assert contents(log, without=without) == contents(*map(read, files), without=without)
    assert (log.has_rank, log.has_time) == ("rank" in columns, "timestamp" in columns)
    assert log.has_time or not any(part.time.any() for part in log.parts)
    assert ("some files have no rank" in report(log)) != log.has_rank


def test_one_session_in_files_with_other_columns_is_refused(read):
    with pytest.raises(NisError, match=r"1\.log has no timestamp, and shares a session with .*0\."):
        read(only(searches(), "timestamp"), only(searches([3])))


def served(sessions):
    rows = only(with_own_rows(searches(sessions)), "rank", "timestamp", "request_id")
    return [{"nis_jax_log": 1} | row | {"action": None} for row in rows]


def test_the_servers_log_mixes_with_one_that_has_search_ids_and_ranks_from_zero(read):
    ours, theirs = served(range(12, 20)), [r | {"rank": r["rank"] - 1} for r in searches()]
    log = read(ours, theirs)
    assert contents(log) == contents(read(ours), read(theirs))
    ranks = [row["rank"] for row in [*ours, *searches()] if row["click"]]
    assert sorted(log.clicked_ranks.value) == sorted(ranks)


def test_a_server_click_counts_once_and_only_for_a_hit_of_its_request(read):
    rows = served(range(3))
    click = next(row for row in rows if row["click"])
    never_issued = [click | {"request_id": "x", "title": f"t{n}"} for n in range(1025)]
    not_shown = [click | {"title": "other"}, click | {"session_id": 1, "title": "other"}]
    repeats = [click | {"prefix": "zzz", "rank": 99}] * 3
    log = read(rows, [*never_issued, *not_shown, *repeats])
    assert contents(log) == contents(read(rows))
    assert "other" not in log.catalog.title
    assert "1,027  server clicks on an item that the request did not show" in report(log)
    assert "3  repeated server clicks" in report(log)


def test_a_server_list_past_the_limit_is_set_aside(read):
    rows = served(range(3))
    long = [rows[0] | {"request_id": "x", "title": f"t{n}", "rank": n + 1} for n in range(1025)]
    log = read([*rows, *long])
    assert contents(log) == contents(read(rows))
    assert "1,025  rows of server lists with over 1,024" in report(log)
