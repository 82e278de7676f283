"""What happens on machines with a GPU or a TPU, with stand-ins for what they report."""

import os
from types import SimpleNamespace

import jax
import pytest
from helpers import ROOT, TINY, finish, nis, start
from test_step import with_a_batch

from nis_jax import NisError
from nis_jax.model.speed.passes import lists_that_fit
from nis_jax.runtime import devices
from nis_jax.training import sized_step
from nis_jax.training.step import init_state

GB = 10**9


@pytest.mark.parametrize(
    ("visible", "files", "found"),
    [
        ("0,1", [], "GPU"),
        ("", [], None),
        ("-1", [], None),
        ("0", ["/dev/dxg"], None),
        ("0", ["/dev/dxg", devices.WSL_CUDA], "GPU"),
    ],
)
def test_only_a_gpu_that_cuda_could_use_asks_for_cuda(visible, files, found, monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(devices.hardware_utils, "has_visible_nvidia_gpu", lambda: True)
    monkeypatch.setattr(devices.os.path, "exists", lambda path: path in files)
    assert devices.attached_accelerator() == found


def test_a_platform_that_is_not_there_gets_a_message(tmp_path):
    env = {"JAX_PLATFORMS": "cuda", "CUDA_VISIBLE_DEVICES": ""}
    _, err = finish(start("train.py", "logs.csv", "--out", tmp_path / "run", env=env), code=1)
    assert "Error: JAX could not start with JAX_PLATFORMS=cuda" in err


@pytest.mark.parametrize(("asked", "used"), [("", "cpu"), ("cuda", "cuda")])
@pytest.mark.parametrize("command", [["search", "missing", "a"], ["serve", "missing", "--port", 0]])
def test_searching_leaves_the_accelerator_to_training(command, asked, used, monkeypatch):
    def report_platform():
        raise NisError(f"It starts on {os.environ['JAX_PLATFORMS']}")

    monkeypatch.setenv("JAX_PLATFORMS", asked)
    monkeypatch.setattr(devices, "start", report_platform)
    with pytest.raises(NisError, match=f"It starts on {used}"):
        nis(*command)


@pytest.mark.parametrize(("folder", "kept"), [("/home/a/.cache", False), ("gs://b/cache", True)])
def test_gpu_hosts_use_no_cache_that_only_one_of_them_might_have(folder, kept, monkeypatch):
    settings = {"jax_compilation_cache_dir": folder, "jax_enable_compilation_cache": True}
    config = SimpleNamespace(values=settings, update=settings.__setitem__)
    monkeypatch.setattr(
        devices, "jax", SimpleNamespace(config=config, default_backend=lambda: "gpu")
    )
    devices.share_compilation_cache_or_drop_it()
    assert settings["jax_enable_compilation_cache"] == kept


def test_bert_takes_its_tasks_own_gpu(monkeypatch):
    pytest.importorskip("transformers")
    from nis_jax.evaluation.baselines import bert

    monkeypatch.setattr(bert.torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(bert.torch.cuda, "device_count", lambda: 8)
    monkeypatch.setenv("SLURM_LOCALID", "5")
    assert bert.own_device() == "cuda:5"


@pytest.mark.parametrize("refuses", [False, True])
def test_a_pass_is_cut_until_it_fits_in_memory(refuses):
    def compiled(lists):
        needed = 37 * GB * lists // 4096
        if refuses and needed > 16 * GB:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Ran out of memory in hbm")
        sizes = {"argument": GB, "output": GB, "alias": GB, "temp": needed}
        memory = SimpleNamespace(**{f"{name}_size_in_bytes": n for name, n in sizes.items()})
        return SimpleNamespace(memory_analysis=lambda: memory)

    assert lists_that_fit(4096, compiled, 16 * GB) == 1024
    assert lists_that_fit(1024, compiled, 80 * GB) == 1024
    with pytest.raises(NisError, match=r"One list needs 1\.0 GB"):
        lists_that_fit(1024, compiled, GB)


@pytest.mark.usefixtures("one_bucket")
def test_a_real_step_is_sized_from_its_memory_analysis(dataset, monkeypatch):
    config, table, batch = with_a_batch(TINY.updated({"training": {"batch_size": 256}}), dataset)
    state = devices.replicate(jax.device_get(init_state(config, table.vocabulary.item_rows)))
    passes, real_step = [], sized_step.train_step

    def watched(*arguments, **options):
        passes.append(options["passes"])
        return real_step(*arguments, **options)

    monkeypatch.setattr(sized_step, "train_step", watched)
    monkeypatch.setattr(devices, "is_accelerated", lambda: True)
    monkeypatch.setattr(devices, "memory_limit", lambda: 20 * 10**6)
    step = sized_step.SizedStep(config, batch, table.items, state, devices.replicate(table.items))
    assert passes[0] == 1 < passes[-1]
    assert step.lists_per_device == 256


def test_the_benchmark_needs_no_package_for_logs_or_search():
    absent = "anyascii cachetools duckdb regex tantivy tensorflow_datasets typer pydantic gcsfs"
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent.split()}))\n"
        "import accelerator_parts\n"
        "accelerator_parts._Lesson(small=True)\n"
        "print(*list(accelerator_parts.scores(small=True))[-1].values())"
    )
    out, _ = finish(start("-c", program, cwd=ROOT / "benchmarks"))
    assert 0 < float(out) < 0.25
