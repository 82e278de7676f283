import csv
import fcntl
import functools
import json
import os
import random
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import httpx2
import jax
import numpy as np
from typer.testing import CliRunner

from nis_jax.cli.main import build_app
from nis_jax.core.lists import Lists, read_range
from nis_jax.features.vocabulary import ItemTable
from nis_jax.io.items import read_catalog
from nis_jax.runtime.monitor import Monitor
from nis_jax.simulation.invented import invented_catalog
from nis_jax.training.config import DEFAULT

ROOT = Path(__file__).parent.parent
TINY = DEFAULT.updated(
    {"training": {"steps": 240, "batch_size": 32, "validations": 3, "item_min_clicks": 8}}
)


@functools.cache
def small_catalog():
    return read_catalog(invented_catalog(2500))


def built_once(tmp_path_factory, name, build):
    """A folder that `build` fills once for the whole suite, however many workers there are."""
    folder = shared_folder(tmp_path_factory) / name
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.with_suffix(".built").exists():
            folder.mkdir(exist_ok=True)
            build(folder)
            folder.with_suffix(".built").touch()
    return folder


def shared_folder(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


def copy_released_run(folder):
    """A tiny finished run of 66 items, for tests that need no training."""
    return Path(shutil.copytree(ROOT / "tests/fixtures/0.1.0/run", folder / "run"))


def write_csv(path, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return path


def write_catalog(path, catalog):
    return write_csv(path, [list(catalog.columns()), *(catalog[i] for i in range(len(catalog)))])


def make_lists(labels, **columns):
    """Lists with these labels, each in a session of its own unless `columns` says otherwise."""
    flat = np.array([label for each in labels for label in each], bool)
    made = {
        "prefix": ["a"] * len(labels),
        "session": np.arange(len(labels)),
        "intent": np.zeros(len(labels)),
        "length": list(map(len, labels)),
        "item": [index for each in labels for index in range(len(each))],
        "clicked": flat,
        "label": flat,
    }
    return Lists.of(**made | columns)


def count(lists, name):
    """A count feature as a number of people, for each pair."""
    if name in lists.pair_features:
        return np.expm1(lists.pair_features[name].astype(float))
    return np.expm1(lists.request_features[name].astype(float))[lists.owner]


def fitted(config, dataset):
    """The config with the dataset's features, and the table of items that goes with it."""
    model = config.model.reading(dataset.statistics.schema)
    table = ItemTable.of(dataset.catalog, dataset.vocabulary(), model.features)
    return replace(config, model=model), table


def random_like(params):
    """Weights of those shapes, none of them 0 or 1, which could hide a fault. Nothing compiles."""
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        name = jax.tree_util.keystr(path)
        is_matrix = leaf.ndim > 1 and "embedding" not in name and "item_table" not in name
        spread = leaf.shape[0] ** -0.5 if is_matrix else 0.3
        return np.float32(rng.normal("scale" in name, spread, leaf.shape))

    return jax.tree.map_with_path(draw, params)


@contextmanager
def optimized():
    """Programs compile and run at about their usual speeds. It pays from about 100 steps on."""
    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", False)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", before)


def whole(blocks):
    return read_range(blocks, 0, sum(blocks.sizes))


class Notices(Monitor):
    def __init__(self):
        self.text = ""

    def notice(self, message):
        self.text += message + "\n"


def nis(*arguments):
    """Runs a command in this process. A NisError comes through as itself."""
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


def start(*arguments, devices=1, env=None, **options):
    """Starts Python in a process of its own, with that many simulated devices."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **{"cwd": ROOT} | options,
    )


def finish(process, code=0):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == code, err
    assert "Traceback" not in err, err
    return out, err


def weights(run):
    with np.load(Path(run) / "model" / "weights.npz") as file:
        return dict(file)


def tiny_command(world, out, *data):
    """The command line for `TINY`."""
    return "train.py", *(data or [world / "dataset"]), "--out", out, "--config", world / "tiny.toml"


def wait_for(process, beginning):
    """Reads stderr up to a line that starts so."""
    lines = []
    for line in process.stderr:
        if line.startswith(beginning):
            return line
        lines.append(line)
    raise AssertionError("".join(lines))


RANGES = [
    (0, 0x250),
    (0x300, 0x530),
    (0x1E00, 0x2200),
    (0x3000, 0x3200),
    (0xAC00, 0xAD00),
    (0xFF00, 0xFFEF),
    (0x1F600, 0x1F650),
]


def random_texts(count=3000):
    rng = random.Random(0)
    for _ in range(count):
        yield "".join(chr(rng.randrange(*rng.choice(RANGES))) for _ in range(rng.randrange(8)))


@contextmanager
def serving(run, *options, **process_options):
    """A client of `nis serve` on a free port, and the server's process."""
    with start("-m", "nis_jax", "serve", run, "--port", 0, *options, **process_options) as process:
        try:
            address = re.search(r"http://\S+", wait_for(process, "Serving"))[0]
            with httpx2.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield client, process
        finally:
            process.kill()


def type_and_click(client, session, text, choose):
    """`choose` picks a place in the last list."""
    for end in range(1, len(text) + 1):
        found = client.get("/search", params={"q": text[:end], "session_id": session}).json()
    place = choose([hit["item_id"] for hit in found["hits"]])
    click = click_on(found, text, place)
    assert client.post("/click", json=click).status_code == 204
    return click["item_id"]


def click_on(found, text, place=0):
    """The body of a click on one of the hits that `/search` gave."""
    click = {name: found[name] for name in ("session_id", "request_id")}
    return click | {"q": text, "item_id": found["hits"][place]["item_id"], "rank": place + 1}


def logged_rows(folder):
    files = sorted(Path(folder).glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
