"""From a log to a dataset: candidates, labels, splits and statistics."""

import hashlib
import json
from collections import Counter
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Int

from nis_jax.core import bundles, hashing, text
from nis_jax.core.catalog import UNKNOWN_INTENT, Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.history import Plays
from nis_jax.core.lists import Blocks, Lists, changes, each_block, read_range
from nis_jax.dataset.candidates import lacks_candidates, retrieved
from nis_jax.dataset.counting import Period, Timeline, with_counts
from nis_jax.dataset.dataset import (
    KEPT_COUNTS,
    SESSION,
    SPLITS,
    TEST,
    TRAIN,
    Dataset,
    InMemory,
    Statistics,
    Summary,
)
from nis_jax.dataset.dominance import fair_share
from nis_jax.dataset.embeddings import learned
from nis_jax.dataset.fitting import fitted
from nis_jax.dataset.labels import labelled, with_beginnings
from nis_jax.dataset.leaks import check_no_leak
from nis_jax.dataset.people import People, clicks_as_plays
from nis_jax.dataset.position import corrected
from nis_jax.features.built_in import built_in_schema
from nis_jax.features.counts import ClickCounts
from nis_jax.features.schema import Schema
from nis_jax.io.reader import Log
from nis_jax.metrics.ranking import is_measurable

MIN_SESSIONS = 10
SMALLEST_BLOCK, MOST_BLOCKS = 4096, 1024
COUNTED_PERIODS, RETRIEVED_PERIODS = 64, 8
"""The training split gets new counts this many times, and a new order for retrieval that many."""
MOST_RETRIEVED_AGAIN = 60_000
MOST_TYPED_AGAIN = 100_000
"""This many of a log's whole queries also give their beginnings."""
WITHOUT_HISTORY = 0.3
"""This share of the lists that are retrieved again stands for people who have no history."""
SAMPLED_LISTS = 50_000
"""Enough to fit the features to, and to notice a leak."""


def labelled_lists(log: Log, carry_clicks: bool) -> Lists:
    """All the log's lists. It gives them up, since a second copy can be gigabytes."""
    parts = []
    while log.parts:
        parts.append(labelled(log.parts.pop(0), carry_clicks))
    return Lists.concatenate(parts)


def prepare(
    log: Log, carry_clicks: bool = True, invented: bool = False, history: Plays | None = None
) -> Dataset:
    """`invented` clicks teach how people type, but say nothing of what is popular."""
    logged, served = labelled_lists(log, carry_clicks), log.served
    played = [each for each in (history, clicks_as_plays(logged, len(served))) if each]
    logged = _fair(logged, log)
    _check_signals(logged, log)
    from_retrieval = lacks_candidates(logged)
    correction = ""
    if log.corrects_ranks:
        is_training = _split_by_session(logged, log.tally.lines()) == TRAIN
        logged, correction = corrected(logged, log.has_rank and not from_retrieval, is_training)
    if from_retrieval and carry_clicks:
        logged = _with_beginnings(logged)
    split = _split_by_session(logged, log.tally.lines())
    sessions = _sessions(logged, split)
    people = People(served, [] if invented and not history else played)
    if history:
        held_out_from = int(logged.time[split != TRAIN].min())
        embeddings = learned(history, people.audience.creators, held_out_from)
        people = replace(people, embeddings=embeddings)
    held_out_users = logged.user[split != TRAIN]
    timeline = Timeline(logged, split, log.catalog, log.has_time)

    def counts(period: Period | None) -> ClickCounts:
        return ClickCounts() if invented else timeline.counts(period)

    periods = timeline.periods(RETRIEVED_PERIODS)
    counted = [(period.lists, counts(period)) for period in periods]
    asked, known = _to_retrieve(logged, split, from_retrieval, has_history=bool(people.plays))
    counted = [(np.flatnonzero(np.isin(asked, chosen)), each) for chosen, each in counted]
    again, catalog = retrieved(logged.take(asked), counted, log.catalog, people, known)
    if from_retrieval:
        lists, split = again.take(np.flatnonzero(known)), split[asked[known]]
        again = again.take(np.flatnonzero(~known))
    else:
        often = ((each.lists, counts(each)) for each in timeline.periods(COUNTED_PERIODS))
        lists = people.featurized(with_counts(logged, log.catalog, often), log.catalog)

    report = _report(lists, log, from_retrieval) + [correction] * bool(correction)
    splits = _shuffled_splits(lists, split, log.has_time, report)
    kept = dict(zip(KEPT_COUNTS, map(counts, [*periods[-2:], None]), strict=True))
    summary = Summary(
        _fingerprint(splits, catalog),
        has_logged_order=log.has_rank and not from_retrieval,
        has_time=log.has_time,
        retrieved=from_retrieval,
        invented=invented,
        report=report,
    )
    schema = built_in_schema(has_embeddings=bool(people.embeddings.tastes[0].keys)) + log.signals
    return Dataset(
        splits,
        InMemory(again, bundles.in_random_order(again, _shuffled(again, again.length > 0))),
        catalog,
        np.pad(log.listed, (0, len(catalog) - len(log.catalog))),
        _statistics(splits, catalog, served, schema, kept["before_validation"]),
        summary,
        counts=lambda name: kept[name].only(log.catalog.index),
        sessions=lambda: sessions,
        embeddings=people.embeddings,
        plays=lambda: people.only(held_out_users),
    )


def _fair(lists: Lists, log: Log) -> Lists:
    keep, set_aside = fair_share(lists)
    log.tally.set_aside.update(set_aside)
    return lists if keep.all() else lists.take(np.flatnonzero(keep))


def _check_signals(logged: Lists, log: Log) -> None:
    if log.signals:
        share = SAMPLED_LISTS / max(len(logged), 1)
        sample = logged.take(np.flatnonzero(hashing.uniform(logged.session, 3) < share))
        check_no_leak(log.signals, sample, log.catalog)


def _with_beginnings(logged: Lists) -> Lists:
    share = MOST_TYPED_AGAIN / (logged.count(logged.clicked) > 0).sum()
    chosen = hashing.uniform(logged.session, 5) < share
    longer, _ = with_beginnings(logged.take(np.flatnonzero(chosen)))
    return Lists.concatenate([longer, logged.take(np.flatnonzero(~chosen))])


def _to_retrieve(
    logged: Lists, split: Int[np.ndarray, " lists"], from_retrieval: bool, has_history: bool
) -> tuple[Int[np.ndarray, " asked"], Bool[np.ndarray, " asked"]]:
    """The lists to ask the engine for, and whether each may see its person's history.

    Whole sessions of a log with candidates are asked again, since the engine finds matches and
    typos that the logging ranker never showed.
    """
    draw, is_training = hashing.uniform(logged.session, 2), split == TRAIN
    share = min(MOST_RETRIEVED_AGAIN / is_training.sum(), 1)
    as_stranger = is_training & (draw < share * WITHOUT_HISTORY) & has_history
    if from_retrieval:
        as_known = (split != TEST) | (logged.turn >= 0)  # Only what was logged is tested.
    else:
        as_known = is_training & (draw < share) & ~as_stranger
    asked = np.append(np.flatnonzero(as_known), np.flatnonzero(as_stranger))
    return asked, np.arange(len(asked)) < as_known.sum()


def _report(lists: Lists, log: Log, from_retrieval: bool) -> list[str]:
    noted = log.tally.noted
    noted["lists with no known intent, used for ranking only"] = int(
        (lists.intent == UNKNOWN_INTENT).sum()
    )
    noted["clicked items that retrieval missed, counted as misses"] = int(lists.missed.sum())
    report = log.tally.lines()
    if log.signals:
        named = (f"{each.name} ({each.kind} of the {each.level})" for each in log.signals)
        report.append(f"Your own signals: {', '.join(named)}.")
    if from_retrieval:
        report.append(
            "The log has only clicks, or one candidate per prefix, so each list's candidates "
            "come from retrieval."
        )
    return report


def _shuffled(lists: Lists, chosen: Bool[np.ndarray, " lists"]) -> Int[np.ndarray, " chosen"]:
    indices = np.flatnonzero(chosen)
    draws = hashing.uniform(lists.session[indices], lists.turn[indices])
    return indices[np.argsort(draws, kind="stable")]


def _shuffled_splits(
    lists: Lists, split: Int[np.ndarray, " lists"], has_time: bool, report: list[str]
) -> dict[str, Blocks]:
    """Adds their sizes to the report."""
    block_size = max(SMALLEST_BLOCK, len(lists) // MOST_BLOCKS)
    splits: dict[str, Blocks] = {}
    report.append(f"Split by whole session, by {'time' if has_time else 'a hash of its ID'}:")
    for index, name in enumerate(SPLITS):
        # An empty list has nothing to teach, but evaluating the engine asks it again.
        order = _shuffled(lists, (split == index) & ((lists.length > 0) | (index != TRAIN)))
        order = bundles.in_random_order(lists, order) if index == TRAIN else order
        splits[name] = InMemory(lists, order, block_size)
        report.append(
            f"{len(order):>13,}  {name} lists, of {len(np.unique(lists.session[order])):,} "
            f"sessions, with {lists.length[order].sum():,} candidates"
        )
        if not any(is_measurable(block).any() for block in each_block(splits[name])):
            raise _too_little(f"no {name} list has both a click and a second candidate", report)
    return splits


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


def _statistics(
    splits: dict[str, Blocks],
    catalog: Catalog,
    served: Catalog,
    schema: Schema,
    trained_on: ClickCounts,
) -> Statistics:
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
    alphabet = "".join(by_count[: text.CHARACTER_ROWS - text.FIRST_CHARACTER])

    # As in the counts, neither one person nor one query can earn an item its own embedding.
    clicks[TRAIN] = trained_on["item_clicks"].of(np.arange(len(catalog)))
    sample = read_range(splits["train"], 0, SAMPLED_LISTS)
    schema, scales = fitted(schema, sample, served)
    return Statistics(alphabet, shown, clicks, schema, scales)


def _fingerprint(splits: dict[str, Blocks], catalog: Catalog) -> str:
    digest = hashlib.sha256(json.dumps(catalog.as_json()).encode())
    for blocks in splits.values():
        for block in each_block(blocks):
            for column in block.columns().values():
                is_text = column.dtype == object
                digest.update(json.dumps(list(column)).encode() if is_text else column.tobytes())
    return digest.hexdigest()
