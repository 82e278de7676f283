"""The scorer away from training: under vmap, exported, and with few packages installed."""

import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import ROOT, finish, nis, start

import nis_jax
from nis_jax.core.catalog import built_in_catalog
from nis_jax.features.taste import Taste
from nis_jax.model.scorer import jitted_score

PREFIXES = ["d", "the", "joe r"]


@pytest.fixture(scope="module")
def listening():
    """The built-in model with embeddings, lists of three lengths, and a history for each."""
    model = nis_jax.load(catalog=built_in_catalog())
    ids, keys = model.catalog.item_id, list(model.audience.creators.number_of)
    vectors = np.abs(np.random.default_rng(0).normal(size=(1 + len(keys), 9))).astype(np.float32)
    vectors[0] = 0
    model = replace(model, taste=Taste(keys, vectors))
    candidates = [ids[:5], ids[900:916], ids[2000:2002]]
    histories = [nis_jax.History(ids[3:400:7]), None, nis_jax.History(ids[1990:2050])]
    inputs = model.encode_batch(PREFIXES, candidates, history=histories, time=0)
    each = zip(PREFIXES, candidates, histories, strict=True)
    singly = [model.encode(prefix, own, history=history, time=0) for prefix, own, history in each]
    expected = [jitted_score(model.params, one, config=model.config) for one in singly]
    return model, inputs, jax.tree.map(lambda *arrays: np.stack(arrays), *expected)


def assert_equal_scores(scores, expected):
    for ours, theirs in zip(scores, expected, strict=True):
        np.testing.assert_allclose(ours[: len(theirs)], theirs, atol=1e-4)


def test_a_batch_scores_as_its_lists_do_whole_or_under_vmap(listening):
    model, inputs, expected = listening
    mapped = jax.jit(jax.vmap(lambda one: nis_jax.score(model.params, one, model.config)))
    assert_equal_scores(mapped(inputs), expected)
    assert_equal_scores(jitted_score(model.params, inputs, config=model.config), expected)
    tasteless = inputs._replace(items=inputs.items._replace(embeddings=0 * inputs.items.embeddings))
    assert np.abs(mapped(tasteless).relevance[:3] - expected.relevance).max() > 0.01


def test_score_is_serialized_with_a_symbolic_batch_size(listening):
    model, inputs, expected = listening
    shapes = jax.export.symbolic_args_specs(inputs, "batch, ...")
    program = jax.export.export(jitted_score)(model.params, shapes, config=model.config)
    restored = jax.export.deserialize(program.serialize())
    scores = restored.call(model.params, jax.tree.map(lambda array: array[:3], inputs))
    assert isinstance(scores, nis_jax.Scores)
    assert_equal_scores(scores, expected)


def test_an_exported_file_scores_without_this_package(tmp_path):
    model, file = nis_jax.load(), tmp_path / "scorer.stablehlo"
    nis("export", "--out", file)
    candidates = [[{"title": f"{word} {n}"} for n in range(20)] for word in ("day", "the", "joe")]
    inputs = model.encode_batch(PREFIXES, candidates)
    np.savez(tmp_path / "inputs.npz", *jax.tree.leaves(inputs))
    program = (
        "import jax, numpy, sys\n"
        "scorer = jax.export.deserialize(bytearray(open('scorer.stablehlo', 'rb').read()))\n"
        "numpy.savez('scores.npz', *scorer.call(*numpy.load('inputs.npz').values()))\n"
        "assert 'nis_jax' not in sys.modules and len(scorer.platforms) == 3"
    )
    finish(start("-c", program, cwd=tmp_path))
    expected = jitted_score(model.params, inputs, config=model.config)
    assert_equal_scores(np.load(tmp_path / "scores.npz").values(), expected)
    with pytest.raises(nis_jax.NisError, match="--overwrite"):
        nis("export", "--out", file)


def test_a_run_is_exported_as_text(tmp_path):
    nis("export", ROOT / "tests/fixtures/0.1.0/run", "--out", tmp_path / "scorer.mlir")
    assert "stablehlo.dot_general" in (tmp_path / "scorer.mlir").read_text()


def test_loading_and_scoring_need_only_the_packages_that_the_docs_name():
    [line] = re.findall(r"pip install (jax .*)", (ROOT / "docs/scorer.md").read_text())
    program = f"""
import importlib.metadata as installed, re, sys

allowed, waiting = {{"nis-jax", "flax"}}, {line.split()}
while waiting:
    name = re.match(r"[\\w.-]+", waiting.pop().strip('"'))[0].lower().replace("_", "-")
    if name not in allowed:
        allowed.add(name)
        waiting += [each for each in installed.requires(name) or () if ";" not in each]
for module, names in installed.packages_distributions().items():
    if not allowed & {{name.lower().replace("_", "-") for name in names}}:
        sys.modules[module] = None

import nis_jax
model = nis_jax.load("tests/fixtures/0.1.0/run")
print(len(model.rank("t", model.catalog.item_id[:3], history=model.catalog.item_id[:1]).hits))
"""
    assert finish(start("-c", program))[0] == "3\n"
