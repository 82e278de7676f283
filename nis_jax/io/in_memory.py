"""Arrow tables and data frames, given in place of files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import pyarrow as pa
import pyarrow.parquet as pq

from nis_jax.core.errors import NisError
from nis_jax.runtime import storage


class Frame(Protocol):
    """An Arrow table, a pandas or Polars data frame, or anything else that `pa.table` takes."""

    def __arrow_c_stream__(self) -> object: ...


@dataclass(frozen=True, eq=False)
class NamedFrame:
    name: str
    """What messages call it."""
    rows: pa.Table

    @classmethod
    def of(cls, frame: Frame, name: str) -> Self:
        try:
            return cls(name, pa.table(frame))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            cause = "; ".join(map(str, error.args)).rstrip(".")
            raise NisError(
                f"{name} cannot be read: {cause}. Expected a path, an Arrow table, or a data frame "
                "with one type in each column."
            ) from None

    def __str__(self) -> str:
        return self.name

    def checksum(self) -> str:
        with storage.scratch() as folder:
            self.write(folder / "table")
            return storage.checksum(folder / "table")

    def write(self, path: Path) -> None:
        """As Parquet, so that its values are read exactly as those of a file."""
        try:
            pq.write_table(self.rows, path)
        except pa.ArrowNotImplementedError as error:
            raise NisError(f"{self.name} cannot be read: {error}. Drop that column.") from None
