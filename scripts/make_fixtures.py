"""Writes a tiny run and event log in today's formats, with the scores that they give.

Usage: python scripts/make_fixtures.py tests/fixtures/VERSION

Run it for each release that changes a format. Never run it over an earlier release's folder.
"""

import json
import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
from fastapi.testclient import TestClient

from nis_jax.core.catalog import built_in_catalog
from nis_jax.dataset.data import Data
from nis_jax.evaluation.evaluate import Options, predict, summarize
from nis_jax.io.events import EventLog
from nis_jax.runtime import storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.serving.app import build_app
from nis_jax.serving.live import Files, LiveEngine
from nis_jax.training.config import DEFAULT
from nis_jax.training.run import train

CONFIG = DEFAULT.updated(
    {
        "model": {"width": 8, "layers": 2, "heads": 2, "mlp_width": 8, "item_width": 4},
        "training": {"steps": 40, "validations": 1, "item_min_clicks": 2},
    }
)

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    run = folder / "run"
    with storage.scratch() as local:
        items = pq.read_table(built_in_catalog())
        few = items.take(list(range(0, len(items), len(items) // 65)))
        pq.write_table(few, local / "catalog.parquet")
        source = Data([], str(local / "catalog.parquet"), simulated_sessions=100, as_if_real=True)
        train(source, run, CONFIG, Monitor())
    shutil.rmtree(run / "curves")

    live = LiveEngine(Files(str(run)), Monitor())
    client = TestClient(build_app(live, EventLog(str(folder / "events"), Monitor())))
    for typed in ("t", "th", "the"):
        found = client.get("/search", params={"q": typed, "session_id": "one"}).json()
    click = {"q": typed, "item_id": found["hits"][1]["item_id"], "rank": 2}
    client.post("/click", json=click | {key: found[key] for key in ("session_id", "request_id")})

    model = live.engine.model
    rankings = {typed: model.rank(typed, model.catalog.item_id) for typed in ("t", "the", "lo v")}
    expected = {
        "scores": {q: {hit.item_id: hit.score for hit in r.hits} for q, r in rankings.items()},
        "podcast": {q: ranking.podcast_probability for q, ranking in rankings.items()},
        "ndcg@10": summarize(predict(Options([str(run)]), Monitor()))["rankers"]["run"]["ndcg@10"],
        "events": {"prefixes": ["t", "th", "the"], "clicked": [click["item_id"]]},
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=1))
