"""A first few clicks lift what was chosen, and harm nothing else."""

import numpy as np
import pyarrow as pa

import nis_jax
from nis_jax.core.catalog import built_in_catalog


def ids(engine, prefix):
    return [hit.item_id for hit in engine.search(prefix).hits]


def test_fourteen_visitors(tmp_path):
    before = nis_jax.Engine.open(catalog=built_in_catalog())
    catalog, favourite = before.model.catalog, ids(before, "the d")[7]
    popular = np.argsort(catalog.popularity, kind="stable")[-200:].tolist()
    clicks = [("the d", favourite)] * 5
    clicks += [(catalog.title[item][:4], catalog.item_id[item]) for item in popular[:9]]
    rows = [
        {"session_id": number, "prefix": prefix, "item_id": item_id, "click": 1}
        for number, (prefix, item_id) in enumerate(clicks)
    ]
    nis_jax.train(pa.Table.from_pylist(rows), catalog=built_in_catalog(), out=tmp_path, quiet=True)
    after = nis_jax.Engine.open(tmp_path)

    def first_places(engine):
        return sum(ids(engine, catalog.title[i][:3])[0] == catalog.item_id[i] for i in popular)

    assert ids(after, "the d")[0] == favourite
    assert first_places(after) >= 0.95 * first_places(before) > 50
    assert after.search("joe rog").podcast_probability > 0.8
