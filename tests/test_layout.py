"""The example in docs/layout.md, as it is written there."""

import re

import jax
import pytest
from helpers import ROOT, copy_released_run
from signal_world import NOW, items, prepared, rows

import nis_jax
from nis_jax.features import built_in
from nis_jax.model.config import ModelConfig
from nis_jax.model.scorer import init_params


def test_a_new_feature_is_one_declaration_and_its_computation(tmp_path, monkeypatch):
    older = nis_jax.load(copy_released_run(tmp_path))
    before = older.encode("a", [{"title": "amber"}], time=NOW)

    page = (ROOT / "docs/layout.md").read_text()
    computation, declaration = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = dict(vars(built_in))
    exec(computation, names)
    monkeypatch.setitem(built_in.BUILT_IN, "typed_share", eval(declaration, names))

    dataset = prepared(rows(60, 60), items(60), None)
    config = ModelConfig(encoder="none", intent=False, match_features=True)
    config, vocabulary = config.reading(dataset.statistics.schema), dataset.vocabulary()
    params = init_params(jax.random.key(0), config, vocabulary.item_rows)
    model = nis_jax.Model(config, params, vocabulary, dataset.served, dataset.counts("everything"))
    lists = dataset.splits["train"].block(0)
    share = len(lists.prefix[0]) / len(dataset.catalog.title[lists.item[0]])
    assert lists.pair_features["typed_share"][0] == pytest.approx(share)

    [hit] = model.rank("amb", ["i0"], explain=True).hits
    assert hit.explanation["features"]["typed_share"] == pytest.approx(3 / len(hit.title))

    # These differ in nothing else, as spaces around a title are not read.
    short, long = model.rank("amb", [{"title": "amber"}, {"title": "amber" + " " * 40}]).hits
    assert short.score != long.score
    after = older.encode("a", [{"title": "amber"}], time=NOW)
    assert jax.tree.all(jax.tree.map(lambda a, b: (a == b).all(), before, after))
