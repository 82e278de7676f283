"""Position bias: a click at a rank that few people look at stands for the clicks that were lost.

The chance that rank r is looked at is the log's own `propensity`, or else r ** -decay, with the
decay learned from items that one prefix showed at several ranks.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import optimize

from nis_jax.core import hashing
from nis_jax.core.bundles import prefix_numbers
from nis_jax.core.lists import LABEL_SHARE, PROPENSITY, WEIGHT, Lists, changes, looked_up, pair_key

MOST_WEIGHT = 10.0
"""No click counts for more than this many at the top."""
FEWEST_LISTS, MOST_LISTS = 5, 50_000
"""For a prefix to be used, and for the whole estimate."""
EVIDENCE = 5.0
"""The log-likelihood that a decay must gain, if each search gives one list."""
RIDGE = 0.01


def corrected(
    lists: Lists, has_rank: bool, learn_from: Bool[np.ndarray, " lists"] | None = None
) -> tuple[Lists, str]:
    """The labelled lists with their weights, if they need any, and a sentence that says so."""
    features = dict(lists.pair_features)
    given = features.pop(PROPENSITY, None)
    lists = replace(lists, pair_features=features)
    if given is not None and not np.isnan(given[lists.clicked]).all():
        how = "Clicks are corrected for their rank by the log's propensity column."
        return _weighted(lists, _of_the_click(lists, given)), how
    decay = rank_decay(lists, learn_from) if has_rank else 0.0
    if not decay:
        return lists, ""
    how = (
        f"Clicks are corrected for their rank: the same item is chosen {2**-decay:.0%} as often "
        f"at rank 2 as at rank 1, and {5**-decay:.0%} as often at rank 5."
    )
    pairs = np.flatnonzero(lists.label)
    rank = 1.0 + pairs - lists.start[lists.owner_of(pairs)]
    return _weighted(lists, rank**-decay), how


def rank_decay(lists: Lists, learn_from: Bool[np.ndarray, " lists"] | None = None) -> float:
    """0 unless the order varies enough to show one.

    Within a list, an item's chance of being the one chosen is taken to be proportional to its own
    appeal for that prefix, times rank ** -decay.
    """
    lists, prefix = _of_common_prefixes(lists, learn_from)
    pair = np.unique(pair_key(prefix[lists.owner], lists.item), return_inverse=True)[1]
    # A ranker that knows the person lifts an item for those who want it. That shows nothing of
    # rank, so only items at or below their usual rank are compared.
    rows = np.flatnonzero(~_is_lifted(lists, pair))
    for group in (pair, lists.owner):
        clicks = np.bincount(group[rows], lists.label[rows], len(lists.item))
        rows = rows[clicks[group[rows]] > 0]
    pair, owner = (np.unique(x[rows], return_inverse=True)[1] for x in (pair, lists.owner))
    depth = np.log1p(lists.position[rows])
    depth -= (np.bincount(pair, depth) / np.bincount(pair))[pair]
    if not (np.abs(depth) > 1e-6).any():
        return 0.0
    without, _ = _best_fit(pair, owner, lists.label[rows], 0 * depth)
    with_decay, decay = _best_fit(pair, owner, lists.label[rows], depth)
    # The keystrokes of one search repeat its evidence.
    used = np.unique(lists.owner[rows])
    repeats = len(used) / len(np.unique(hashing.key(lists.session[used], lists.search[used])))
    return decay if decay > 0 and with_decay - without > EVIDENCE * repeats else 0.0


def _of_common_prefixes(
    lists: Lists, learn_from: Bool[np.ndarray, " lists"] | None
) -> tuple[Lists, Int[np.ndarray, " chosen"]]:
    """Lists with a relevant item, one for each person and prefix, and their prefixes' numbers."""
    usable = np.zeros(len(lists), bool)
    usable[lists.owner_of(np.flatnonzero(lists.label))] = True
    chosen = np.flatnonzero(usable & (lists.length > 1) & (learn_from is None or learn_from))
    prefix = prefix_numbers(lists.prefix[chosen])
    once = np.unique(hashing.key(prefix, lists.person[chosen]), return_index=True)[1]
    is_common = np.bincount(prefix[once])[prefix[once]] >= FEWEST_LISTS
    # Whole prefixes are sampled, since it is within each that ranks are compared.
    once = once[is_common]
    once = once[np.argsort(hashing.key(prefix[once]), kind="stable")[:MOST_LISTS]]
    bare = replace(lists, request_features={}, pair_features={})
    return bare.take(chosen[once]), prefix[once]


def _is_lifted(lists: Lists, pair: Int[np.ndarray, " pairs"]) -> Bool[np.ndarray, " pairs"]:
    """Whether an item is above its median rank for that prefix."""
    shown = np.bincount(pair)
    in_order = lists.position[np.lexsort((lists.position, pair))]
    return lists.position < in_order[np.cumsum(shown) - shown + (shown - 1) // 2][pair]


def _best_fit(
    pair: Int[np.ndarray, " rows"],
    owner: Int[np.ndarray, " rows"],
    label: Bool[np.ndarray, " rows"],
    depth: Float[np.ndarray, " rows"],
) -> tuple[float, float]:
    """The highest log-likelihood of a softmax over appeal[pair] - decay * depth, and that decay."""
    chosen = np.bincount(owner, label)

    def loss(unknowns: np.ndarray) -> tuple[float, np.ndarray]:
        decay, appeal = unknowns[0], unknowns[1:]
        logit = appeal[pair] - decay * depth
        total = np.bincount(owner, np.exp(logit))
        error = np.exp(logit) * (chosen / total)[owner] - label
        value = chosen @ np.log(total) - logit[label].sum() + RIDGE * (appeal @ appeal) / 2
        return value, np.append(-error @ depth, np.bincount(pair, error) + RIDGE * appeal)

    rate = np.log(np.bincount(pair, label) / np.bincount(pair))
    start, limits = np.append(0, rate), optimize.Bounds(-20, 20)
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=limits)
    return -float(best.fun), float(best.x[0])


def _of_the_click(
    lists: Lists, propensity: Float[np.ndarray, " pairs"]
) -> Float[np.ndarray, " relevant"]:
    """A label that was carried back has the propensity of the row that was clicked."""
    search = np.cumsum(changes(lists.session, lists.search))

    def keys(chosen: Bool[np.ndarray, " pairs"]) -> Int[np.ndarray, " chosen"]:
        pairs = np.flatnonzero(chosen)
        return pair_key(search[lists.owner_of(pairs)], lists.item[pairs])

    clicked = np.nan_to_num(propensity[lists.clicked], nan=np.nanmean(propensity[lists.clicked]))
    of_labels = looked_up(keys(lists.label), keys(lists.clicked), clicked, default=clicked.max())
    return of_labels / max(clicked.max(), 1e-9)


def _weighted(lists: Lists, propensity: Float[np.ndarray, " relevant"]) -> Lists:
    """A list weighs as much as its heaviest label. The mean weight is 1."""
    pairs = np.flatnonzero(lists.label)
    owner, of_label = lists.owner_of(pairs), 1 / propensity.clip(1 / MOST_WEIGHT, 1)
    weight = np.zeros(len(lists), np.float32)
    np.maximum.at(weight, owner, of_label)
    share = np.ones(len(lists.item), np.float16)
    share[pairs] = of_label / weight[owner]
    weight = np.where(weight > 0, weight / weight[weight > 0].mean(), 1)
    return lists.with_features({WEIGHT: weight}, {LABEL_SHARE: share})
