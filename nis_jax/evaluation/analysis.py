"""`nis analyze`: how podcast searches differ from music searches."""

import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from nis_jax.core.catalog import MUSIC, PODCAST, UNKNOWN_INTENT
from nis_jax.core.errors import NisError
from nis_jax.core.lists import Lists, changes
from nis_jax.dataset.dominance import fair_share
from nis_jax.evaluation.deletions import characters_deleted
from nis_jax.io.reader import Log
from nis_jax.io.searches import search_index
from nis_jax.metrics.significance import Resampler, interval

GOALS = {
    "stream": "Listen",
    "add to collection": "Listen",
    "add to playlist": "Organize",
    "follow artist": "Organize",
    "follow playlist": "Organize",
    "download": "Organize",
    "share link": "Share",
}
_SPELLINGS = {"play": "stream", "share": "share link"}
MOST_OTHER_ACTIONS = 100
"""The rarer ones share a row."""
DEEPEST_RANK = 10
INTENTS = {"music": MUSIC, "podcast": PODCAST}


def analyze(log: Log) -> dict[str, Any]:
    """What `--json` prints. The unit is a search with a click."""
    lists = _keystrokes(log)
    if not len(lists):
        raise NisError(
            "\n".join(
                ["No search has a click, so there is nothing to compare.", *log.tally.lines()]
            )
        )
    fair, set_aside = fair_share(lists)
    log.tally.set_aside.update(set_aside)
    lists = lists.take(np.flatnonzero(fair))
    lists = _with_a_click(lists)
    search = search_index(lists)
    first = np.flatnonzero(changes(search))
    clicks = np.flatnonzero(lists.count(lists.clicked))
    first_click = clicks[changes(search[clicks])]
    last_click = clicks[np.roll(changes(search[clicks]), -1)]
    intent, resampler = lists.intent[last_click], Resampler(lists.session[first])

    def contrast(values: Float[np.ndarray, " searches"]) -> dict[str, Any]:
        result: dict[str, Any] = {"all": float(values.mean()), "difference": None, "interval": None}
        for name, code in INTENTS.items():
            result[name] = float(values[intent == code].mean()) if (intent == code).any() else None
        if result["music"] and result["podcast"] is not None:
            music, podcast = (
                resampler.means(np.where(intent == code, values, np.nan))
                for code in INTENTS.values()
            )
            with np.errstate(divide="ignore", invalid="ignore"):
                result["interval"] = interval(podcast / music - 1)
            result["difference"] = result["podcast"] / result["music"] - 1
        return result

    edits = np.flatnonzero(~changes(search) & (np.arange(len(lists)) <= last_click[search]))
    lost = list(map(characters_deleted, lists.prefix[edits - 1], lists.prefix[edits]))
    deleted = np.bincount(search[edits], lost, minlength=len(first))
    queries = lists.prefix[last_click]
    effort = {
        "characters deleted": deleted,
        "query length in words": np.array([len(query.split()) for query in queries]),
        "query length in characters": np.array(list(map(len, queries))),
        "keystrokes to a click": first_click - first + 1,
        "share with a deletion": deleted > 0,
    }
    actions = {
        action: {"goal": GOALS.get(action, "Other"), "counts": _counts(intent[done])}
        | contrast(done)
        for action, done in _actions(log, lists, search).items()
    }
    searches = _counts(intent)
    notes = [
        f"No search has {name} intent, so there is nothing to compare it with."
        for name in INTENTS
        if not searches[name]
    ]
    if searches["unknown"]:
        notes.append(
            "Searches of unknown intent count under All only. "
            "An intent column, or a catalog with types, would place them."
        )
    if not actions:
        notes.append("The log has no actions. Add an action column to get that table.")
    notes += [f"Set aside: {count:,} {what}." for what, count in set_aside.items()]
    ranks = _clicks_by_rank(log, lists)
    if not ranks:
        notes.append("The log has no rank column, so clicks by rank are unknown.")
    return {
        "searches": searches,
        "mean_prefix_length": float(np.mean([len(prefix) for prefix in lists.prefix if prefix])),
        "actions": actions,
        "effort": {name: contrast(values) for name, values in effort.items()},
        "clicks_by_rank": ranks,
        "notes": notes,
    }


def _keystrokes(log: Log) -> Lists:
    """Every list of the searches with a click, in order, whether or not it found anything."""
    lists = Lists.concatenate(log.parts)
    order = np.lexsort((lists.turn, lists.search, lists.session))
    # The empty box that opens a search is no keystroke.
    opening = changes(lists.session[order], lists.search[order]) & (lists.prefix[order] == "")
    return lists.take(order[~opening])


def _with_a_click(lists: Lists) -> Lists:
    """A search that was cut to a fair share may have lost its click."""
    search = search_index(lists)
    clicks = np.bincount(search, lists.count(lists.clicked))
    return lists if clicks.all() else lists.take(np.flatnonzero(clicks[search]))


def _counts(intent: Int[np.ndarray, " n"]) -> dict[str, int]:
    return {k: int((intent == v).sum()) for k, v in (INTENTS | {"unknown": UNKNOWN_INTENT}).items()}


def _actions(log: Log, lists: Lists, search: Int[np.ndarray, " lists"]) -> dict[str, np.ndarray]:
    """For each action, whether each search led to it."""
    searches = defaultdict(list)
    for index, cell in zip(*log.tags.of(lists), strict=True):
        for name in re.split(r"[|,;]", re.sub(r'[\[\]"]', "", cell)):
            name = " ".join(re.sub(r"[_-]", " ", name.casefold()).split())
            if name not in ("", "none", "null", "na", "nan"):
                searches[_SPELLINGS.get(name, name)].append(search[index])
    others = Counter(
        {name: len(found) for name, found in sorted(searches.items()) if name not in GOALS}
    )
    names = [name for name in GOALS if name in searches]
    by_count = [name for name, _ in others.most_common()]
    names += by_count[:MOST_OTHER_ACTIONS]
    if rare := by_count[MOST_OTHER_ACTIONS:]:
        names.append(f"any of {len(rare):,} rarer actions")
        searches[names[-1]] = [index for name in rare for index in searches[name]]
    return {name: np.bincount(searches[name], minlength=search[-1] + 1) > 0 for name in names}


def _clicks_by_rank(log: Log, lists: Lists) -> dict[str, dict[str, int]]:
    if not log.has_rank:
        return {}
    index, rank = log.clicked_ranks.of(lists)
    index, rank = np.unique([index, rank], axis=1)
    rank = np.minimum(rank, DEEPEST_RANK + 1)
    return {
        f"{r}{'+' * (r > DEEPEST_RANK)}": _counts(lists.intent[index[rank == r]])
        for r in np.unique(rank).tolist()
    }
