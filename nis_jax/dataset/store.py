"""A dataset as a TFDS folder in ArrayRecord format.

One record holds a block of lists, column by column: a record for each list is hundreds of times
slower. Each block is a shard of its own, so a host fetches only the blocks that it trains on.
"""

import functools
import io
import itertools
import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from etils import epath

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.history import Plays
from nis_jax.core.lists import COLUMN_TYPES, Blocks, Lists
from nis_jax.dataset.dataset import KEPT_COUNTS, Chained, Dataset, Statistics, Summary
from nis_jax.features import version_1
from nis_jax.features.counts import ClickCounts
from nis_jax.features.schema import quantiles, schema_as_json, schema_from_json
from nis_jax.features.taste import Embeddings
from nis_jax.runtime import formats, storage

_NAME = "nis_lists"
_TEXT = [name for name, kind in COLUMN_TYPES.items() if kind is object]
_TFDS_METADATA = ("dataset_info.json", "features.json")


def write_dataset(dataset: Dataset, folder: epath.Path) -> None:
    with storage.scratch() as staged:
        # TFDS cannot open a split that is empty.
        splits = dataset.splits | (
            {"engine": dataset.retrieved_again} if dataset.retrieved_again.sizes else {}
        )
        layout = _layout([blocks.block(0) for blocks in splits.values()])
        infos = [_write_split(staged, name, blocks, layout) for name, blocks in splits.items()]
        tfds.folder_dataset.write_metadata(
            data_dir=staged,
            features=layout,
            split_infos=infos,
            check_data=False,
            description="Instant-search candidate lists. One example is a block of lists.",
        )
        statistics = dataset.statistics
        items = dataset.catalog.as_json() | {
            "listed": dataset.listed.tolist(),
            "shown": statistics.shown.tolist(),
            "clicks": statistics.clicks.tolist(),
            "scales": statistics.scales,
        }
        (staged / "items.json").write_text(json.dumps(items))
        for name in KEPT_COUNTS:
            (staged / f"counts-{name}.npz").write_bytes(dataset.counts(name).to_bytes())
        np.save(staged / "sessions.npy", dataset.sessions(), allow_pickle=False)
        for name, data in dataset.embeddings.to_files().items():
            (staged / name).write_bytes(data)
        plays = dataset.plays()
        np.savez(staged / "plays.npz", **{f.name: getattr(plays, f.name) for f in fields(plays)})
        content = {
            "summary": asdict(dataset.summary),
            "alphabet": statistics.alphabet,
            "features": schema_as_json(statistics.schema),
            "block_sizes": {name: list(blocks.sizes) for name, blocks in splits.items()},
        }
        formats.DATASET.publish(staged, folder, content)


def open_dataset(folder: epath.Path) -> Dataset:
    manifest = formats.DATASET.read(folder)
    read = functools.partial(formats.DATASET.read_file, folder, manifest)
    items = json.loads(read("items.json"))
    shown, clicks = np.array(items.pop("shown")), np.array(items.pop("clicks"))
    if "features" in manifest:
        schema, scales = schema_from_json(manifest["features"]), items.pop("scales")
        listed = np.array(items.pop("listed"), bool)
        embeddings = Embeddings.from_files(read)
        as_counts, as_lists = ClickCounts.from_bytes, Lists.from_columns
    else:
        popularity = np.array(items["popularity"], np.float64)[shown[0] > 0]
        schema, scales = version_1.SCHEMA, {"popularity": quantiles(popularity)}
        listed = np.ones(shown.shape[1], bool)
        embeddings = Embeddings()
        as_counts, as_lists = version_1.click_counts, version_1.block
    with storage.scratch() as local:  # Given a gs:// path, TFDS would need TensorFlow.
        for name in _TFDS_METADATA:
            (local / name).write_bytes(read(name))
        info = tfds.builder_from_directory(local).info
    splits: dict[str, Blocks] = {
        name: _Shards(read, as_lists, info.features, info.splits[name].filenames, sizes)
        for name, sizes in manifest["block_sizes"].items()
    }

    def counts(name: str) -> ClickCounts:
        if f"counts-{name}.npz" not in manifest["files"]:
            raise NisError(f"{folder} is too old to hold the counts {name}. Prepare it again.")
        return as_counts(read(f"counts-{name}.npz"))

    def plays() -> Plays:
        if "plays.npz" not in manifest["files"]:
            return Plays()
        with np.load(io.BytesIO(read("plays.npz"))) as file:
            return Plays(**file)

    return Dataset(
        splits,
        splits.pop("engine", Chained([])),
        Catalog(**items),
        listed,
        Statistics(manifest["alphabet"], shown, clicks, schema, scales),
        Summary(**manifest["summary"]),
        counts=counts,
        sessions=lambda: np.load(io.BytesIO(read("sessions.npy"))),
        embeddings=embeddings,
        plays=plays,
    )


def _layout(examples: list[Lists]) -> tfds.features.FeaturesDict:
    """Every column that any of the lists have."""
    columns = _stored(Lists.concatenate([lists.span(0, 1) for lists in examples]))
    return tfds.features.FeaturesDict(
        {
            name: tfds.features.Tensor(shape=(None, *x.shape[1:]), dtype=x.dtype, encoding="bytes")
            for name, x in columns.items()
        }
    )


def _stored(lists: Lists) -> dict[str, np.ndarray]:
    """Text is one run of UTF-8, with each value's length in characters."""
    columns = {quote(name, safe=""): values for name, values in lists.columns().items()}
    for name in _TEXT:
        texts = columns.pop(name)
        columns[f"{name}_utf8"] = np.frombuffer("".join(texts).encode(), np.uint8)
        columns[f"{name}_length"] = np.array(list(map(len, texts)), np.int32)
    return columns


def _restored(stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A column with no rows is one that the block does not have."""
    columns = {unquote(name): x for name, x in stored.items() if len(x) or "." not in name}
    for name in _TEXT:
        if f"{name}_utf8" in columns:
            joined = columns.pop(f"{name}_utf8").tobytes().decode()
            edges = itertools.pairwise([0, *np.cumsum(columns.pop(f"{name}_length")).tolist()])
            columns[name] = np.array([joined[start:end] for start, end in edges], object)
    return columns


def _write_split(
    staged: Path, split: str, blocks: Blocks, layout: tfds.features.FeaturesDict
) -> tfds.core.SplitInfo:
    shards, size = len(blocks.sizes), 0
    absent = {name: np.empty((0, *each.shape[1:]), each.np_dtype) for name, each in layout.items()}
    for index in range(shards):
        path = staged / f"{_NAME}-{split}.array_record-{index:05}-of-{shards:05}"
        writer = ArrayRecordWriter(os.fspath(path), "group_size:1,zstd:1")
        writer.write(layout.serialize_example(absent | _stored(blocks.block(index))))
        writer.close()
        size += path.stat().st_size
    return tfds.core.SplitInfo(name=split, shard_lengths=[1] * shards, num_bytes=size)


@dataclass(frozen=True)
class _Shards:
    read: Callable[[str], bytes]
    as_lists: Callable[[dict[str, np.ndarray]], Lists]
    layout: tfds.features.FeaturesDict
    names: list[str]
    sizes: list[int]

    def block(self, index: int) -> Lists:
        with storage.scratch() as local:
            shard = local / "shard"
            shard.write_bytes(self.read(self.names[index]))
            reader = ArrayRecordReader(os.fspath(shard))
            [record] = reader.read_all()  # Unlike `read`, it lets other threads run.
            stored = self.layout.deserialize_example_np(record)
            reader.close()
        return self.as_lists(_restored(stored))
