import random
from dataclasses import replace

from helpers import copy_released_run, nis, serving, small_catalog, type_and_click
from quick import QUICK, SETTINGS

from nis_jax import Engine, load
from nis_jax.core import text
from nis_jax.dataset.data import Data
from nis_jax.runtime.monitor import Monitor
from nis_jax.training.run import train


def test_from_a_catalog_alone_to_a_model_that_has_learned_from_its_own_clicks(world, tmp_path):
    catalog, first, logs = world / "catalog.csv", tmp_path / "first", tmp_path / "logs"
    train(Data([], str(catalog), simulated_sessions=300), first, QUICK, Monitor())
    engine = Engine.open(first)
    # What the simulated people happened to like is not evidence.
    assert (engine.model.counts.item_ids, engine.model.vocabulary.item_ids) == ([], [])
    wanted = engine.search("the").hits[7].item_id

    rng = random.Random(0)
    with serving(first, "--log-dir", logs) as (client, process):
        for person in range(60):
            if person % 2:
                type_and_click(client, f"p{person}", "the", lambda ids: ids.index(wanted))
            else:
                other = text.plain(rng.choice(small_catalog().title))[:6]
                type_and_click(client, f"p{person}", other, lambda ids: 0)
        process.kill()

    (config := tmp_path / "quick.toml").write_text(SETTINGS)
    options = "--catalog", catalog, "--config", config, "--init-from", first
    nis("train", logs, *options, "--out", tmp_path / "second")
    assert Engine.open(tmp_path / "second").search("the").hits[0].item_id == wanted


def test_a_catalog_without_types_gives_no_podcast_probability(tmp_path):
    rows = (f"{n},{text.plain(title)}\n" for n, title in enumerate(small_catalog().title[:100]))
    (catalog := tmp_path / "catalog.csv").write_text("item_id,title\n" + "".join(rows))
    train(Data([], str(catalog), simulated_sessions=100), tmp_path / "run", QUICK, Monitor())
    assert not load(tmp_path / "run").saw_intents
    with_an_intent_head = load(copy_released_run(tmp_path / "released"))
    assert with_an_intent_head.rank("t", []).podcast_probability is not None
    assert replace(with_an_intent_head, saw_intents=False).rank("t", []).podcast_probability is None
