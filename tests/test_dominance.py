import numpy as np
from etils import epath
from helpers import ROOT, make_lists, whole

from nis_jax.core.lists import Lists
from nis_jax.dataset.dominance import fair_share
from nis_jax.dataset.store import open_dataset


def log(searches):
    """Each search is (session, user, query, item clicked, number of lists)."""
    rows = [
        (session, user, number, query if last else "a", item, last)
        for number, (session, user, query, item, size) in enumerate(searches)
        for last in np.arange(size) == size - 1
    ]
    session, user, search, prefix, item, clicked = zip(*rows, strict=True)
    return make_lists(
        [[click] for click in clicked],
        session=session,
        user=user,
        search=search,
        turn=np.arange(len(rows)),
        prefix=prefix,
        item=item,
    )


ORDINARY = [(n + 1, 0, f"q{n % 200}", n % 200, 5) for n in range(400)]
THEIR_LISTS = 2000
BUSY = 10**6


def test_session_far_past_human_size_is_set_aside_and_reported():
    keep, set_aside = fair_share(log(ORDINARY + [(999, 0, f"x{n}", n, 5) for n in range(500)]))
    assert keep[:THEIR_LISTS].all()
    assert not keep[THEIR_LISTS:].any()
    assert set_aside == {"lists of sessions far longer than a person's": 2500}


def test_person_with_many_short_sessions_keeps_ten_usual_shares_in_whole_searches():
    lists = log(ORDINARY + [(1000 + n, BUSY, f"x{n}", n, 4) for n in range(600)])
    keep, set_aside = fair_share(lists)
    assert keep[:THEIR_LISTS].all()
    assert np.unique(lists.search[keep & (lists.user == BUSY)], return_counts=True)[1].tolist() == (
        [4] * 12
    )
    assert set_aside == {"lists beyond one person's fair share": 2400 - 48}


def test_one_endless_search_keeps_its_end():
    keep, _ = fair_share(log([*ORDINARY, (999, 0, "x", 0, 450)]))
    assert keep[THEIR_LISTS:].tolist() == [False] * 400 + [True] * 50


def test_flood_of_fresh_sessions_is_thinned_however_it_varies():
    one_query = [(1000 + n, 0, ["Spam", "spam ", "SPÂM"][n % 3], n, 1) for n in range(10_000)]
    one_item = [(1000 + n, 0, f"spam {n}", 300, 1) for n in range(10_000)]
    for flood in one_query, one_item:
        keep, set_aside = fair_share(log(ORDINARY + flood))
        assert keep[:THEIR_LISTS].all()
        assert set_aside == {"lists of a flood of searches for one query or item": 9900}


def test_flood_does_not_raise_a_persons_share():
    flood = [(5000 + n, 0, "spam", 300, 5) for n in range(10_000)]
    lists = log(ORDINARY + flood + [(1000 + n, BUSY, f"x{n}", 400 + n, 5) for n in range(200)])
    assert fair_share(lists)[0][lists.user == BUSY].sum() == 50


def test_one_person_cannot_make_everyone_else_look_like_a_flood():
    crowd = [(n, 0, "hit", 0, 1) for n in range(400)]
    keep, _ = fair_share(log(crowd + [(999, 0, f"x{n}", 1 + n, 1) for n in range(10)]))
    assert keep.all()


def test_choice_does_not_depend_on_the_order_of_lists():
    busy = [(1000 + n, BUSY, f"x{n}", n, 4) for n in range(100)]
    flood = [(2000 + n, 0, "spam", 300, 2) for n in range(300)]
    lists = log([*ORDINARY, *busy, *flood, (999, 0, "x", 0, 450)])
    order = np.random.default_rng(0).permutation(len(lists))
    keep, set_aside = fair_share(lists)
    shuffled, again = fair_share(lists.take(order))
    assert (shuffled == keep[order]).all()
    assert again == set_aside
    assert sum(set_aside.values()) == (~keep).sum() > 0


def test_ordinary_logs_lose_nothing():
    released = open_dataset(epath.Path(ROOT / "tests/fixtures/0.1.0/run/dataset"))
    for lists in (
        Lists.concatenate([whole(blocks) for blocks in released.splits.values()]),
        Lists.concatenate([]),
        log([(n, BUSY, f"q{n % 50}", n % 50, 5) for n in range(2000)]),  # One person.
        log([(n % 12, 0, f"q{n % 50}", n % 50, 5) for n in range(2000)]),  # Year-long sessions.
        log([(n, 0, f"q{n % 10}", n % 10, 1) for n in range(5000)]),  # Ten common queries.
    ):
        keep, set_aside = fair_share(lists)
        assert keep.all()
        assert set_aside == {}
