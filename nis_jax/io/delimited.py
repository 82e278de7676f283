"""CSV and TSV.

DuckDB's sniffer silently misreads song titles. We know our column names, so the header line
gives the separator and the lines to skip, and the rest is read strictly.
"""

import csv
import itertools
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nis_jax.core.errors import NisError
from nis_jax.core.request import MAX_FIELD
from nis_jax.io.columns import Columns, Renamed
from nis_jax.io.database import literal
from nis_jax.io.sheet import MAX_LINE_BYTES, Sheet

SEPARATORS = ",\t;|"
HEADER_WITHIN = 50
_LINES_THAT_TELL = 1000
_BARE_OR_QUOTED = re.compile(r'[^"]*|"(?:[^"]|"")*"')


@dataclass(frozen=True)
class _Layout:
    name: str
    path: Path
    header_line: int
    separator: str
    columns: int
    quoted: bool
    backslashes: bool
    """Whether a quote inside a value is `\\"`, as Spark and MySQL write it."""

    def record_lines(self) -> Iterator[int]:
        """The line on which each record starts. Raises at the first malformed one."""
        with self.path.open(encoding="utf-8") as file:
            reader = csv.reader(
                itertools.islice(file, self.header_line, None),
                delimiter=self.separator,
                quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
                escapechar="\\" if self.backslashes else None,
                strict=True,
            )
            line = self.header_line + 1
            try:
                for row in reader:
                    if row and (len(row) < self.columns or any(row[self.columns :])):
                        raise NisError(
                            f"{self.name}, line {line}: {len(row)} fields; expected "
                            f"{self.columns}, as in the header. Complete or remove the line, and "
                            f"put double quotes around a value that holds {self.separator!r}."
                        )
                    if row:
                        yield line
                    line = self.header_line + reader.line_num + 1
            except csv.Error as error:
                cause = "a quote is not closed where its value ends"
                if "limit" in str(error):
                    cause = f"a value is longer than {MAX_FIELD:,} characters, or {cause}"
                raise NisError(
                    f'{self.name}, line {line}: {cause}. Write a quote inside a value as "".'
                ) from None

    def place(self, record: int) -> str:
        return f"line {next(itertools.islice(self.record_lines(), record - 1, None))}"

    def diagnose(self) -> None:
        for _ in self.record_lines():
            pass


def delimited_table(name: str, path: Path, schema: Columns, renamed: Renamed) -> Sheet:
    with path.open(encoding="utf-8") as file:
        lines = [file.readline(2**16) for _ in range(HEADER_WITHIN)]
    headers = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for number, line in enumerate(lines, start=1)
        for separator in SEPARATORS
        if line.strip()
    ]
    if not headers:
        raise NisError(f"{name} has no header in its first {HEADER_WITHIN} lines.")
    known = [len(schema.find(header, renamed)) for _, _, header in headers]
    if not max(known) and any(line.startswith('{"') for line in lines):
        raise NisError(f"{name}, line {headers[0][0]}: expected a JSON object. Remove the line.")
    if max(known):
        line, separator, header = headers[known.index(max(known))]
    else:
        line, separator, header = max(headers[: len(SEPARATORS)], key=lambda found: len(found[2]))

    backslashes = _escapes_with_backslash(path, separator)
    quoted = backslashes or separator != "\t" or _tsv_is_quoted(path, line, len(header))
    layout = _Layout(name, path, line, separator, len(header), quoted, backslashes)
    cells = [f"c{index}" for index in range(len(header))]
    quote = literal('"' if quoted else "")
    escape = literal("\\") if backslashes else quote
    columns = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
    rows = (
        f"read_csv({literal(path)}, auto_detect = false, header = false, skip = {line}, "
        f"delim = {literal(separator)}, columns = {{{columns}}}, quote = {quote}, "
        f"escape = {escape}, comment = '', strict_mode = true, hive_partitioning = false, "
        f"max_line_size = {MAX_LINE_BYTES}) WITH ORDINALITY"
    )
    source = f"(SELECT *, ordinality AS __record FROM {rows})"
    return Sheet(name, header, cells, source, layout.place, layout.diagnose)


def _escapes_with_backslash(path: Path, separator: str) -> bool:
    """Whether some line is a row only if `\\"` is a quote, and none only if it is not."""

    def row_of(inside_quotes: str) -> re.Pattern[str]:
        value = f'(?:"(?:{inside_quotes})*+"|[^"{separator}]*+)'
        return re.compile(f"{value}(?:[{separator}]{value})*+")

    doubled, escaped = row_of('[^"]|""'), row_of(r'[^"\\]|\\.')
    readings = {
        (bool(doubled.fullmatch(line)), bool(escaped.fullmatch(line)))
        for line in itertools.islice(_lines_with(path, b'\\"'), _LINES_THAT_TELL)
    }
    return (False, True) in readings and (True, False) not in readings


def _lines_with(path: Path, wanted: bytes) -> Iterator[str]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        found = data.find(wanted[:1])  # Looking for one byte is many times as fast.
        while found >= 0 and (found := data.find(wanted, found)) >= 0:
            data.seek(data.rfind(b"\n", 0, found) + 1)
            yield data.readline().decode().rstrip("\n")
            found = data.tell()


def _tsv_is_quoted(path: Path, header_line: int, columns: int) -> bool:
    """Spreadsheets quote TSV and databases do not, so `"Heroes" (Live)` needs telling apart.

    A file is unquoted if every line is a whole row and some quote breaks the rules of quoting.
    """
    stray_quote = False
    with path.open(encoding="utf-8") as file:
        for line in itertools.islice(file, header_line, None):
            if '"' in line:
                values = line.rstrip("\n").split("\t")
                if len(values) != columns:
                    return True
                stray_quote = stray_quote or not all(map(_BARE_OR_QUOTED.fullmatch, values))
    return not stray_quote
