"""The saved model: a folder of JSON and NumPy arrays that needs nothing outside itself."""

import io
import json
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from etils import epath
from flax import traverse_util

from nis_jax.core.catalog import UNKNOWN_INTENT, Catalog
from nis_jax.core.errors import NisError
from nis_jax.features import version_1
from nis_jax.features.compute import item_features
from nis_jax.features.counts import ClickCounts
from nis_jax.features.schema import quantiles, schema_as_json, schema_from_json
from nis_jax.features.taste import Taste
from nis_jax.features.vocabulary import Vocabulary
from nis_jax.model.config import ModelConfig
from nis_jax.model.model import Model
from nis_jax.runtime import formats, storage

if TYPE_CHECKING:
    from nis_jax.io.config_file import PathOrTables
    from nis_jax.io.finding import PathOrFrame
    from nis_jax.io.options import ReadOptions

FOLDER_IN_RUN = "model"
BUILT_IN_MODEL = epath.Path(__file__).parent / "pretrained"


def save(model: Model, folder: epath.Path) -> None:
    with storage.scratch() as staged:
        weights = traverse_util.flatten_dict(jax.device_get(model.params), sep="/")
        np.savez(staged / "weights.npz", allow_pickle=False, **weights)
        (staged / "vocabulary.json").write_text(json.dumps(asdict(model.vocabulary)))
        (staged / "catalog.json").write_text(json.dumps(model.catalog.as_json()))
        (staged / "counts.npz").write_bytes(model.counts.to_bytes())
        (staged / "taste.npz").write_bytes(model.taste.to_bytes())
        content = {
            "config": model.config.settings(),
            "features": schema_as_json(model.config.features),
            "saw_intents": model.saw_intents,
            "reading": dict(model.reading),
        }
        formats.MODEL.publish(staged, folder, content)


def load(
    run: epath.PathLike | None = None,
    catalog: "PathOrFrame | None" = None,
    config: "PathOrTables | None" = None,
    *,
    options: "ReadOptions | None" = None,
) -> Model:
    """Opens a run, or the `model` folder copied out of one. With no run, the built-in model.

    `catalog` is a file or table to use in place of the saved catalog. Items keep what was learned
    about their IDs, and new ones are scored from their text. It is read as training's was, except
    where `config`, a TOML file, or the command line's `options` say otherwise.
    """
    folder = BUILT_IN_MODEL if run is None else epath.Path(run)
    if formats.RUN.owns(folder):
        folder = folder / FOLDER_IN_RUN
        if not formats.MODEL.is_whole(folder):
            raise NisError(
                f"{run} has not finished training. Run its train command again to resume."
            )
    manifest = formats.MODEL.read(folder)

    def read(name: str) -> bytes:
        return formats.MODEL.read_file(folder, manifest, name)

    looked_up, settings = json.loads(read("vocabulary.json")), ModelConfig(**manifest["config"])
    if "features" in manifest:
        settings = replace(settings, features=schema_from_json(manifest["features"]))
        counts = ClickCounts.from_bytes(read("counts.npz"))
        taste = Taste.from_bytes(read("taste.npz"))
    else:
        settings, counts = (
            settings.reading(version_1.SCHEMA),
            version_1.click_counts(read("counts.npz")),
        )
        taste = Taste()
        looked_up["scales"] = {"popularity": looked_up.pop("popularity_quantiles")}
    with np.load(io.BytesIO(read("weights.npz")), allow_pickle=False) as weights:
        params = traverse_util.unflatten_dict(dict(weights), sep="/")

    reading = manifest["reading"] if "reading" in manifest else _reading_of(folder.parent)
    if catalog is None and config is None:
        items = Catalog(**json.loads(read("catalog.json")))
    else:
        from nis_jax.io.newer import newer_catalog  # Scoring must not need DuckDB.
        from nis_jax.io.roles import with_new_roles

        newer, reading = newer_catalog(catalog, reading, config, options)
        if newer is None:
            newer = with_new_roles(Catalog(**json.loads(read("catalog.json"))), reading)
        items = newer
    if catalog is not None:
        item_features(items, settings.features)  # A bad value stops it now, and not a search.
    model = Model(
        settings,
        jax.device_put(params),
        Vocabulary(**looked_up),
        items,
        counts,
        manifest.get("saw_intents", True),
        reading,
        taste,
    )
    return model if run is not None else _fitted_to_its_catalog(model)


def _fitted_to_its_catalog(model: Model) -> Model:
    """The built-in model has no scale for popularity until it is given a catalog."""
    popularity = quantiles(np.array(model.catalog.popularity, np.float64))
    vocabulary = replace(model.vocabulary, scales={"popularity": popularity})
    has_types = not len(model.catalog) or (model.catalog.intent != UNKNOWN_INTENT).any()
    return replace(model, vocabulary=vocabulary, saw_intents=bool(has_types))


def _reading_of(run: epath.Path) -> dict[str, Any]:
    """A model in format 1 does not say how its files were read, but the run around it does."""
    source = formats.RUN.read(run)["source"] if formats.RUN.is_whole(run) else {}
    return {name: source[name] for name in ("columns", "encoding") if name in source}
