"""A dataset as a TFDS folder in ArrayRecord format.

One record holds a block of lists, column by column: a record for each list is hundreds of times
slower. Each block is a shard of its own, so a host fetches only the blocks that it trains on.
"""

import functools
import io
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from etils import epath

from nis_jax import storage
from nis_jax.catalog import Catalog
from nis_jax.dataset.dataset import Chained, Dataset, Statistics, Summary
from nis_jax.features.counts import COUNTS, ClickCounts
from nis_jax.features.lists import COLUMN_TYPES, Blocks, Lists

_NAME = "nis_lists"
_NUMERIC = {name: kind for name, kind in COLUMN_TYPES.items() if name != "prefix"}
_FEATURES = tfds.features.FeaturesDict(
    {
        name: tfds.features.Tensor(shape=(None,), dtype=kind, encoding="bytes")
        for name, kind in (_NUMERIC | {"prefix_utf8": np.uint8, "prefix_length": np.int32}).items()
    }
)
_TFDS_METADATA = ("dataset_info.json", "features.json")


def write_dataset(dataset: Dataset, folder: epath.Path) -> None:
    with storage.scratch() as staged:
        # TFDS cannot open a split that is empty.
        splits = dataset.splits | ({"engine": dataset.engine} if dataset.engine.sizes else {})
        infos = [_write_split(staged, name, blocks) for name, blocks in splits.items()]
        tfds.folder_dataset.write_metadata(
            data_dir=staged,
            features=_FEATURES,
            split_infos=infos,
            check_data=False,
            description="Instant-search candidate lists. One example is a block of lists.",
        )
        statistics = dataset.statistics
        items = dataset.catalog.columns() | {
            "shown": statistics.shown.tolist(),
            "clicks": statistics.clicks.tolist(),
        }
        (staged / "items.json").write_text(json.dumps(items))
        for name in ("before_test", "everything"):
            (staged / f"counts-{name}.npz").write_bytes(dataset.counts(name).to_bytes())
        np.save(staged / "sessions.npy", dataset.sessions(), allow_pickle=False)
        content = {
            "summary": asdict(dataset.summary),
            "alphabet": statistics.alphabet,
            "block_sizes": {name: list(blocks.sizes) for name, blocks in splits.items()},
        }
        storage.DATASET.publish(staged, folder, content)


def open_dataset(folder: epath.Path) -> Dataset:
    manifest = storage.DATASET.read(folder)
    read = functools.partial(storage.DATASET.read_file, folder, manifest)
    items = json.loads(read("items.json"))
    statistics = Statistics(
        manifest["alphabet"], *(np.array(items.pop(k)) for k in ("shown", "clicks"))
    )
    with storage.scratch() as local:  # Given a gs:// path, TFDS would need TensorFlow.
        for name in _TFDS_METADATA:
            (local / name).write_bytes(read(name))
        info = tfds.builder_from_directory(local).info
    splits: dict[str, Blocks] = {
        name: _Shards(folder, manifest, info.features, info.splits[name].filenames, sizes)
        for name, sizes in manifest["block_sizes"].items()
    }

    return Dataset(
        splits,
        splits.pop("engine", Chained([])),
        Catalog(**items),
        statistics,
        Summary(**manifest["summary"]),
        counts=lambda name: ClickCounts.from_bytes(read(f"counts-{name}.npz")),
        sessions=lambda: np.load(io.BytesIO(read("sessions.npy"))),
    )


def _write_split(staged: Path, split: str, blocks: Blocks) -> tfds.core.SplitInfo:
    shards, size = len(blocks.sizes), 0
    for index in range(shards):
        columns = blocks.block(index).columns()
        prefixes, columns["counts"] = columns.pop("prefix"), columns["counts"].ravel()
        columns["prefix_utf8"] = np.frombuffer("".join(prefixes).encode(), np.uint8)
        columns["prefix_length"] = np.array(list(map(len, prefixes)), np.int32)
        path = staged / f"{_NAME}-{split}.array_record-{index:05}-of-{shards:05}"
        writer = ArrayRecordWriter(os.fspath(path), "group_size:1,zstd:1")
        writer.write(_FEATURES.serialize_example(columns))
        writer.close()
        size += path.stat().st_size
    return tfds.core.SplitInfo(name=split, shard_lengths=[1] * shards, num_bytes=size)


@dataclass(frozen=True)
class _Shards:
    folder: epath.Path
    manifest: dict[str, Any]
    features: tfds.features.FeaturesDict
    names: list[str]
    sizes: list[int]

    def block(self, index: int) -> Lists:
        with storage.scratch() as local:
            shard = local / "shard"
            shard.write_bytes(
                storage.DATASET.read_file(self.folder, self.manifest, self.names[index])
            )
            reader = ArrayRecordReader(os.fspath(shard))
            [record] = reader.read_all()  # Unlike `read`, it lets other threads run.
            columns = self.features.deserialize_example_np(record)
            reader.close()
        columns["counts"] = columns["counts"].reshape(-1, len(COUNTS))
        joined = columns["prefix_utf8"].tobytes().decode()
        ends = np.cumsum(columns["prefix_length"]).tolist()
        prefix = [joined[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        return Lists(np.array(prefix, object), **{name: columns[name] for name in _NUMERIC})
