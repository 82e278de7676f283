"""What naming your own columns gains, in a simulated world where country and freshness matter."""

import argparse
from pathlib import Path

from catalogs import add_catalog_option, catalog_table

import nis_jax
from nis_jax.runtime import devices

NAMED = {"catalog": {"features": ["language", "release_date"]}, "log": {"features": ["country"]}}


def write_world(out: Path, catalog_path: str | None, items: int, sessions: int) -> None:
    import pyarrow.parquet as pq

    from nis_jax.simulation.fields import read_with_fields
    from nis_jax.simulation.sessions import simulate
    from nis_jax.simulation.world import World

    out.mkdir(parents=True, exist_ok=True)
    pq.write_table(catalog_table(catalog_path, items), out / "catalog.parquet")
    catalog = read_with_fields(str(out / "catalog.parquet"))
    world = World(home_language=0.7, freshness=30)
    simulate(catalog, out / "logs.parquet", sessions=sessions, world=world)


def main(out: Path, catalog_path: str | None, items: int, sessions: int, split: str) -> None:
    devices.configure_process()
    logs, catalog = out / "logs.parquet", out / "catalog.parquet"
    if not logs.exists():
        write_world(out, catalog_path, items, sessions)
    # Both runs get one dataset, so that they can be compared on its validation split too.
    runs = {"named": NAMED, "unnamed": NAMED | {"model": {"signals": False}}}
    for name, config in runs.items():
        nis_jax.train(logs, catalog=catalog, config=config, out=out / name, quiet=True)
    folders = [out / name for name in runs]
    result = nis_jax.evaluate(folders, baselines="lambdamart", split=split, quiet=True)

    print(f"NDCG@10 on {result['lists']:,} {split} lists, with p against the first:")
    for name, own in result["rankers"].items():
        p = f"  p {own['p']['ndcg@10']:.4f}" if "p" in own else ""
        print(f"  {name:<12} {own['ndcg@10']:.4f}{p}")
    for name, own in result["signals"].items():
        print(f"  {name} is worth {own['ndcg@10']:+.4f}  p {own['p']:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="Logs and runs are kept. Use one for each size.")
    parser.add_argument("--items", type=int, default=20_000, help="Of the invented catalog.")
    parser.add_argument("--sessions", type=int, default=12_000)
    parser.add_argument("--split", choices=["test", "validation"], default="test")
    add_catalog_option(parser)
    given = parser.parse_args()
    main(given.out, given.catalog, given.items, given.sessions, given.split)
