"""What is searched, as a command line names it."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from etils import epath

from nis_jax.io.options import ReadOptions
from nis_jax.model.model import Model
from nis_jax.model.saved import BUILT_IN_MODEL, FOLDER_IN_RUN, load
from nis_jax.runtime import formats, storage
from nis_jax.search.engine import Engine
from nis_jax.search.rules import Rules


class Files(NamedTuple):
    """What is served, and how the command line says to read it."""

    run: str | None = None
    catalog: str | None = None
    config: str | None = None
    options: ReadOptions | None = None
    rules: str | None = None
    cache: bool = True

    def opened(self, compiled: bool = False) -> Engine:
        """`compiled` readies the model's every shape, on another core, while the index is built."""
        rules = Rules.read(self.rules) if self.rules else None
        model = load(self.run, self.catalog, self.config, options=self.options)
        with ThreadPoolExecutor(1) as beside:
            compiling = beside.submit(model.compile if compiled else lambda: None)
            engine = Engine(model, self.cache)
            compiling.result()
        return engine if rules is None else engine.with_rules(rules)

    def model_folder(self) -> epath.Path:
        run = BUILT_IN_MODEL if self.run is None else epath.Path(self.run)
        return run / FOLDER_IN_RUN if formats.RUN.owns(run) else run

    def model_name(self) -> str:
        name = "built-in" if self.run is None else storage.resolved(self.run).name
        return f"{name}@{storage.checksum(formats.MODEL.manifest(self.model_folder()))[-8:]}"

    def history_options(self, model: Model) -> ReadOptions:
        """A history file is read as the command line says, or else as the model's was."""
        return (self.options or ReadOptions()).after(ReadOptions(**model.reading))


@contextmanager
def writable_cache() -> Iterator[None]:
    """A container's user may have no home, or a read-only one. A temporary folder then serves."""
    try:
        storage.cache_folder().mkdir(parents=True, exist_ok=True)
        is_writable = os.access(storage.cache_folder(), os.W_OK)
    except (OSError, RuntimeError):
        is_writable = False
    with storage.scratch() as scratch:
        if not is_writable:
            os.environ["XDG_CACHE_HOME"] = str(scratch)
        yield
