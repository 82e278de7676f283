"""What a train command does with a folder that already holds a run."""

import itertools
import json
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds
from etils import epath
from helpers import ROOT, Notices, weights
from quick import QUICK, fit, home, killed_at_step, write_log

import nis_jax
from nis_jax import NisError
from nis_jax.dataset.store import open_dataset
from nis_jax.runtime import storage
from nis_jax.serving.live import Files, LiveEngine
from nis_jax.training import run as training
from nis_jax.training.replacing import promote
from nis_jax.training.run_folder import RunFolder

RESEEDED = QUICK.updated({"training": {"seed": 1}})


def folder(path):
    return RunFolder(epath.Path(path))


def state(path):
    """The model's weights, with what evaluating it reads."""
    run = folder(path)
    assert run.has_its_dataset()
    return (
        nis_jax.load(path).params["item_table"].tobytes(),
        run.record()["history"],
        len(open_dataset(run.dataset()).sessions()),
        len(run.inherited_sessions()),
    )


@pytest.mark.usefixtures("new_weights_are_kept")
def test_a_run_replaced_from_itself_is_served_until_its_replacement_is_whole(home):
    run, current = home / "run", home / "current"
    current.symlink_to(run)
    (run / "baselines/lambdamart").mkdir(parents=True)
    before, live = state(run), LiveEngine(Files(str(run)), Notices())

    def command():
        return fit(current / "dataset", run, RESEEDED, init_from=str(current), overwrite=True)

    with killed_at_step(100):
        command()
    assert state(run) == before
    assert "Resuming from step 80" in command()

    assert state(run)[0] != before[0]
    assert folder(run).config().training.seed == 1
    assert folder(run).dataset() == epath.Path(run / "dataset")
    assert {path.name for path in run.iterdir()} == {
        *("run.json", "dataset", "model", "checkpoints", "curves", "ancestry")
    }
    live.look()
    live.look()
    assert live.engine.model.params["item_table"].tobytes() == state(run)[0]


def test_a_kill_at_any_point_of_the_swap_leaves_one_run_or_the_other(home, monkeypatch):
    run, grown = home / "run", write_log(home / "grown.csv", range(200))
    with monkeypatch.context() as patch:
        patch.setattr(training, "promote", lambda _: None)
        fit(grown, run, init_from=str(run), overwrite=True)
    old, new, left = state(run), state(run / "replacement"), {}

    def keep_what_a_kill_would_leave():
        # One for each state of the manifests. Those between are `test_storage`'s concern.
        names = ("run.json", "model.json", "dataset.json", "ancestry.json")
        manifests = tuple((path, path.read_text()) for name in names for path in run.rglob(name))
        if manifests not in left:
            ignore = shutil.ignore_patterns("checkpoints")
            left[manifests] = shutil.copytree(run, home / str(len(left)), ignore=ignore)

    with storage.guarded(epath.Path(run), keep_what_a_kill_would_leave):
        promote(folder(run))
    assert [each for each, _ in itertools.groupby(map(state, left.values()))] == [old, new]

    for killed in list(left.values()):
        assert "already finished" in fit(grown, killed, init_from=str(run))
        assert state(killed) == new
    sources = tfds.builder_from_directory(run / "dataset").as_data_source()
    assert len(sources["test"]) == 1


def test_overwrite_keeps_the_old_model_when_training_diverges_and_then_starts_afresh(home):
    run, wild = home / "run", QUICK.updated({"training": {"learning_rate": 1e30}})
    before = state(run)
    with pytest.raises(NisError, match="stopped being finite"):
        fit(home / "logs", run, wild, overwrite=True)
    assert state(run) == before

    write_log(home / "logs/second.csv", range(100, 120))
    with killed_at_step(0):
        fit(home / "logs", run, wild, overwrite=True)
    assert state(run) == before
    assert len(open_dataset(folder(run).replacement.dataset()).sessions()) == 120


def test_overwrite_refuses_input_that_it_would_remove(home):
    inside = write_log(home / "run/checkpoints/logs.csv")
    (home / "link.csv").symlink_to(inside)
    with pytest.raises(NisError, match="which --overwrite removes"):
        fit(home / "link.csv", home / "run", overwrite=True)


def test_a_run_resumes_without_its_parent_on_the_logs_that_it_started_with(home):
    def command(out, **options):
        return fit(home / "logs", home / out, init_from=str(home / "run"), **options)

    command("straight")
    with killed_at_step(0):
        command("second")
    shutil.rmtree(home / "run")
    write_log(home / "logs/second.csv", range(100, 120))
    with killed_at_step(100):
        command("second")
    said = command("second", overwrite=True)
    assert "goes on with the data that it started with" in said
    assert "Resuming from step 80" in said
    np.testing.assert_equal(weights(home / "second"), weights(home / "straight"))


def test_a_finished_run_is_not_up_to_date_with_grown_logs(home):
    with killed_at_step(0):
        fit(home / "logs", home / "second")
    shutil.copytree(home / "run/model", home / "second/model")
    assert "already finished" in fit(home / "logs", home / "second")
    write_log(home / "logs/second.csv", range(100, 120))
    with pytest.raises(NisError, match=r"a finished run with other data.* was 1 file.*now 2 file"):
        fit(home / "logs", home / "second")


def test_an_unfinished_run_refuses_other_logs_and_resumes_when_its_own_are_gone(home):
    with killed_at_step(0):
        fit(home / "logs", home / "second")
    with pytest.raises(NisError, match="a run with other data"):
        fit(write_log(home / "other.csv", range(50)), home / "second")
    shutil.rmtree(home / "logs")
    with killed_at_step(0):
        fit(home / "logs", home / "second")


def test_overwrite_starts_over_when_every_checkpoint_is_damaged(home):
    run, before = home / "run", weights(home / "run")
    shutil.rmtree(run / "model")
    for path in run.glob("checkpoints/*/arrays/_METADATA"):
        path.write_text("damaged")
    with pytest.raises(NisError, match=r"no intact checkpoint\. Pass --overwrite"):
        fit(home / "logs", run)
    assert "training starts over" in fit(home / "logs", run, overwrite=True)
    np.testing.assert_equal(weights(run), before)


def finished_child(home, name, parent, sessions, **options):
    """A run that was started from `parent`, with a model that saves training it."""
    with killed_at_step(0):
        logs = write_log(home / f"{name}.csv", sessions)
        fit(logs, home / name, init_from=str(home / parent), **options)
    shutil.copytree(home / name / "first-model", home / name / "model")
    return folder(home / name)


def minutes(sessions):
    return sorted((sessions["start"] // 1000 - 1_700_000_000) // 60)


def test_a_run_keeps_the_sessions_that_all_its_ancestors_saw(home):
    first = folder(home / "run")
    assert (first.knows_ancestors(), len(first.inherited_sessions())) == (True, 0)
    finished_child(home, "second", "run/model", range(100, 150), refit=True)
    shutil.rmtree(home / "run")
    third = finished_child(home, "third", "second", range(200, 250))
    shutil.rmtree(home / "second")

    sessions = third.inherited_sessions()
    assert minutes(sessions) == [*range(90), *range(100, 150)]
    assert list(sessions["session"]) == sorted(sessions["session"])
    assert third.knows_ancestors()
    assert {path.stat().st_mode & 0o077 for path in (home / "third/ancestry").iterdir()} == {0}


def test_the_ancestors_of_a_bare_model_stay_unknown(home):
    shutil.copytree(home / "run/model", home / "bare")
    assert not finished_child(home, "second", "bare", range(100, 150)).knows_ancestors()
    third = finished_child(home, "third", "second", range(200, 250))
    assert not third.knows_ancestors()
    assert minutes(third.inherited_sessions()) == list(range(100, 145))


def test_a_run_of_version_1_finds_its_ancestors_while_they_exist(tmp_path):
    for name, parent in (("first", None), ("second", str(tmp_path / "first"))):
        shutil.copytree(ROOT / "tests/fixtures/0.1.0/run", tmp_path / name)
        record = tmp_path / name / "run.json"
        record.write_text(json.dumps(json.loads(record.read_text()) | {"init_from": parent}))
    second = folder(tmp_path / "second")
    assert (second.knows_ancestors(), len(second.inherited_sessions())) == (True, 90)

    shutil.rmtree(tmp_path / "first")
    shutil.rmtree(tmp_path / "second/model")
    assert (second.knows_ancestors(), len(second.inherited_sessions())) == (False, 0)
    with killed_at_step(0):  # It gets as far as training, which has a checkpoint to go on from.
        fit(second.dataset(), second.path, second.config(), init_from=str(tmp_path / "first"))

    (tmp_path / "first").symlink_to(tmp_path / "second")
    assert not second.knows_ancestors()
