"""A small log and a model with no encoder, for tests of a run's life that ignore its quality."""

import itertools
import random
import shutil
import tomllib
from contextlib import contextmanager

import pytest
from etils import epath
from helpers import Notices, built_once, write_csv

from nis_jax.dataset.data import Data
from nis_jax.runtime import storage
from nis_jax.training import loop
from nis_jax.training.config import DEFAULT
from nis_jax.training.run import train

SETTINGS = """
model = {encoder = "none", intent = false}
training = {steps = 240, batch_size = 32, validations = 3, item_min_clicks = 4}
"""
QUICK = DEFAULT.updated(tomllib.loads(SETTINGS))
TITLES = [f"{a} {b}" for a in ("Amber", "Blue", "Cold", "Dark") for b in ("Sky", "Road", "Rain")]


def write_log(path, sessions=range(100)):
    """Each session has one list of four items, a minute after the one before."""
    rows = [["session_id", "timestamp", "prefix", "rank", "item_id", "title", "click"]]
    for session in sessions:
        shown = random.Random(session).sample(TITLES, 4)
        wanted = min(shown)
        time = 1_700_000_000 + 60 * session
        for rank, item in enumerate(shown, 1):
            rows.append([session, time, wanted[:2], rank, item, item, int(item == wanted)])
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_csv(path, rows)


def fit(data, out, config=QUICK, **options):
    """Trains in this process, and returns what was said."""
    train(Data([str(data)]), out, config, said := Notices(), **options)
    return said.text


def _finished(folder):
    write_log(folder / "logs/first.csv")
    (folder / "quick.toml").write_text(SETTINGS)
    fit(folder / "logs", folder / "run")


@pytest.fixture
def home(tmp_path, tmp_path_factory):
    """A folder to change at will, with `logs`, `quick.toml` and a finished `run`."""
    return shutil.copytree(built_once(tmp_path_factory, "quick", _finished), tmp_path / "home")


def quick_command(home, out):
    """The command line that trained `home`'s run."""
    return "train.py", home / "run/dataset", "--out", out, "--config", home / "quick.toml"


class Killed(BaseException):
    pass


@contextmanager
def killed_at_step(step):
    """Training dies before that step. Step 0 is before anything is compiled."""
    advance = loop.Trainer._advance

    def die(*_):
        raise Killed

    def advance_or_die(trainer, *arguments):
        return die() if trainer.step == step else advance(trainer, *arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(loop.Trainer, "_advance", advance_or_die)
        if step == 0:
            patch.setattr(loop.Trainer, "__init__", die)
        yield


def survives(changes, folder, work):
    """Runs `work`, which dies once it has made that many changes. Says whether it ended first."""
    count = itertools.count()

    def check():
        if next(count) >= changes:
            raise Killed

    try:
        with storage.guarded(epath.Path(folder), check):
            work()
    except Killed:
        return False
    return True
