"""How to read logs."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field

from nis_jax.errors import NisError
from nis_jax.logs.columns import CATALOG, LOG


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name for a column, and what the files call it."""
    encoding: str = "utf-8"
    carry_clicks: bool = True
    """Whether a click also labels the earlier lists of its search."""

    def __post_init__(self) -> None:
        known = LOG.names | CATALOG.names
        for name in self.columns:
            if name not in known:
                raise NisError(f"--column {name}=…: expected one of {', '.join(known)}.")
        try:
            codecs.lookup(self.encoding)
            "".encode(self.encoding)
        except LookupError:
            raise NisError(
                f'--encoding "{self.encoding}" is unknown. Try utf-16, cp1252 or latin-1.'
            ) from None
