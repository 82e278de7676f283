import random
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from helpers import make_lists, random_like

import nis_jax
from nis_jax.core.catalog import TYPES, Catalog, Item
from nis_jax.features.built_in import built_in_schema
from nis_jax.features.compute import featurized
from nis_jax.features.counts import ClickCounts
from nis_jax.features.schema import Kind, Level
from nis_jax.features.vocabulary import ItemTable, Vocabulary
from nis_jax.model import head_inputs
from nis_jax.model.config import Bucket
from nis_jax.model.matching import match
from nis_jax.model.scorer import init_params, jitted_score
from nis_jax.model.speed import products
from nis_jax.model.speed.list_scorer import ListScorer
from nis_jax.runtime import devices
from nis_jax.training.config import DEFAULT, LSTM_CHAR, PAPER

CATALOG = Catalog.of(
    [
        Item("a", "the daily", "new york times", "show", 90),
        Item("b", "daisies", "katy perry", "track", 70),
        Item("c", "мотогонки", "", "artist"),
        Item(
            "d",
            "a very long episode about daily life in the old days and more",
            "radio",
            "episode",
            3,
        ),
        Item("e", "dai", "", "", 0),
    ]
)
SCHEMA = built_in_schema()
SCALES = {feature.name: [0, 10, 50, 80] for feature in SCHEMA if feature.kind == Kind.NUMBER}
VOCABULARY = Vocabulary("abcdefghijklmnopqrstuvwxyz м", ["b", "a"], SCALES)
TIGHT = Bucket(2, 56), Bucket(3, 24)  # Some pairs overflow these.
CONFIGS = {
    "paper": PAPER.model,
    "paper without both": replace(PAPER.model, intent=False, item_embedding=False),
    "default": DEFAULT.model,
    "default, deeper": replace(DEFAULT.model, layers=2),
    "lstm": LSTM_CHAR.model,
}
REAL = np.arange(7) < np.array([[3], [7]])
WRITTEN_OUT = {
    "wide": (products.matmul, jnp.matmul, [(9, 3), (3, 5)]),
    "narrow": (products.matmul, jnp.matmul, [(9, 5), (5, 3)]),
    "attention": (
        lambda q, k, v: products.attend(q, k, v, REAL),
        lambda q, k, v: jax.nn.softmax(q @ k.mT, where=REAL[:, None, None]) @ v,
        [(2, 3, 7, 4)] * 3,
    ),
}


def random_model(config):
    config = config.reading(SCHEMA)
    params = random_like(init_params.eval_shape(jax.random.key(0), config, 3))
    return nis_jax.Model(config, params, VOCABULARY, CATALOG, ClickCounts())


def scores_of(model, inputs):
    return jax.device_get(jitted_score(model.params, inputs, config=model.config))


def with_random_counts(model, prefix):
    """The inputs for the whole catalog, and what the heads should read of each feature."""
    rng, schema, items = np.random.default_rng(1), model.config.features, len(CATALOG)
    raw, values = {Level.REQUEST: {}, Level.PAIR: {}}, {}
    for feature in schema:
        if feature.kind == Kind.COUNT:
            logs = rng.uniform(0, 4, items if feature.level == Level.PAIR else 1)
            raw[feature.level][feature.name] = logs
            values[feature] = np.resize((logs - feature.centre) * feature.scale, (items, 1))
        elif feature.name == "type":
            codes = [["", *TYPES].index(kind) for kind in CATALOG.type]
            values[feature] = np.eye(1 + len(TYPES))[codes]
    lists = make_lists([[0] * items], prefix=[prefix]).with_features(*raw.values())
    table = ItemTable.of(CATALOG, VOCABULARY, schema)
    given = table.inputs(lists, np.zeros(1, int), np.arange(items), 16)
    rest = jax.device_get(jax.jit(head_inputs.expanded, static_argnums=1)(given, schema))
    inputs = model.encode(prefix, CATALOG.item_id)
    inputs = inputs._replace(request=given.request[0], pair=given.pair[0])
    return inputs, {feature: values.get(feature, rest[feature][0]) for feature in schema}


@pytest.mark.parametrize(
    ("name", "buckets"),
    [
        ("paper", ()),
        ("paper without both", TIGHT),
        ("default", ()),
        ("default", TIGHT),
        ("default, deeper", TIGHT),
    ],
)
def test_fast_scorer_equals_the_plain_formulas(name, buckets):
    model = random_model(replace(CONFIGS[name], buckets=buckets))
    config, p = model.config, jax.tree.map(np.float64, model.params["network"])
    for prefix in ("dai", "katy pery d", "мото", "life in the old days and more"):
        inputs, values = with_random_counts(model, prefix)
        expected, intent = [], 0
        if config.intent:
            alone = reference.encode(p["encoder"], config, VOCABULARY.alphabet, prefix)
            if own := [value[0] for feature, value in values.items() if feature.for_intent]:
                alone = reference.dense(np.concatenate([alone, *own]), p["intent_hidden"])
                alone = alone / (1 + np.exp(-alone))
            intent = reference.dense(alone, p["intent_output"])[0]
        for index in range(len(CATALOG)):
            item = CATALOG[index]
            creator = item.creator * config.creator
            features = [
                reference.encode(
                    p["encoder"], config, VOCABULARY.alphabet, prefix, item.title, creator
                )
            ]
            if config.match_features:
                features.append(reference.match_features(prefix, item.title, creator))
            row = model.params["item_table"][{"b": 1, "a": 2}.get(item.item_id, 0)]
            if config.item_embedding and not config.item_at_logit:
                features.append(row)
            features += [value[index] for value in values.values()]
            added = row.sum() * (config.item_embedding and config.item_at_logit)
            expected.append(reference.relevance(p, config, features) + added)
        scores = scores_of(model, inputs)
        np.testing.assert_allclose(scores.relevance[:5], expected, atol=2e-5)
        np.testing.assert_allclose(scores.podcast, intent, atol=2e-5)


def test_bit_parallel_matching_equals_dynamic_programming():
    rng = random.Random(0)

    def phrase(most_words):
        words = (
            "".join(rng.choices("abc", k=rng.randint(1, 5)))
            for _ in range(rng.randint(1, most_words))
        )
        return " ".join(words)

    items = [Item(str(n), phrase(6), phrase(2) * (n % 2)) for n in range(300)]
    prefixes = [
        phrase(2) if n % 3 else item.title[: rng.randint(1, 31)] for n, item in enumerate(items)
    ]
    arrays = VOCABULARY.items(Catalog.of(items), ())
    found = jax.device_get(
        jax.jit(match)(VOCABULARY.prefixes(prefixes), arrays.text.T, arrays.title_start)
    )
    for n, (prefix, item) in enumerate(zip(prefixes, items, strict=True)):
        name = f"{item.creator} {item.title}".lstrip()
        marks = [*found.prefix_marks[n, : len(prefix)], *found.text_marks[: len(name), n]]
        assert marks == reference.marks(prefix, name), (prefix, name)
        expected = reference.match_features(prefix, item.title, item.creator)
        np.testing.assert_allclose(
            found.features[n], expected, atol=1e-5, err_msg=f"{prefix!r} {item}"
        )


@pytest.mark.parametrize("name", ["paper", "default", "lstm"])
def test_a_score_ignores_padding_batch_mates_and_order(name):
    model = random_model(CONFIGS[name])
    alone = scores_of(model, model.encode("dai", ["b"]))
    among = scores_of(model, model.encode("dai", ["e", "d", "b", "a"]))
    batched = scores_of(model, model.encode_batch(["x" * 40, "dai"], [["a"], ["c"] * 20 + ["b"]]))
    np.testing.assert_allclose(
        [among.relevance[2], batched.relevance[1, 20]], alone.relevance[0], atol=1e-5
    )
    np.testing.assert_allclose([among.podcast, batched.podcast[1]], alone.podcast, atol=1e-5)
    assert among.relevance[4:].max() < among.relevance[:4].min()


@pytest.mark.usefixtures("one_bucket")
def test_lists_that_overflow_the_buckets_are_scored_whole():
    model = random_model(CONFIGS["default"])
    table = ItemTable.of(CATALOG, VOCABULARY, model.config.features)
    scorer, params = (
        ListScorer(model.config, table, devices.replicate(table.items)),
        devices.replicate(model.params),
    )
    scorer(params, make_lists([[0, 0]] * 50, item=[4, 4] * 50))  # Fits the shape to short pairs.
    lists = make_lists([[0] * 5] * 200, item=[3, 3, 0, 1, 3] * 200, prefix=["daily life"] * 200)
    expected = scores_of(model, model.encode("daily life", list("ddabd")))
    relevance, podcast = scorer(params, featurized(lists, CATALOG, model.counts))
    np.testing.assert_allclose(relevance, np.tile(expected.relevance[:5], 200), atol=1e-5)
    np.testing.assert_allclose(podcast, expected.podcast, atol=1e-5)


@pytest.mark.parametrize(
    "config", [DEFAULT.model, replace(DEFAULT.model, layers=2, buckets=(Bucket(2, 24),))]
)
def test_score_works_under_jit_vmap_and_grad(config):
    model = random_model(config)
    each = [model.encode("dai", ["a", "b"]), model.encode("kat", ["b", "c", "d"])]
    stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *each)
    mapped = jax.jit(jax.vmap(lambda inputs: nis_jax.score(model.params, inputs, model.config)))(
        stacked
    )
    np.testing.assert_allclose(
        mapped.relevance, [scores_of(model, x).relevance for x in each], atol=1e-5
    )

    @jax.jit
    def objective(params):
        scores = nis_jax.score(params, each[0], model.config)
        return scores.relevance[:2].sum() + scores.podcast

    rng, gradient = np.random.default_rng(2), jax.jit(jax.grad(objective))(model.params)
    step = 2e-4
    usual_slope = step * np.linalg.norm(np.concatenate(jax.tree.leaves(gradient), axis=None))
    for _ in range(3):
        direction = jax.tree.map(
            lambda x: np.float32(rng.normal(size=x.shape) * step), model.params
        )
        above, below = (
            objective(jax.tree.map(op, model.params, direction)) for op in (np.add, np.subtract)
        )
        slope = sum(map(np.vdot, jax.tree.leaves(gradient), jax.tree.leaves(direction)))
        np.testing.assert_allclose(slope, (above - below) / 2, atol=0.02 * usual_slope)
    assert not gradient["item_table"][0].any()  # Only padding uses the shared row here.


@pytest.mark.parametrize(("fast", "plain", "shapes"), WRITTEN_OUT.values(), ids=WRITTEN_OUT)
def test_gradients_written_by_hand_equal_automatic_ones(fast, plain, shapes):
    rng = np.random.default_rng(0)
    arrays = [np.float32(rng.normal(size=shape)) for shape in shapes]
    (ours, our_gradient), (expected, gradient) = jax.vjp(fast, *arrays), jax.vjp(plain, *arrays)
    np.testing.assert_allclose(ours, expected, atol=1e-5)
    for mine, automatic in zip(our_gradient(expected), gradient(expected), strict=True):
        np.testing.assert_allclose(mine, automatic, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["paper", "default"])
def test_bfloat16_scores_stay_close(name):
    model = random_model(CONFIGS[name])
    inputs, coarse = model.encode("dai", CATALOG.item_id), replace(model.config, dtype="bfloat16")
    scores = scores_of(replace(model, config=coarse), inputs)
    assert scores.relevance.dtype == np.float32
    np.testing.assert_allclose(scores.relevance, scores_of(model, inputs).relevance, atol=0.08)
