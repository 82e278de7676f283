"""How to read logs."""

import codecs
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from nis_jax.errors import NisError
from nis_jax.logs.columns import CATALOG, LOG, Renamed


@dataclass(frozen=True)
class ReadOptions:
    columns: Renamed = field(default_factory=dict)
    encoding: str = "utf-8"
    carry_clicks: bool = True
    """Whether a click also labels the earlier lists of its search."""

    def __post_init__(self) -> None:
        for ours, theirs in self.columns.items():
            _check_column(ours, theirs)
        try:
            codecs.lookup(self.encoding)
            "".encode(self.encoding)
        except LookupError:
            raise NisError(
                f'--encoding "{self.encoding}" is unknown. Try utf-16, cp1252 or latin-1.'
            ) from None

    def with_columns(self, kind: Literal["log", "catalog"], columns: Renamed) -> Self:
        """Adds names for one kind of file alone. Those that it already has for that kind stay."""
        added = {f"{kind}.{ours}": theirs for ours, theirs in columns.items()}
        return replace(self, columns={**added, **self.columns})

    def settings(self) -> dict[str, Any]:
        """For JSON. `ReadOptions(**settings)` gives these options back."""
        return asdict(self)


def _check_column(ours: str, theirs: object) -> None:
    kind, _, name = ours.rpartition(".")
    anywhere = LOG.names | CATALOG.names
    known = {LOG.kind: LOG.names, CATALOG.kind: CATALOG.names}.get(kind)
    if (name not in known) if known else (ours not in anywhere):
        raise NisError(f"--column {ours}=…: expected one of {', '.join(known or anywhere)}.")
    names = theirs if isinstance(theirs, list) else [theirs]
    if not names or not all(isinstance(each, str) and each for each in names):
        raise NisError(f"The column for {ours} is {theirs!r}; expected a name or a list of names.")
