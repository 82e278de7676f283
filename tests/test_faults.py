"""Whatever interrupts a run, the same command ends with the weights of an uninterrupted one."""

import errno
import random
import re
import shutil
import signal
import time

import numpy as np
import pytest
from helpers import finish, start, wait_for, weights
from quick import fit, home, quick_command

import nis_jax
from nis_jax import NisError
from nis_jax.core.errors import describe
from nis_jax.runtime import storage
from nis_jax.training import loop


def resume(home, folder):
    return fit(home / "run/dataset", folder)


@pytest.fixture
def run(home):
    return home / "run"


@pytest.fixture
def unfinished(run, tmp_path):
    """As if killed just before the model was saved."""
    return shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("model"))


def test_signals_save_and_exit_and_a_second_trainer_is_refused(home, run, tmp_path):
    folder = tmp_path / "run"
    for number in (signal.SIGTERM, signal.SIGINT):
        process = start(*quick_command(home, folder), "--checkpoint-seconds", 0)
        wait_for(process, "Step ")
        with pytest.raises(NisError, match="Another process is writing"):
            resume(home, folder)
        process.send_signal(number)
        [step] = re.findall(r"Stopped and saved at step (\d+)", finish(process, 128 + number)[1])
    with pytest.raises(NisError, match="has not finished training"):
        nis_jax.load(folder)
    assert f"Resuming from step {step}." in resume(home, folder)
    np.testing.assert_equal(weights(folder), weights(run))


def test_kill_at_random_moments(home, run, tmp_path):
    """With a save every other step, a kill is likely to land inside one."""
    rng, folder = random.Random(0), tmp_path / "run"
    for _ in range(2):
        process = start(*quick_command(home, folder), "--checkpoint-seconds", 0)
        wait_for(process, "Step ")
        time.sleep(rng.uniform(0, 0.5))
        process.kill()
        finish(process, -signal.SIGKILL)
    assert "Resuming" in resume(home, folder)
    np.testing.assert_equal(weights(folder), weights(run))


@pytest.mark.parametrize("victim", ["checkpoint.json", "the largest file"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(victim, home, run, unfinished):
    newest = unfinished / "checkpoints" / "240"
    path = (
        newest / victim if "." in victim else max(newest.rglob("*"), key=lambda p: p.stat().st_size)
    )
    path.write_bytes(path.read_bytes()[:50] + b"\0" + path.read_bytes()[51:])
    notices = resume(home, unfinished)
    assert "step 240 is damaged" in notices
    assert "Resuming from step 160" in notices
    np.testing.assert_equal(weights(unfinished), weights(run))


def test_a_run_resumes_on_more_devices(home, run, unfinished):
    shutil.rmtree(unfinished / "checkpoints" / "240")
    _, err = finish(start(*quick_command(home, unfinished), devices=3))
    assert "3 × cpu" in err
    assert "Resuming from step 160" in err
    for name, expected in weights(run).items():
        np.testing.assert_allclose(weights(unfinished)[name], expected, atol=5e-3, err_msg=name)


def test_a_full_disk_leaves_the_last_good_state(home, run, unfinished, monkeypatch):
    shutil.rmtree(unfinished / "checkpoints" / "240")

    def no_space(source, target):
        target.write(source.read(10))
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError) as error:
        patch.setattr(storage.shutil, "copyfileobj", no_space)
        resume(home, unfinished)
    assert "Free some space" in describe(error.value)
    assert "Resuming from step 160" in resume(home, unfinished)
    np.testing.assert_equal(weights(unfinished), weights(run))


def test_a_non_finite_loss_leaves_the_last_good_state(home, run, unfinished, monkeypatch):
    shutil.rmtree(unfinished / "checkpoints" / "240")
    advance = loop.Trainer._advance

    def poisoned(self, batch, requests):
        if self.step == 239:
            batch = batch._replace(pair=batch.pair * np.nan)
        return advance(self, batch, requests)

    with (
        monkeypatch.context() as patch,
        pytest.raises(NisError, match="stopped being finite at step 240"),
    ):
        patch.setattr(loop.Trainer, "_advance", poisoned)
        resume(home, unfinished)
    assert [path.name for path in (unfinished / "checkpoints").iterdir()] == ["160"]
    resume(home, unfinished)
    np.testing.assert_equal(weights(unfinished), weights(run))
