"""gs:// paths, on a stand-in that keeps its objects in memory."""

import json
import shutil

import fsspec
import pytest
from etils import epath
from fsspec.implementations.memory import MemoryFileSystem
from helpers import TINY, Notices, nis

import nis_jax
from nis_jax import NisError, locking
from nis_jax.dataset.source import Source
from nis_jax.training.run import train


class StandIn(MemoryFileSystem):
    protocol = ("gs", "gcs")

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).split("://")[-1])

    def glob(self, path, **options):
        return [name.lstrip("/") for name in super().glob(path, **options)]

    def mv(self, *_, **__):
        raise AssertionError("An object store cannot rename.")


@pytest.fixture
def bucket(monkeypatch):
    for protocol in StandIn.protocol:
        fsspec.register_implementation(protocol, StandIn, clobber=True)
    monkeypatch.setattr(locking, "LEASE_SECONDS", 0.2)
    assert isinstance(epath.Path("gs://bucket")._backend.fs("gs://bucket"), StandIn)
    StandIn.store.clear()
    return epath.Path("gs://bucket")


def test_logs_datasets_and_runs(bucket, world, model):
    for name in ("logs.parquet", "catalog.csv"):
        with (world / name).open("rb") as source, (bucket / "in" / name).open("wb") as target:
            shutil.copyfileobj(source, target)
    nis(
        "prepare",
        bucket / "in/*.parquet",
        "--catalog",
        bucket / "in/catalog.csv",
        "--out",
        bucket / "d",
    )
    source = Source([str(bucket / "d")])
    train(source, bucket / "run", TINY, Notices())

    (bucket / "run/model").rmtree()
    (bucket / "run/checkpoints/240").rmtree()
    train(source, bucket / "run", TINY, notices := Notices())
    assert "Resuming from step 160" in notices.text
    ids = model.catalog.item_id[:9]
    assert nis_jax.load(str(bucket / "run")).rank("the", ids) == model.rank("the", ids)
    result = nis("evaluate", bucket / "run", "--json", "--report", bucket / "report.html")
    assert json.loads(result.stdout)["rankers"]["run"]["ndcg@10"] > 0.5
    assert "Ranking quality" in (bucket / "report.html").read_text()


def test_a_live_lease_is_respected_and_a_dead_one_is_not(bucket):
    with (
        locking.locked(bucket / "run"),
        pytest.raises(NisError, match="Another process"),
        locking.locked(bucket / "run"),
    ):
        pass
    (bucket / "run" / ".nis-partial.lock").write_text("left by a killed trainer")
    with locking.locked(bucket / "run") as token:
        assert locking.holder(bucket / "run") == token
