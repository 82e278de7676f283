"""The default model beside PMIP and LambdaMART, in simulated worlds that it was not tuned on."""

import argparse
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from catalogs import add_catalog_option, catalog_file

from nis_jax.core.catalog import Catalog
from nis_jax.dataset.data import Data
from nis_jax.evaluation.evaluate import Options, predict, summarize
from nis_jax.io.items import read_catalog
from nis_jax.runtime import devices
from nis_jax.runtime.monitor import Monitor
from nis_jax.simulation.sessions import simulate
from nis_jax.simulation.world import World
from nis_jax.training.config import DEFAULT
from nis_jax.training.run import train

OTHER = World(seed=1)
WORLDS = {  # Sessions, the world, and the catalog.
    "small": (2000, OTHER, "catalog"),
    "typos-flat": (4000, replace(OTHER, typo_rate=0.2, skew=0.6), "catalog"),
    "drift-steep": (4000, replace(OTHER, drift=0.8, skew=1.3), "catalog"),
    "no-popularity": (4000, OTHER, "no popularity"),
    "300-tracks": (4000, OTHER, "300 tracks"),
}


def catalog_for(kind: str, catalog: Catalog) -> Catalog:
    if kind == "no popularity":  # The logging ranker falls back on the title's length.
        return replace(catalog, popularity=[None] * len(catalog))
    if kind == "300 tracks":
        tracks = [i for i, kind in enumerate(catalog.type) if kind == "track"][:300]
        return Catalog.of(catalog[i]._replace(creator="") for i in tracks)
    return catalog


def main(out: Path, names: list[str], catalog_path: str | None) -> None:
    devices.configure_process()
    whole = read_catalog(catalog_file(catalog_path, out))
    for name in names or WORLDS:
        (sessions, world, kind), folder = WORLDS[name], out / name
        catalog, logs = catalog_for(kind, whole), folder / "logs.parquet"
        if not logs.exists():
            simulate(catalog, logs, sessions=sessions, seed=1, world=world)
            pq.write_table(pa.table(catalog.columns()), folder / "catalog.parquet")
        source = Data([str(logs)], str(folder / "catalog.parquet"))
        runs = {"default": DEFAULT}
        if world.drift > OTHER.drift:
            runs["no-recent-counts"] = DEFAULT.updated({"model": {"recent_counts": False}})
        for run, config in runs.items():
            train(source, folder / run, config, Monitor())
        options = Options([str(folder / run) for run in runs], baselines=["lambdamart", "pmip"])
        result = summarize(predict(options, Monitor()))
        figures = [
            f"{ranker} {own['ndcg@10']:.4f}"
            + (f" (p {own['p']['ndcg@10']:.3f})" if "p" in own else "")
            for ranker, own in result["rankers"].items()
        ]
        print(f"{name}, {result['lists']:,} test lists: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="Logs and runs are kept. Use one for each catalog.")
    parser.add_argument("worlds", nargs="*", help=f"Default: {', '.join(WORLDS)}.")
    add_catalog_option(parser)
    given = parser.parse_args()
    main(given.out, given.worlds, given.catalog)
