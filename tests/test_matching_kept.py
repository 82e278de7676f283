import mmap

import pytest

from nis_jax.core.catalog import Catalog, Item
from nis_jax.matching.index import Index
from nis_jax.matching.kept import KEPT, kept_index

CATALOG = Catalog.of([Item("a", "Waterloo", "Abba"), Item("b", "Jóga", "Björk")])
TEXTS = {"lyrics": [None, "all these accidents that happen " * 4]}
TYPED = ["wat", "abba by waterloo", "bjö", "wtaerlo", "wtaerloox", "accidents", "joga"]


@pytest.fixture
def built(monkeypatch, tmp_path):
    """The catalogs that have been indexed."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    catalogs, build = [], Index.of
    monkeypatch.setattr(Index, "of", lambda *given: catalogs.append(given[0]) or build(*given))
    return catalogs


def answers(index):
    return [[column.tolist() for column in index.matches(typed)] for typed in TYPED]


def test_a_kept_index_answers_as_the_one_that_was_built(built):
    first = answers(kept_index(CATALOG, TEXTS))
    assert all(items for items, *_ in first)
    assert answers(kept_index(CATALOG, TEXTS)) == first
    assert len(built) == 1


def test_processes_share_the_memory_of_a_kept_index(built):
    for index in (kept_index(CATALOG), kept_index(CATALOG)):
        assert isinstance(index.starts.beginnings.key.base.obj, mmap.mmap)


def test_other_texts_get_another_index(built):
    kept_index(CATALOG, TEXTS)
    assert kept_index(CATALOG, {"album": ["Arrival", None]}).matches("arriv").item.tolist() == [0]


def test_a_damaged_index_is_never_believed(built, tmp_path):
    expected = answers(kept_index(CATALOG, TEXTS))
    [path] = tmp_path.rglob("*.index")
    whole = path.read_bytes()
    places = range(0, len(whole), len(whole) // 20)
    flipped = [whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :] for at in places]
    for damaged in [*flipped, whole[: len(whole) // 2], b""]:
        path.write_bytes(damaged)
        assert answers(kept_index(CATALOG, TEXTS)) == expected
    count = len(built)
    kept_index(CATALOG, TEXTS)
    assert len(built) == count > 3


def test_only_the_last_few_are_kept(built, tmp_path):
    for number in range(KEPT + 2):
        kept_index(Catalog.of([Item("a", f"Abba {number}")]))
    assert len(list(tmp_path.rglob("*.index"))) == KEPT


def test_a_cache_folder_that_cannot_be_written_is_done_without(built, tmp_path):
    (tmp_path / "nis-jax").write_text("not a folder")
    assert kept_index(CATALOG).matches("wat").item.tolist() == [0]
