"""Reads a catalog for a trained model, in the way that training read its own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.io.config_file import ConfigFile, PathOrTables
from nis_jax.io.finding import PathOrFrame
from nis_jax.io.items import read_catalog
from nis_jax.io.options import ReadOptions


def newer_catalog(
    catalog: PathOrFrame | None,
    remembered: Mapping[str, Any],
    config: PathOrTables | None,
    given: ReadOptions | None = None,
) -> tuple[Catalog | None, dict[str, Any]]:
    """The catalog, and the settings that now hold. `remembered` fills in for the others."""
    earlier = ReadOptions(**remembered)
    options = ConfigFile.read(config).applied_to(given or ReadOptions()).after(earlier)
    if catalog is None:
        return None, options.settings()
    try:
        return read_catalog(catalog, options), options.settings()
    except NisError as error:
        # Nearly any bytes pass for cp1252, so a file that is UTF-8 now must be tried as that first.
        if "is not utf-8 text" not in str(error) or earlier.encoding == options.encoding:
            raise
    return read_catalog(catalog, replace(options, encoding=earlier.encoding)), options.settings()
