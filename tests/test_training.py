import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from etils import epath
from helpers import TINY, Notices, finish, nis, optimized, start, weights
from quick import QUICK, fit, home, write_log
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import nis_jax
from nis_jax import NisError
from nis_jax.core import text
from nis_jax.dataset.data import Data
from nis_jax.runtime import devices
from nis_jax.runtime.devices import release_programs  # The real one: see conftest.py.
from nis_jax.training import loop
from nis_jax.training.run import train
from nis_jax.training.run_folder import RunFolder
from nis_jax.training.warm_start import remapped


def history(run):
    return RunFolder(epath.Path(run)).record()["history"]


def test_the_scripts_train_and_evaluate_and_contact_nothing(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def refuse(event, arguments):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo', 'socket.gethostbyname'):\n"
        "        os._exit(77)\n"
        "sys.addaudithook(refuse)\n"
    )
    env, run = {"PYTHONPATH": str(tmp_path)}, tmp_path / "mine"
    logs, config = write_log(tmp_path / "logs.csv"), tmp_path / "config.toml"
    logs.write_text(logs.read_text() + "idle,1700000000,am,1,Amber Sky,Amber Sky,0\n")
    config.write_text('model = {encoder = "none", intent = false}')
    out, err = finish(start("train.py", logs, "--config", config, "--out", run, env=env))
    assert out == ""
    for part in (
        "401  log rows",
        "sessions without a click",
        "Backend cpu: 1 × cpu",
        "Global batch: 32",
        "pairs/s",
    ):
        assert part in err
    rankers = json.loads(finish(start("evaluate.py", run, "--json", env=env))[0])["rankers"]
    assert list(rankers) == ["mine", "pmip", "logged"]
    assert all(
        0 < own[metric] <= 1
        for own in rankers.values()
        for metric in ("ndcg@10", "rprec", "mrr", "map")
    )


@pytest.mark.usefixtures("one_bucket")
@optimized()
def test_the_paper_preset_learns(world, tmp_path):
    (config := tmp_path / "short.toml").write_text(
        "training = {steps = 48, validations = 2, batch_size = 16, candidates = 8}"
    )
    nis(
        "train",
        world / "dataset",
        "--preset",
        "paper",
        "--config",
        config,
        "--out",
        tmp_path / "run",
    )
    points = history(tmp_path / "run")
    assert points[-1]["loss/ranking"] < 0.95 * points[0]["loss/ranking"]
    model = nis_jax.load(tmp_path / "run")
    assert not model.counts.prefixes
    plain, dressed = (
        {"title": "Daisies"},
        {"title": "Daisies", "creator": "K", "type": "track", "popularity": 9},
    )
    first, second = model.rank("dai", [plain, dressed]).hits
    assert first.score == pytest.approx(second.score)


@pytest.mark.usefixtures("one_bucket")
@optimized()
def test_training_in_bfloat16_reaches_the_same_quality(world, run, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "compute_dtype", lambda: "bfloat16")
    short = TINY.updated({"training": {"steps": 80, "validations": 1, "candidates": 8}})
    train(Data([str(world / "dataset")]), tmp_path / "run", short, notices := Notices())
    assert "computing in bfloat16" in notices.text
    ours, theirs = (history(folder)[0]["validation/ndcg@10"] for folder in (tmp_path / "run", run))
    assert ours > theirs - 0.04  # Each after 80 steps. Chance is about 0.2 lower.


def test_it_stops_early_and_keeps_the_best_weights(home, tmp_path, monkeypatch):
    scripted, seen = iter([0.2, 0.6, 0.5]), []
    monkeypatch.setattr(
        loop, "ranking_metrics", lambda lists, _: {"ndcg@10": np.full(len(lists), next(scripted))}
    )
    save = loop.Checkpoints.save
    monkeypatch.setattr(
        loop.Checkpoints, "save", lambda self, c: (seen.append(c.state.params), save(self, c))
    )
    config = QUICK.updated({"training": {"validations": 24, "patience": 1}})
    assert "Stopped early at step 30" in fit(home / "logs", tmp_path / "run", config)
    np.testing.assert_equal(devices.jax.device_get(nis_jax.load(tmp_path / "run").params), seen[1])


def test_a_process_can_train_many_runs_without_running_out_of_memory_maps(home, monkeypatch):
    monkeypatch.setattr(devices, "release_programs", release_programs)
    release_programs()
    maps = Path("/proc/self/maps")
    before = maps.read_text().count("\n")
    fit(home / "logs", home / "again")
    assert maps.read_text().count("\n") < before + 250  # Its programs have over 500.


def test_tensorboard_reads_the_curves(home):
    run = home / "run"
    events = EventAccumulator(str(run / "curves")).Reload()
    assert [event.step for event in events.Scalars("loss/total")] == [80, 160, 240]
    assert events.Scalars("validation/ndcg@10")[-1].value == pytest.approx(
        history(run)[-1]["validation/ndcg@10"]
    )


def test_a_catalog_alone_trains_on_simulated_typing_and_says_so(world, tmp_path):
    source = Data([], str(world / "catalog.csv"), simulated_sessions=200)
    train(source, tmp_path / "run", QUICK, notices := Notices())
    assert "simulated typing" in notices.text
    assert "These logs are simulated" in " ".join(nis("evaluate", tmp_path / "run").stdout.split())


def test_an_unused_accelerator_stops_training(tmp_path, monkeypatch):
    devices.jax.devices()
    monkeypatch.setattr(devices.hardware_utils, "has_visible_nvidia_gpu", lambda: True)
    assert devices.unused_accelerator() is None  # The CPU was asked for.
    monkeypatch.delenv("JAX_PLATFORMS")
    with pytest.raises(NisError, match=r"has a GPU, but JAX sees only the CPU.*jax\[cuda13\]"):
        nis("train", "logs.csv", "--out", tmp_path / "run")


def test_refit_from_last_weeks_weights(home, tmp_path):
    run = home / "run"
    changes = {"steps": 2, "learning_rate": 0.0, "item_learning_rate": 0.0, "item_min_clicks": 1}
    still = QUICK.updated({"training": changes})
    said = fit(run / "dataset", tmp_path / "new", still, init_from=str(run), refit=True)
    old, new = nis_jax.load(run), nis_jax.load(tmp_path / "new")
    assert set(new.vocabulary.item_ids) > set(old.vocabulary.item_ids)
    np.testing.assert_array_equal(
        new.params["item_table"][new.vocabulary.rows(old.vocabulary.item_ids)],
        old.params["item_table"][1:],
    )
    np.testing.assert_array_equal(
        weights(run)["network/ranking_output/kernel"],
        weights(tmp_path / "new")["network/ranking_output/kernel"],
    )
    assert "validation" not in said
    with pytest.raises(NisError, match="No list is left to measure"):
        nis("evaluate", tmp_path / "new")
    with pytest.raises(NisError, match="same shape: width was"):
        nis("train", run / "dataset", "--out", home / "o", "--preset", "large", "--init-from", run)


def test_remapping_ids_and_characters_keeps_the_scores(model):
    old = model.vocabulary
    new = replace(
        old,
        alphabet="ꙮ" + old.alphabet[: text.CHARACTER_ROWS - 4][::-1],
        item_ids=["new", *old.item_ids[::-1]],
    )
    moved = replace(model, vocabulary=new, params=remapped(model, model.config, new))
    candidates = [*old.item_ids[:8], {"item_id": "new", "title": "ꙮ"}]
    assert [hit.score for hit in moved.rank("th", candidates).hits] == pytest.approx(
        [hit.score for hit in model.rank("th", candidates).hits], abs=1e-6
    )


def test_other_data_or_settings_are_refused_with_the_difference(home):
    run, before = home / "run", weights(home / "run")
    with pytest.raises(NisError, match="steps was 240, now 5; seed was 0, now 1"):
        fit(home / "logs", run, QUICK.updated({"training": {"steps": 5, "seed": 1}}))
    with pytest.raises(NisError, match=r"logs was 1 file.*, now 1 file"):
        fit(write_log(home / "other.csv", range(50)), run)
    with pytest.raises(NisError, match="no such file"):
        fit("missing.csv", run, overwrite=True)
    assert "already finished" in fit(run / "dataset", run)
    np.testing.assert_equal(weights(run), before)


def test_a_folder_that_is_not_a_run_is_left_alone(tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(NisError, match="is not a nis-jax run"):
        nis("train", "logs.csv", "--out", tmp_path, "--overwrite")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[model]\nwidht = 3", 'no setting "widht"'),
        ("width = 3", "outside the tables"),
        ("[model]\nwidth = 30", "multiple of heads"),
        ("[model]\nintent = 0", "expected true or false"),
        ("[training]\nlearning_rate = nan", "learning_rate is nan"),
        ("[training", "config.toml: Expected"),
    ],
)
def test_a_bad_config_is_explained(toml, message, tmp_path):
    (tmp_path / "config.toml").write_text(toml)
    with pytest.raises(NisError, match=message):
        nis("train", "logs.csv", "--out", tmp_path / "run", "--config", tmp_path / "config.toml")


def test_help_does_not_import_jax_and_errors_have_no_traceback(tmp_path):
    out, err = finish(start("-X", "importtime", "-m", "nis_jax", "--help"))
    assert "simulate" in out
    assert not {"jax", "numpy", "duckdb"} & {
        line.split("|")[-1].strip() for line in err.splitlines()
    }
    _, err = finish(
        start("-m", "nis_jax", "prepare", "missing.csv", "--out", tmp_path / "d"), code=1
    )
    assert err.endswith("Error: missing.csv: no such file, or nothing in it. Check the path.\n")
    assert not (tmp_path / "d").exists()
