"""How to read logs."""

import codecs
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, TypeVar

from nis_jax.core.errors import NisError
from nis_jax.core.text import column_key
from nis_jax.features.signals import declared
from nis_jax.io.columns import CATALOG, HISTORY, LOG, Renamed

T = TypeVar("T")


@dataclass(frozen=True)
class ReadOptions:
    columns: Renamed = field(default_factory=dict)
    encoding: str = "utf-8"
    carry_clicks: bool = True
    """Whether a click also labels the earlier lists of its search."""
    catalog_features: list[str] = field(default_factory=list)
    catalog_search: list[str] = field(default_factory=list)
    catalog_filter: list[str] | None = None
    catalog_show: list[str] | None = None
    catalog_distinct: str | None = None
    """For these three, None leaves what a run remembers, and an empty value turns it off."""
    log_features: list[str] = field(default_factory=list)
    position_bias: bool = True
    """Whether clicks are corrected for the rank at which they fell."""
    optional: frozenset[str] = frozenset()
    """The keys of `columns` that an earlier run remembers, which a newer file need not have."""

    def __post_init__(self) -> None:
        for ours, theirs in self.columns.items():
            _check_column(ours, theirs)
        names = [declared(entry)[0] for entry in (*self.catalog_features, *self.log_features)]
        keys = list(map(column_key, names))
        for name, key in zip(names, keys, strict=True):
            if keys.count(key) > 1:
                raise NisError(f'"{name}" is in `features` twice. Give each column its own name.')
        try:
            codecs.lookup(self.encoding)
            "".encode(self.encoding)
        except LookupError:
            raise NisError(
                f'--encoding "{self.encoding}" is unknown. Try utf-16, cp1252 or latin-1.'
            ) from None

    def with_columns(self, kind: Literal["log", "catalog", "history"], columns: Renamed) -> Self:
        """Adds names for one kind of file alone. Those that it already has for that kind stay."""
        added = {f"{kind}.{ours}": theirs for ours, theirs in columns.items()}
        return replace(self, columns={**added, **self.columns})

    @property
    def catalog_fields(self) -> list[str]:
        """The catalog's own columns that are read."""
        features = [declared(entry)[0] for entry in self.catalog_features]
        served = [*(self.catalog_filter or ()), *(self.catalog_show or ()), self.catalog_distinct]
        always_read = set(map(column_key, CATALOG.names))
        own = [name for name in served if name and column_key(name) not in always_read]
        return list(dict.fromkeys([*features, *self.catalog_search, *own]))

    @property
    def log_fields(self) -> list[str]:
        return [declared(entry)[0] for entry in self.log_features]

    def after(self, earlier: Self) -> Self:
        """These options, with an earlier run's columns wherever they name none."""
        named = {ours.rpartition(".")[2] for ours in self.columns}
        remembered = {k: v for k, v in earlier.columns.items() if k.rpartition(".")[2] not in named}
        return replace(
            self,
            columns={**remembered, **self.columns},
            optional=frozenset(remembered),
            catalog_features=together(earlier.catalog_features, self.catalog_features),
            catalog_search=self.catalog_search or earlier.catalog_search,
            catalog_filter=first_given(self.catalog_filter, earlier.catalog_filter),
            catalog_show=first_given(self.catalog_show, earlier.catalog_show),
            catalog_distinct=first_given(self.catalog_distinct, earlier.catalog_distinct),
            log_features=together(earlier.log_features, self.log_features),
            position_bias=self.position_bias and earlier.position_bias,
        )

    def agrees_with(self, earlier: Self) -> bool:
        """Whether all that these options ask for was done when the files were read so."""
        usual, done = ReadOptions().settings(), earlier.settings()
        asked = {name: value for name, value in self.settings().items() if value != usual.get(name)}
        has_columns = asked.pop("columns", {}).items() <= earlier.columns.items()
        return has_columns and all(done.get(name) == value for name, value in asked.items())

    def settings(self) -> dict[str, Any]:
        """For JSON. `ReadOptions(**settings)` gives these options back."""
        settings = asdict(self)
        del settings["optional"]
        if self.position_bias:  # So that the settings of runs from before it are still equal.
            del settings["position_bias"]
        return {name: value for name, value in settings.items() if value not in ([], "", None)}


def first_given(now: T | None, earlier: T | None) -> T | None:
    return earlier if now is None else now


def together(earlier: list[str], now: list[str]) -> list[str]:
    """Each column once, spelled as it was first, since a model knows it by that name."""
    by_key = {column_key(declared(entry)[0]): entry for entry in (*now, *earlier)}
    return list(by_key.values())


def _check_column(ours: str, theirs: object) -> None:
    kind, _, name = ours.rpartition(".")
    anywhere = LOG.names | CATALOG.names | HISTORY.names
    known = {each.kind: each.names for each in (LOG, CATALOG, HISTORY)}.get(kind)
    if (name not in known) if known else (ours not in anywhere):
        raise NisError(f"--column {ours}=…: expected one of {', '.join(known or anywhere)}.")
    names = theirs if isinstance(theirs, list) else [theirs]
    if not names or not all(isinstance(each, str) and each for each in names):
        raise NisError(f"The column for {ours} is {theirs!r}; expected a name or a list of names.")
