import numpy as np
import pytest
from helpers import random_texts

from nis_jax.core import text


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("Dødheimsgard", "dodheimsgard"),
        ("İnşallah", "insallah"),
        ("We’ve", "weve"),
        ("ＡＢＣ\u3000１", "abc 1"),
        ("alt‐J", "alt-j"),
        ("Straße", "strasse"),
        ("МОТО", "мото"),
        ("a\tb\nc ", "a b c "),
    ],
)
def test_names_fold_to_what_people_type(name, typed):
    assert text.fold(name) == typed


def test_homophones_and_symbols_stay_apart():
    names = ["王菲", "王飞", "×", "★", "÷", "!!!", "😀"]
    assert len({text.plain(name) for name in names}) == len(names)


def test_half_typed_hangul_is_a_prefix():
    assert text.fold("방탄소년단").startswith(text.fold("방탄ㅅ"))


def test_folding_twice_changes_nothing():
    for name in random_texts():
        assert text.fold(text.fold(name)) == text.fold(name), ascii(name)


def test_a_folded_prefix_is_a_prefix_of_the_folded_name():
    for name in random_texts():
        assert text.fold(name + "x" + name).startswith(text.fold(name)), ascii(name)


def test_ids_mark_the_words_and_keep_characters_apart():
    names = [text.fold(name)[:20] for name in random_texts()]
    for name, ids in zip(names, text.character_ids(names, 20, "abc"), strict=True):
        assert np.count_nonzero(ids) == len(name)
        assert (ids >= text.WORD_START).sum() == len(text.words(name)), ascii(name)
        assert len(set(ids[: len(name)] % text.WORD_START)) == len(set(name))
