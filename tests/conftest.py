import os
from pathlib import Path

# Before JAX starts. Tests that need several devices ask for them in a process of their own.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # Each core has a worker already.
# Tests spend most of their time compiling, and little running what was compiled.
# .ci/run sets these two variables otherwise, so that its second pass compiles as users do.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1",
)

import pytest
from etils import epath
from helpers import TINY, built_once, optimized, shared_folder, small_catalog, write_catalog

from nis_jax.dataset.data import Data
from nis_jax.dataset.store import open_dataset
from nis_jax.model.saved import load
from nis_jax.model.speed import bucket_sizes
from nis_jax.runtime import devices
from nis_jax.runtime.monitor import Monitor
from nis_jax.simulation.sessions import simulate
from nis_jax.training.run import train

MOST_MEMORY_MAPS = 30_000  # Linux allows 65,530.


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Shared with the commands that tests start, so each shape is compiled once."""
    os.environ["XDG_CACHE_HOME"] = str(shared_folder(tmp_path_factory))
    devices.configure_process()


@pytest.fixture(scope="session", autouse=True)
def programs_are_kept():
    """Training drops every compiled program when it ends. Tests keep them while there is room."""
    release, maps = devices.release_programs, Path("/proc/self/maps")

    def release_if_crowded():
        if maps.exists() and maps.read_bytes().count(b"\n") > MOST_MEMORY_MAPS:
            release()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "release_programs", release_if_crowded)
        yield


@pytest.fixture
def one_bucket(monkeypatch):
    """Each length bucket is another copy of the encoder to compile."""
    monkeypatch.setattr(bucket_sizes, "BUCKETS", 1)
    monkeypatch.setattr(bucket_sizes, "BUCKETS_IF_DEEP", 1)


@pytest.fixture
def new_weights_are_kept(monkeypatch):
    """A test's log is too small to show that they beat the ones that it starts from."""
    monkeypatch.setattr("nis_jax.training.loop.Trainer.has_improved_on", lambda *_: True)


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """A folder with a catalog, simulated logs, their dataset, and a config for short runs."""
    return built_once(tmp_path_factory, "world", _build_world)


def _build_world(folder):
    write_catalog(folder / "catalog.csv", small_catalog())
    (folder / "tiny.toml").write_text(
        "[training]\nsteps = 240\nbatch_size = 32\nvalidations = 3\nitem_min_clicks = 8"
    )
    simulate(small_catalog(), folder / "logs.parquet", sessions=1200)
    source = Data([str(folder / "logs.parquet")], str(folder / "catalog.csv"))
    source.prepare_into(epath.Path(folder / "dataset"), False, Monitor())


@pytest.fixture(scope="session")
def dataset(world):
    return open_dataset(epath.Path(world / "dataset"))


@pytest.fixture(scope="session")
def run(world, tmp_path_factory):
    @optimized()
    def build(_):
        train(Data([str(world / "dataset")]), world / "run", TINY, Monitor())

    built_once(tmp_path_factory, "trained", build)
    return world / "run"


@pytest.fixture(scope="session")
def model(run):
    return load(run)
