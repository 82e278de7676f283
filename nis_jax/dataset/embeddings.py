"""Learns creators' embeddings from a history file, as a factorization of who plays whom.

Embeddings that had seen a person's later plays would give that person's clicks away. So training
and evaluation give each person embeddings that were learned from other people alone.
"""

import numpy as np
from scipy import sparse

from nis_jax.core.creators import Creators
from nis_jax.core.history import Plays
from nis_jax.dataset.counting import MIN_PEOPLE
from nis_jax.features.taste import DAMPING, FOLDS, Embeddings, Taste, fold_of, liking

WIDTH = 64
PEOPLE_A_DIMENSION = 4
MOST_CREATORS = 200_000
PLAYS_AT_ONCE = 4_000_000
ROUNDS = 6
"""Of the power iteration."""


def learned(plays: Plays, creators: Creators, held_out_from: int) -> Embeddings:
    """The folds' embeddings also know no play from `held_out_from` on, if that is not 0."""
    everything = _who_plays_whom(plays, creators, before=0)
    width = min(WIDTH, len(plays.people) // PEOPLE_A_DIMENSION)
    keys = np.array(list(creators.number_of), object)
    tastes = [_factorized(everything, keys, width, first_row=0)]
    if not tastes[0].keys:
        return Embeddings()
    earlier = _who_plays_whom(plays, creators, held_out_from) if held_out_from else everything
    for fold in range(FOLDS):
        first_row = tastes[-1].first_row + len(tastes[-1].vectors)
        tastes.append(_factorized(earlier[fold_of(plays.people) != fold], keys, width, first_row))
    return Embeddings(tastes, plays.people, int(plays.time.max()))


def _who_plays_whom(plays: Plays, creators: Creators, before: int) -> sparse.csr_array:
    """A row for each person, of length 1 so that no one person rules the factors."""
    blocks = []
    for part in plays.in_parts(PLAYS_AT_ONCE):
        count = part.count * (part.time < before) if before else part.count
        cells = count, (part.owner, creators.of_item[part.item])
        block = sparse.csr_array(cells, shape=(len(part.people), len(creators)))
        block.eliminate_zeros()
        block.data = liking(block.data)
        length = np.sqrt(block.power(2).sum(axis=1)).clip(min=1e-9)
        blocks.append(sparse.diags_array(1 / length) @ block)
    return sparse.vstack(blocks, format="csr")


def _factorized(matrix: sparse.csr_array, keys: np.ndarray, width: int, first_row: int) -> Taste:
    """The leading right singular vectors, for creators whom enough people have played."""
    listeners = np.bincount(matrix.indices, minlength=len(keys))
    common = np.argsort(-listeners, kind="stable")[:MOST_CREATORS]
    common = np.sort(common[listeners[common] >= MIN_PEOPLE])
    vectors = np.zeros((1 + len(common), 1 + max(width, 1)), np.float32)
    if not len(common) or not width:
        return Taste([], vectors[:1], first_row)
    damped = (listeners[common] ** -DAMPING).astype(np.float32)
    matrix = matrix[:, common] @ sparse.diags_array(damped)
    basis = np.random.default_rng(0).normal(size=(len(common), 2 * width)).astype(np.float32)
    for _ in range(ROUNDS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis)).Q
    projected = matrix @ basis
    strengths, directions = np.linalg.eigh(projected.T @ projected)
    rank = min(width, len(common) // 2, int((strengths > 1e-6).sum()))
    vectors[1:, 0] = listeners[common]
    vectors[1:, 1 : 1 + rank] = basis @ directions[:, ::-1][:, :rank]
    return Taste(keys[common].tolist(), vectors, first_row)
