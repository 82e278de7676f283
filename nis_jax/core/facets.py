"""A catalog's columns as arrays: which items have a value, and which are versions of one thing."""

import array
import heapq
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Int

from nis_jax.core.filters import comparable

Split = Callable[[str], list[str]]
_YES = frozenset({"true", "yes", "t", "y", "1"})
_NO = frozenset({"false", "no", "f", "n", "0"})
_NO_CELLS = np.zeros(0, np.int32)


def parts_of(cell: str) -> list[str]:
    return cell.split("|")


class _Numbering(dict[Any, int]):
    """Gives each key that it is asked for the next number."""

    def __missing__(self, key: Any) -> int:
        number = self[key] = len(self)
        return number


@dataclass(frozen=True)
class Facet:
    """Many items have the same cell, such as a list of markets, so each cell is read once."""

    cell: Int[np.ndarray, " items"]
    cells: int
    cells_with: Mapping[str, Int[np.ndarray, " some"]]
    written: Mapping[str, str]
    """How the catalog first spells each value."""
    is_boolean: bool
    """Only then is `no` the same as `false`. Elsewhere it may be Norway."""
    split: Split

    @classmethod
    def of(cls, column: Sequence[Any], split: Split = parts_of) -> Self:
        cells, spellings = _Numbering(), _Numbering()
        cell = np.fromiter(map(cells.__getitem__, column), np.int32, len(column))
        spelled, counts = array.array("i"), []
        for each in cells:
            parts = [] if each is None else split(str(each))
            spelled.extend(map(spellings.__getitem__, parts))
            counts.append(len(parts))

        values = _Numbering()
        value = np.array([values[comparable(each)] for each in spellings], np.int32)[spelled]
        holders = np.repeat(np.arange(len(cells), dtype=np.int32), counts)[np.argsort(value)]
        ends = np.cumsum(np.bincount(value, minlength=len(values)))
        cells_with = dict(zip(values, np.split(holders, ends), strict=False))
        cells_with.pop("", None)
        written = {comparable(each): each.strip() for each in reversed(spellings)}
        return cls(cell, len(cells), cells_with, written, cells_with.keys() <= _YES | _NO, split)

    def having(self, values: Iterable[str]) -> Bool[np.ndarray, " items"]:
        """The items with any of these values, which are `comparable`."""
        wanted = set(values)
        if self.is_boolean:
            wanted = wanted.union(*(same for same in (_YES, _NO) if same & wanted))
        passes = np.zeros(self.cells, bool)
        for value in wanted:
            passes[self.cells_with.get(value, _NO_CELLS)] = True
        return passes.take(self.cell)

    def commonest(self, count: int) -> list[str]:
        items = np.bincount(self.cell, minlength=self.cells)
        totals = {value: int(items[cells].sum()) for value, cells in self.cells_with.items()}
        best = heapq.nsmallest(count, totals, key=lambda value: (-totals[value], value))
        return [self.written[value] for value in best if totals[value]]

    def changed(self, kept: Bool[np.ndarray, " items"], added: Sequence[Any]) -> Self:
        new = self.of(added, self.split)
        joined = {
            value: np.append(self.cells_with.get(value, _NO_CELLS), self.cells + cells)
            for value, cells in new.cells_with.items()
        }
        return replace(
            self,
            cell=np.append(self.cell[kept], self.cells + new.cell),
            cells=self.cells + new.cells,
            cells_with=ChainMap(joined, self.cells_with),  # type: ignore[arg-type]
            written=ChainMap(self.written, new.written),  # type: ignore[arg-type]
            is_boolean=self.is_boolean if self.cells_with else new.is_boolean,
        )


@dataclass(frozen=True)
class Groups:
    """Items with the same value are one group. An item with no value is a group of its own."""

    of_item: Int[np.ndarray, " items"]
    count: int
    """Every group's number is below it."""
    number_of: Mapping[str, int]

    @classmethod
    def of(cls, column: Sequence[Any]) -> Self:
        return cls(np.zeros(0, np.int32), 0, {}).changed(np.zeros(0, bool), column)

    def changed(self, kept: Bool[np.ndarray, " items"], added: Sequence[Any]) -> Self:
        numbers, new = [], dict[str, int]()
        for own_number, cell in enumerate(added, start=self.count):
            value = "" if cell is None else str(cell).strip()
            if value in self.number_of:
                numbers.append(self.number_of[value])
            else:
                numbers.append(new.setdefault(value, own_number) if value else own_number)
        of_item = np.append(self.of_item[kept], np.array(numbers, np.int32))
        number_of = ChainMap(new, self.number_of) if self.number_of else new  # type: ignore[arg-type]
        return type(self)(of_item, self.count + len(added), number_of)

    def best_of_each(
        self, item: Int[np.ndarray, " n"], weight: np.ndarray
    ) -> Int[np.ndarray, " groups"]:
        """The places of each group's heaviest item, in order. Of equal weights, the earlier."""
        group = self.of_item[item]
        # A float that is not negative sorts as its bits do.
        merit = weight.astype(np.float32).view(np.int32).astype(np.int64) << 32
        merit -= np.arange(len(item))
        best = np.empty(self.count, np.int64)
        best[group] = merit
        np.maximum.at(best, group, merit)
        return np.flatnonzero(best[group] == merit)
