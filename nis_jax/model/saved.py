"""The saved model: a folder of JSON and NumPy arrays that needs nothing outside itself."""

import io
import json
from dataclasses import asdict

import jax
import numpy as np
from etils import epath
from flax import traverse_util

from nis_jax import storage
from nis_jax.catalog import Catalog
from nis_jax.errors import NisError
from nis_jax.features.counts import ClickCounts
from nis_jax.features.vocabulary import Vocabulary
from nis_jax.model.config import ModelConfig
from nis_jax.model.model import Model

FOLDER_IN_RUN = "model"


def save(model: Model, folder: epath.Path) -> None:
    with storage.scratch() as staged:
        weights = traverse_util.flatten_dict(jax.device_get(model.params), sep="/")
        np.savez(staged / "weights.npz", allow_pickle=False, **weights)
        (staged / "vocabulary.json").write_text(json.dumps(asdict(model.vocabulary)))
        (staged / "catalog.json").write_text(json.dumps(model.catalog.columns()))
        (staged / "counts.npz").write_bytes(model.counts.to_bytes())
        content = {"config": model.config.settings(), "saw_intents": model.saw_intents}
        storage.MODEL.publish(staged, folder, content)


def load(run: epath.PathLike, catalog: epath.PathLike | None = None) -> Model:
    """Opens a run, or the `model` folder copied out of one.

    `catalog` is a file to use in place of the saved catalog. Items keep what was learned about
    their IDs, and new ones are scored from their text.
    """
    folder = epath.Path(run)
    if storage.RUN.owns(folder):
        folder = folder / FOLDER_IN_RUN
        if not storage.MODEL.is_whole(folder):
            raise NisError(
                f"{run} has not finished training. Run its train command again to resume."
            )
    manifest = storage.MODEL.read(folder)

    def read(name: str) -> bytes:
        return storage.MODEL.read_file(folder, manifest, name)

    if catalog is None:
        items = Catalog(**json.loads(read("catalog.json")))
    else:
        from nis_jax.logs.items import read_catalog  # Scoring must not need DuckDB.

        items = read_catalog(catalog)
    with np.load(io.BytesIO(read("weights.npz")), allow_pickle=False) as weights:
        params = traverse_util.unflatten_dict(dict(weights), sep="/")
    vocabulary = Vocabulary(**json.loads(read("vocabulary.json")))
    config, counts = ModelConfig(**manifest["config"]), ClickCounts.from_bytes(read("counts.npz"))
    saw_intents = manifest.get("saw_intents", True)
    return Model(config, jax.device_put(params), vocabulary, items, counts, saw_intents)
