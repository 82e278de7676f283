import random

from helpers import TINY, nis, serving, small_catalog, type_and_click

from nis_jax import Engine
from nis_jax.core import text
from nis_jax.dataset.data import Data
from nis_jax.runtime.monitor import Monitor
from nis_jax.training.run import train


def test_from_a_catalog_alone_to_a_model_that_has_learned_from_its_own_clicks(world, tmp_path):
    catalog, first, logs = world / "catalog.csv", tmp_path / "first", tmp_path / "logs"
    train(Data([], str(catalog), simulated_sessions=600), first, TINY, Monitor())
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

    nis("train", logs, "--catalog", catalog, "--out", tmp_path / "second", "--init-from", first)
    assert Engine.open(tmp_path / "second").search("the").hits[0].item_id == wanted


def test_a_catalog_without_types_gives_no_podcast_probability(tmp_path):
    rows = (f"{n},{text.plain(title)}\n" for n, title in enumerate(small_catalog().title[:100]))
    (catalog := tmp_path / "catalog.csv").write_text("item_id,title\n" + "".join(rows))
    train(Data([], str(catalog), simulated_sessions=200), tmp_path / "run", TINY, Monitor())
    found = Engine.open(tmp_path / "run").search("t")
    assert found.hits
    assert found.podcast_probability is None
