"""From a log to a dataset: candidates, labels, splits and statistics."""

import hashlib
import json
from collections import Counter
from dataclasses import replace

import numpy as np
from jaxtyping import Int

from nis_jax import hashing, text
from nis_jax.catalog import UNKNOWN_INTENT, Catalog
from nis_jax.dataset.candidates import engine_lists, retrieved
from nis_jax.dataset.counting import with_counts
from nis_jax.dataset.dataset import SESSION, SPLITS, Dataset, InMemory, Statistics, Summary
from nis_jax.errors import NisError
from nis_jax.features.lists import Blocks, Lists, changes, each_block
from nis_jax.logs.reader import Log
from nis_jax.logs.searches import labelled
from nis_jax.metrics.ranking import is_measurable
from nis_jax.retrieval.plain import PlainSearch

MIN_SESSIONS = 10
SINGLE_CANDIDATE_SHARE = 0.9
SMALLEST_BLOCK, MOST_BLOCKS = 4096, 1024


def labelled_lists(log: Log, carry_clicks: bool) -> tuple[Lists, bool]:
    """All the log's lists, and whether their candidates come from retrieval."""
    search = PlainSearch(log.catalog) if _lacks_candidates(log.parts) else None
    # A copy of each part keeps what labelling caches on it from piling up.
    parts = [
        retrieved(part, search.search, carry_clicks)
        if search
        else labelled(part, part, carry_clicks)
        for part in map(replace, log.parts)
    ]
    return Lists.concatenate(parts), search is not None


def prepare(log: Log, carry_clicks: bool = True, invented: bool = False) -> Dataset:
    """`invented` clicks teach how people type, but say nothing of what is popular."""
    lists, from_retrieval = labelled_lists(log, carry_clicks)
    log.parts.clear()  # At full scale, a second copy of the lists is gigabytes.
    log.tally.noted["lists with no known intent, used for ranking only"] = int(
        (lists.intent == UNKNOWN_INTENT).sum()
    )
    log.tally.noted["clicked items that retrieval missed, counted as misses"] = lists.missed.sum()
    report = log.tally.lines()
    if from_retrieval:
        report.append(
            "The log has only clicks, or one candidate per prefix, so each list's candidates "
            "come from retrieval."
        )

    split = _split_by_session(lists, report)
    lists, counts, periods = with_counts(lists, split, log.catalog, log.has_time, invented)
    shuffled = np.argsort(hashing.uniform(lists.session, lists.turn), kind="stable")
    block_size = max(SMALLEST_BLOCK, len(lists) // MOST_BLOCKS)
    splits: dict[str, Blocks] = {}
    report.append(f"Split by whole session, by {'time' if log.has_time else 'a hash of its ID'}:")
    for index, name in enumerate(SPLITS):
        order = shuffled[split[shuffled] == index]
        splits[name] = InMemory(lists, order, block_size)
        report.append(
            f"{len(order):>13,}  {name} lists, of {len(np.unique(lists.session[order])):,} "
            f"sessions, with {lists.length[order].sum():,} candidates"
        )
        if not any(is_measurable(block).any() for block in each_block(splits[name])):
            problem = f"no {name} list has both a click and a second candidate"
            raise _too_little(problem, report)

    summary = Summary(
        _fingerprint(splits, log.catalog),
        has_logged_order=log.has_rank and not from_retrieval,
        has_time=log.has_time,
        retrieved=from_retrieval,
        invented=invented,
        report=report,
    )
    statistics = _statistics(splits, log.catalog)
    again = engine_lists(lists, periods, log.catalog, carry_clicks)
    order = np.argsort(hashing.uniform(again.session, again.turn), kind="stable")
    return Dataset(
        splits,
        InMemory(again, order[again.length[order] > 0]),
        log.catalog,
        statistics,
        summary,
        counts.__getitem__,
        lambda: _sessions(lists, split),
    )


def _lacks_candidates(parts: list[Lists]) -> bool:
    lists = sum(map(len, parts))
    single = sum(int((part.length == 1).sum()) for part in parts)
    only_clicks = all(part.clicked.all() for part in parts)
    return lists > 0 and (only_clicks or single >= SINGLE_CANDIDATE_SHARE * lists)


def _split_by_session(lists: Lists, report: list[str]) -> Int[np.ndarray, " lists"]:
    """80/10/10 in order of start. Without times, sessions stay in the order of their hashes."""
    _, first, session_of = np.unique(lists.session, return_index=True, return_inverse=True)
    if len(first) < MIN_SESSIONS:
        problem = f"{len(first)} sessions have a click, and a split needs {MIN_SESSIONS}"
        raise _too_little(problem, report)
    place = np.argsort(np.argsort(lists.time[first], kind="stable"))
    return np.digitize(place, [len(first) * 8 // 10, len(first) * 9 // 10])[session_of]


def _sessions(lists: Lists, split: Int[np.ndarray, " lists"]) -> np.ndarray:
    first = np.flatnonzero(changes(lists.session))
    times = (bound.reduceat(lists.time, first) for bound in (np.minimum, np.maximum))
    return np.sort(np.rec.fromarrays([lists.session[first], split[first], *times], SESSION))


def _too_little(problem: str, report: list[str]) -> NisError:
    return NisError("\n".join([f"Too little data: {problem}. Export a longer log.", *report]))


def _statistics(splits: dict[str, Blocks], catalog: Catalog) -> Statistics:
    shown, clicks = np.zeros((2, len(SPLITS), len(catalog)), np.int64)
    characters: Counter[str] = Counter()
    for index, name in enumerate(SPLITS):
        for block in each_block(splits[name]):
            np.add.at(shown[index], block.item, 1)
            np.add.at(clicks[index], block.item[block.clicked], 1)
            if name == "train":
                characters.update(text.plain("".join(block.prefix)))
    for item in np.flatnonzero(shown[0]):
        characters.update(text.plain(f"{catalog.creator[item]} {catalog.title[item]}"))
    by_count = sorted(characters, key=lambda character: (-characters[character], character))
    return Statistics(
        "".join(by_count[: text.CHARACTER_ROWS - text.FIRST_CHARACTER]), shown, clicks
    )


def _fingerprint(splits: dict[str, Blocks], catalog: Catalog) -> str:
    digest = hashlib.sha256(json.dumps(catalog.columns()).encode())
    for blocks in splits.values():
        for block in each_block(blocks):
            for name, column in block.columns().items():
                digest.update(
                    json.dumps(list(column)).encode() if name == "prefix" else column.tobytes()
                )
    return digest.hexdigest()
