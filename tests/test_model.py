import json
import re
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest
from etils import epath
from helpers import ROOT, finish, start, whole, write_csv

import nis_jax
from nis_jax import NisError
from nis_jax.core.catalog import built_in_catalog
from nis_jax.dataset.dataset import KEPT_COUNTS
from nis_jax.evaluation.baselines.ranker import model_ranker
from nis_jax.features.inputs import sigmoid
from nis_jax.features.schema import Provider
from nis_jax.model import saved

NEW = {"item_id": "new", "title": "Daisies", "creator": "Katy Perry"}


def test_rank_puts_the_match_first(model):
    others = model.catalog.item_id[:5]
    ranking = model.rank("daisi", [*others, NEW])
    assert (ranking.hits[0].item_id, ranking.hits[0].position) == ("new", 5)
    assert [hit.score for hit in ranking.hits] == sorted(
        (hit.score for hit in ranking.hits), reverse=True
    )
    assert 0 < ranking.hits[-1].score < ranking.hits[0].score < 1
    assert 0 < ranking.podcast_probability < 1


@pytest.mark.parametrize(
    "typed", ["", " ", "王菲", "😀", "방탄ㅅ", "\x00", "\ud800", "ǅ" * 500, "!!!"]
)
def test_any_text_works(model, typed):
    ranking = model.rank(typed, [{"title": typed, "creator": typed}, NEW])
    assert np.isfinite([ranking.podcast_probability, *(hit.score for hit in ranking.hits)]).all()


def test_characters_that_training_never_saw_still_match(model):
    assert (
        model.rank("გამა", [{"title": "ძალიანკარგ"}, {"title": "გამარჯობა"}]).hits[0].position == 1
    )


def test_no_candidates_still_gives_the_intent(model):
    for prefix in model.counts.prefixes[:: len(model.counts.prefixes) // 5]:
        ranking, among = model.rank(prefix, []), model.rank(prefix, model.catalog.item_id[:9])
        assert ranking.hits == []
        assert ranking.podcast_probability == pytest.approx(among.podcast_probability)


@pytest.mark.parametrize(
    ("prefix", "candidates", "message"),
    [
        ("a", ["nope"], "'nope' is not in the model's catalog"),
        ("a", "nope", "a list of candidates"),
        ("a", [7], "expected an ID or a dict"),
        ("a", [{"title": 1999}], "title is 1999; expected text"),
        ("a", [{"title": "x", "popularity": -1}], "a number from 0 up"),
        ("a", [NEW] * 1025, "the limit is 1,024"),
        ("a" * 5000, [NEW], "the limit is 4,096"),
        (None, [NEW], "expected text"),
    ],
    ids=range(8),
)
def test_bad_arguments_are_named(model, prefix, candidates, message):
    with pytest.raises(NisError, match=message):
        model.rank(prefix, candidates)


@pytest.mark.parametrize("longest_first", [False, True])
def test_a_long_list_gets_the_scores_that_its_items_get_alone(model, longest_first):
    titles = sorted(model.catalog.title, key=len, reverse=longest_first)[:50]
    ranking = model.rank("the", [{"title": title} for title in titles])
    for hit in ranking.hits:
        alone = model.rank("the", [{"title": titles[hit.position]}])
        assert hit.score == pytest.approx(alone.hits[0].score, rel=1e-4)
    assert ranking.podcast_probability == pytest.approx(alone.podcast_probability, rel=1e-4)


def test_live_traffic_has_few_shapes(model):
    def shapes(inputs):
        return str(jax.tree.map(lambda x: (x.shape, x.dtype), inputs))

    ids = model.catalog.item_id
    assert len({shapes(model.encode("x" * n, ids[n : 2 * n])) for n in range(65)}) == 2
    assert len({shapes(model.encode_batch(["ab"] * n, [ids[:n]] * n)) for n in range(5, 17)}) == 1


def test_rank_gives_the_scores_that_evaluation_computed(model, dataset):
    """For people with no history, so the lists keep only their stored counts."""
    lists = whole(dataset.splits["test"])
    public = {f.name for f in dataset.statistics.schema if f.source == Provider.BUILT_IN}
    lists = replace(
        lists,
        request_features={k: x for k, x in lists.request_features.items() if k in public},
        pair_features={k: x for k, x in lists.pair_features.items() if k in public},
    )
    evaluated = model_ranker(model, dataset.catalog)(lists)
    serving = replace(model, counts=dataset.counts("before_test"))
    for index in np.flatnonzero(lists.length <= 16)[:100]:
        pairs = lists.pairs_of(np.array([index]))
        ranking = serving.rank(
            lists.prefix[index], [dataset.catalog.item_id[i] for i in lists.item[pairs]]
        )
        scores = [hit.score for hit in sorted(ranking.hits, key=lambda hit: hit.position)]
        np.testing.assert_allclose(scores, sigmoid(evaluated.relevance[pairs]), atol=1e-5)
        assert ranking.podcast_probability == pytest.approx(
            sigmoid(evaluated.podcast[index]), abs=1e-5
        )


def test_the_saved_counts_cover_every_split(model, dataset):
    clicks = [dataset.counts(name)["item_clicks"].sums.sum() for name in KEPT_COUNTS]
    assert clicks[0] < clicks[1] < clicks[2] == model.counts["item_clicks"].sums.sum()


def test_the_model_folder_scores_alone_on_other_devices(model, run, tmp_path):
    shutil.copytree(run / "model", tmp_path / "copy")
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["duckdb", "tensorflow_datasets", "tantivy", "pyarrow"]))
import nis_jax, nis_jax.training.loop
print(nis_jax.load("copy").rank("dai", [{NEW}]).hits[0].score)
"""
    out, _ = finish(start("-c", script, devices=4, cwd=tmp_path))
    assert float(out) == pytest.approx(model.rank("dai", [NEW]).hits[0].score, abs=1e-6)
    assert {path.suffix for path in (tmp_path / "copy").iterdir()} == {".json", ".npz"}


def test_a_newer_catalog_keeps_what_was_learned(model, run, tmp_path):
    known = model.catalog[model.catalog.index[model.counts.item_ids[0]]]
    rows = [known._fields, ("0-new", "Daisies", "", "track", "", ""), known]
    newer = nis_jax.load(run, catalog=write_csv(tmp_path / "catalog.csv", rows))
    hits = {hit.item_id: hit for hit in newer.rank("a", ["0-new", known.item_id]).hits}
    assert hits[known.item_id].score == pytest.approx(
        model.rank("a", [known.item_id]).hits[0].score
    )
    assert hits["0-new"].title == "Daisies"


def test_a_damaged_or_later_model_is_refused(run, tmp_path):
    folder = shutil.copytree(run / "model", tmp_path / "model")
    (folder / "weights.npz").write_bytes((folder / "weights.npz").read_bytes()[:-1])
    with pytest.raises(NisError, match=r"weights\.npz is damaged"):
        nis_jax.load(folder)
    manifest = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(manifest | {"version": 99}))
    with pytest.raises(NisError, match="format 99"):
        nis_jax.load(folder)


def test_the_readme_example_runs(run, tmp_path, monkeypatch):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    demo = nis_jax.load(run, catalog=built_in_catalog())
    saved.save(demo, epath.Path(tmp_path / "runs/demo"))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    best = sigmoid(np.asarray(names["scores"].relevance)).max()
    assert names["ranking"].hits[0].score == pytest.approx(best)
