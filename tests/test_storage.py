import errno
import itertools
import os
import stat

import pytest
from etils import epath
from fake_gcs import bucket, store
from helpers import nis
from quick import survives, write_log

from nis_jax import NisError
from nis_jax.core.errors import describe
from nis_jax.dataset.store import open_dataset
from nis_jax.runtime import formats, locking, storage
from nis_jax.training.checkpoints import Validations
from nis_jax.training.curves import write_curves

OLD = {"kept": b"old", "dropped": b"old", "deep/kept": b"old"}
NEW = {"kept": b"new", "added": b"new", "deep/kept": b"new"}
THIRD = {"kept": b"third"}


@pytest.fixture(params=["local", "gs"])
def place(request, tmp_path, bucket):
    return bucket if request.param == "gs" else epath.Path(tmp_path)


def publish(files, folder):
    with storage.scratch() as staged:
        for name, data in files.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_bytes(data)
        formats.MODEL.publish(staged, folder, {})


def published(folder):
    manifest = formats.MODEL.read(folder)
    return {name: formats.MODEL.read_file(folder, manifest, name) for name in manifest["files"]}


def stored(folder):
    files = {}
    for path in folder.iterdir():
        if path.is_dir():
            files |= {f"{path.name}/{name}": data for name, data in stored(path).items()}
        elif path.name != "model.json":
            files[path.name] = path.read_bytes()
    return files


def test_a_kill_at_any_point_leaves_the_old_files_or_the_new(place):
    outcomes = []
    for changes in itertools.count():
        folder = place / str(changes)
        publish(OLD, folder)
        if survives(changes, folder, lambda folder=folder: publish(NEW, folder)):
            break
        outcomes.append(published(folder))
        publish(THIRD, folder)
        assert stored(folder) == THIRD
    assert [files for files, _ in itertools.groupby(outcomes)] == [OLD, NEW]
    assert stored(folder) == NEW


def test_a_reader_is_told_that_the_folder_was_replaced_under_it(place):
    publish(OLD, place / "model")
    manifest = formats.MODEL.read(place / "model")
    publish(NEW, place / "model")
    with pytest.raises(NisError, match="was replaced while it was being read"):
        formats.MODEL.read_file(place / "model", manifest, "kept")


def test_prepare_on_a_full_disk_keeps_the_old_dataset(tmp_path, monkeypatch):
    folder = tmp_path / "dataset"
    nis("prepare", write_log(tmp_path / "old.csv"), "--out", folder)
    before = stored(folder)

    def no_space(source, target):
        target.write(source.read(10))
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(storage.shutil, "copyfileobj", no_space)
    with pytest.raises(OSError) as error:
        nis("prepare", write_log(tmp_path / "new.csv", range(200)), "--out", folder, "--overwrite")
    assert "are intact" in describe(error.value)
    assert stored(folder) == before
    assert len(open_dataset(epath.Path(folder)).sessions()) == 100


def test_a_dataset_is_private_from_its_first_byte(tmp_path):
    folder, modes = tmp_path / "dataset", set()

    def look():
        files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]
        modes.update(stat.S_IMODE(path.stat().st_mode) for path in files)

    umask = os.umask(0o022)
    try:
        with storage.guarded(epath.Path(folder), look):
            for _ in range(2):
                nis("prepare", write_log(tmp_path / "logs.csv"), "--out", folder, "--overwrite")
        publish(NEW, epath.Path(tmp_path / "model"))
    finally:
        os.umask(umask)
    assert modes == {0o600}
    assert stat.S_IMODE((tmp_path / "model/kept").stat().st_mode) == 0o644


def test_a_writer_that_lost_its_lock_changes_nothing_and_leaves_the_new_lock(place, monkeypatch):
    folder = place / "run"
    monkeypatch.setattr(locking.time, "sleep", lambda _: None)
    monkeypatch.setattr(locking, "LEASE_SECONDS", 3600)  # Paused, it does not renew.
    with locking.locked(folder):
        publish(OLD, folder / "model")
        (folder / ".nis-partial.lock").write_text("successor")
        for change in (
            lambda: publish(NEW, folder / "model"),
            lambda: storage.remove(folder / "model"),
            lambda: formats.RUN.write(folder, {}),
            lambda: write_curves(Validations(), folder / "curves"),
        ):
            with pytest.raises(NisError, match="lost its lock"):
                change()
    assert stored(folder / "model") == OLD
    assert locking.holder(folder) == "successor"
