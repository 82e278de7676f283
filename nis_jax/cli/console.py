"""Results on stdout. Progress on stderr: a bar on a terminal, and plain lines anywhere else."""

import datetime
import json
import sys
import textwrap
import time
from typing import TYPE_CHECKING, Any, Self

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from nis_jax.runtime.monitor import Monitor, Status

if TYPE_CHECKING:
    from nis_jax.evaluation.tables import Table

SECONDS_BETWEEN_LINES = 10


def printable(text: str) -> str:
    """Users' text must not carry escape sequences to the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=1, allow_nan=False))


def print_tables(*tables: "Table") -> None:
    """Aligned text that is never cut or wrapped, whatever the terminal's width."""
    for table in tables:
        rows = [
            [printable(cell.replace("\n", " ")) for cell in row]
            for row in (table.header, *table.rows)
        ]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        print(printable(table.title))
        for row in rows:
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = [
                c + g if i < table.text_columns else g + c
                for i, (c, g) in enumerate(zip(row, gaps, strict=True))
            ]
            print("  ".join(cells).rstrip())
        print(textwrap.fill(printable(table.note), 90) + "\n" * bool(table.note), flush=True)


class ConsoleMonitor(Monitor):
    def __init__(self) -> None:
        self._bar: tuple[Progress, TaskID] | None = None
        self._last_line = -float("inf")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def notice(self, message: str) -> None:
        self._close_bar()
        print(printable(message), file=sys.stderr, flush=True)

    def status(self, status: Status) -> None:
        ndcg = "-" if status.validation_ndcg is None else f"{status.validation_ndcg:.4f}"
        left = datetime.timedelta(seconds=round(status.seconds_left))
        detail = (
            f"loss {status.loss:.3f}  val NDCG {ndcg}  "
            f"{status.pairs_per_second:,.0f} pairs/s  {left} left"
        )
        self._show("Step", status.step, status.steps, detail)

    def count(self, what: str, done: int, total: int) -> None:
        self._show(what, done, total, "")

    def _show(self, what: str, done: int, total: int, detail: str) -> None:
        line = f"{what} {done:,}/{total:,}  {detail}".rstrip()
        if sys.stderr.isatty():
            if self._bar is None:
                columns = BarColumn(), TextColumn("{task.description}", markup=False)
                progress = Progress(*columns, console=Console(stderr=True), refresh_per_second=4)
                progress.start()
                self._bar = progress, progress.add_task(line)
            self._bar[0].update(self._bar[1], description=line, completed=done, total=total)
        elif done == total or time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.notice(line)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar[0].stop()
            self._bar = None
