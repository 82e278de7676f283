"""Writes one of everything that users store, in today's formats, with the answers that each gives.

Usage: python scripts/make_fixtures.py tests/fixtures/VERSION

Run it for each release that changes a format. Never run it over an earlier release's folder.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
from etils import epath
from fastapi.testclient import TestClient

import nis_jax
from nis_jax.io.events import EventLog
from nis_jax.runtime import storage
from nis_jax.runtime.monitor import Monitor
from nis_jax.serving.access import Access
from nis_jax.serving.app import build_app
from nis_jax.serving.histories import Histories
from nis_jax.serving.live import Files, LiveEngine
from nis_jax.serving.state import FILE, State
from nis_jax.simulation.fields import read_with_fields
from nis_jax.simulation.invented import invented_catalog
from nis_jax.simulation.people import population
from nis_jax.simulation.world import World
from nis_jax.training.run_folder import ancestry_from

CONFIG = {
    "model": {"width": 8, "layers": 2, "heads": 2, "mlp_width": 8}
    | {"item_width": 1, "item_at_logit": True},
    "training": {"steps": 40, "validations": 1, "item_min_clicks": 2, "engine_lists": False},
    "catalog": {"features": ["language"], "search": ["genres"], "filter": ["language"]},
    "log": {"features": ["country"]},
}
PREFIXES = ("t", "the", "lo v")
TIME = "2024-01-08T00:00:00Z"
KEY = "a key for making the fixtures of a release"
ADMIN = {"Authorization": f"Bearer {KEY}"}


def write_run(run: Path) -> dict:
    items = invented_catalog(66)
    people = population(read_with_fields(items), 30, 60, world=World(home_language=0.5), plays=12)
    seen = pa.array(np.resize([1.0, 0.5], len(people.searches)))
    logs = people.searches.append_column("propensity", seen)
    model = nis_jax.train(logs, catalog=items, history=people.plays, config=CONFIG, out=run)
    shutil.rmtree(run / "curves")

    ids = model.catalog.item_id
    rankings = {typed: model.rank(typed, ids) for typed in PREFIXES}
    history = [{"item_id": each, "timestamp": "2024-01-07T00:00:00Z"} for each in ids[::3]]
    given = {"history": history, "time": TIME, "context": {"country": logs["country"][0].as_py()}}
    return {
        "scores": {q: {hit.item_id: hit.score for hit in r.hits} for q, r in rankings.items()},
        "podcast": {q: ranking.podcast_probability for q, ranking in rankings.items()},
        "personal": {
            "given": given,
            "scores": {hit.item_id: hit.score for hit in model.rank("t", ids, **given).hits},
        },
        "ndcg@10": nis_jax.evaluate(run)["rankers"]["run"]["ndcg@10"],
    }


def write_served(folder: Path, scratch: Path) -> dict:
    state = State(scratch)
    live = LiveEngine(Files(str(folder / "run")), Monitor(), state)
    log = EventLog(str(folder / "events"), Monitor())
    client = TestClient(build_app(live, log, Histories(state), Access(KEY)), headers=ADMIN)
    for typed in ("t", "th", "the"):
        found = client.get("/search", params={"q": typed, "session_id": "one"}).json()
    click = {"q": typed, "item_id": found["hits"][1]["item_id"], "rank": 2}
    click |= {key: found[key] for key in ("session_id", "request_id")}
    client.post("/click", json=click).raise_for_status()

    played, deleted = live.engine.model.catalog.item_id[:2]
    client.put("/items", json=[{"item_id": "put", "title": "Zyzzyva"}]).raise_for_status()
    client.delete(f"/items/{deleted}").raise_for_status()
    for user in ("ann", "bob"):
        client.post("/history", json=[{"user_id": user, "item_id": played}]).raise_for_status()
    client.delete("/users/bob").raise_for_status()
    (folder / "state").mkdir()
    with closing(sqlite3.connect(scratch / FILE)) as database:
        database.execute("VACUUM INTO ?", [str(folder / "state" / FILE)])
    return {
        "events": {"prefixes": ["t", "th", "the"], "clicked": [click["item_id"]]},
        "state": {"put": "Zyzzyva", "deleted": deleted, "played": {"ann": [played], "bob": []}},
    }


if __name__ == "__main__":
    release = Path(sys.argv[1])
    release.mkdir(parents=True)
    expected = write_run(release / "run")
    with storage.scratch() as local:
        expected |= write_served(release, local)
    ancestry = ancestry_from(str(release / "run"))
    ancestry.write(epath.Path(release / "ancestry"))
    expected["ancestry"] = ancestry.sessions.tolist()
    (release / "expected.json").write_text(json.dumps(expected, indent=1))
