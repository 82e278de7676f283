"""The one TOML file that every command takes as `--config`."""

import tomllib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, TypeAlias

from etils import epath
from pydantic import BaseModel, ValidationError

from nis_jax.core.errors import NisError
from nis_jax.io.options import ReadOptions, first_given
from nis_jax.runtime import storage

PathOrTables: TypeAlias = epath.PathLike | Mapping[str, Any]


class _Table(BaseModel, extra="forbid", strict=True):
    pass


class HistoryTable(_Table):
    columns: dict[str, str | list[str]] = {}


class LogTable(HistoryTable):
    features: list[str] = []
    position_bias: bool = True


class CatalogTable(HistoryTable):
    features: list[str] = []
    search: list[str] = []
    filter: list[str] | None = None
    show: list[str] | None = None
    distinct: str | None = None


class ConfigFile(_Table):
    catalog: CatalogTable = CatalogTable()
    log: LogTable = LogTable()
    history: HistoryTable = HistoryTable()
    model: dict[str, Any] = {}
    training: dict[str, Any] = {}

    @classmethod
    def read(cls, given: PathOrTables | None) -> Self:
        """From a file, or from a dict with the same tables."""
        name = "config" if isinstance(given, Mapping) else given
        try:
            if given is None or isinstance(given, Mapping):
                config = cls.model_validate(dict(given or {}))
            else:
                config = cls.model_validate(
                    tomllib.loads(storage.read_bytes(given).decode("utf-8-sig"))
                )
            config.applied_to(ReadOptions())
        except ValidationError as error:
            raise NisError(f"{name}: {_in_words(error)}") from None
        except UnicodeDecodeError:
            raise NisError(f"{name} is not UTF-8 text, as TOML must be. Save it so.") from None
        except (NisError, tomllib.TOMLDecodeError) as error:
            raise NisError(f"{name}: {error}") from None
        return config

    def applied_to(self, options: ReadOptions) -> ReadOptions:
        options = options.with_columns("catalog", self.catalog.columns)
        options = options.with_columns("log", self.log.columns)
        return replace(
            options.with_columns("history", self.history.columns),
            catalog_features=self.catalog.features or options.catalog_features,
            catalog_search=self.catalog.search or options.catalog_search,
            log_features=self.log.features or options.log_features,
            position_bias=self.log.position_bias and options.position_bias,
            catalog_filter=first_given(self.catalog.filter, options.catalog_filter),
            catalog_show=first_given(self.catalog.show, options.catalog_show),
            catalog_distinct=first_given(self.catalog.distinct, options.catalog_distinct),
        )

    @property
    def changes(self) -> dict[str, Any]:
        """To a preset."""
        return {"model": self.model, "training": self.training}


def _in_words(error: ValidationError) -> str:
    fault = error.errors()[0]
    table, *rest = map(str, fault["loc"])
    if not rest:
        tables = ", ".join(f"[{name}]" for name in ConfigFile.model_fields)
        return f'"{table}" is outside the tables {tables}.'
    if fault["type"] == "extra_forbidden":
        settings = ", ".join(type(getattr(ConfigFile(), table)).model_fields)
        return f'[{table}] has no setting "{rest[0]}". It has {settings}.'
    return f"{rest[0]} in [{table}] is {fault['input']!r:.60}. {fault['msg']}."
