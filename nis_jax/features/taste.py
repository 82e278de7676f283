"""Creators' embeddings, learned from who plays whom. They hold nothing of any one person."""

import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from jaxtyping import Float, Int, UInt64

from nis_jax.core import hashing
from nis_jax.core.creators import Creators

POOLED = 64
"""A person's taste is pooled from this many of their creators."""
NO_EMBEDDING = 0
FOLDS = 5
DAMPING = 0.3
"""The factorization divides a creator's plays by this power of its listeners, or the most played
would take every dimension. An affinity is multiplied by it again."""


@dataclass(frozen=True)
class Taste:
    keys: list[str] = field(default_factory=list)
    """The creators that have an embedding, from row 1 on."""
    vectors: Float[np.ndarray, "1+keys 1+width"] = field(
        default_factory=lambda: np.zeros((1, 2), np.float32)
    )
    """A row is the number of people who have played the creator, and then its embedding."""
    first_row: int = 0
    """Where `vectors` begins in the table that the scorer is given."""

    def rows(self, creators: Creators) -> Int[np.ndarray, " creators+1"]:
        """Each creator's row of `vectors`. The last is for NO_CREATOR."""
        rows = np.full(len(creators) + 1, NO_EMBEDDING, np.int32)
        for row, key in enumerate(self.keys, start=1):
            if key in creators.number_of:
                rows[creators.number_of[key]] = row
        return rows

    def to_bytes(self) -> bytes:
        keys, file = np.frombuffer(json.dumps(self.keys).encode(), np.uint8), io.BytesIO()
        np.savez(file, keys=keys, vectors=self.vectors, first_row=self.first_row)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data), allow_pickle=False) as file:
            return cls(json.loads(file["keys"].tobytes()), file["vectors"], int(file["first_row"]))


@dataclass(frozen=True)
class Embeddings:
    tastes: Sequence[Taste] = field(default_factory=lambda: [Taste()])
    """The saved model's, from every play. Then one for each fold of people, without them."""
    people: UInt64[np.ndarray, " people"] = field(default_factory=lambda: np.zeros(0, np.uint64))
    until: int = 0
    """The time of the last play."""

    @property
    def vectors(self) -> Float[np.ndarray, "rows width"]:
        return np.concatenate([taste.vectors for taste in self.tastes])

    def to_files(self) -> dict[str, bytes]:
        files = {f"taste-{n}.npz": taste.to_bytes() for n, taste in enumerate(self.tastes)}
        np.savez(file := io.BytesIO(), people=self.people, until=self.until, n=len(self.tastes))
        return files | {"tastes.npz": file.getvalue()}

    @classmethod
    def from_files(cls, read: Callable[[str], bytes]) -> Self:
        with np.load(io.BytesIO(read("tastes.npz"))) as file:
            tastes = [Taste.from_bytes(read(f"taste-{n}.npz")) for n in range(file["n"])]
            return cls(tastes, file["people"], int(file["until"]))

    def taste_of(
        self, user: UInt64[np.ndarray, " lists"], time: Int[np.ndarray, " lists"]
    ) -> Int[np.ndarray, " lists"]:
        """The saved model's serves only a list that it can know nothing of."""
        if len(self.tastes) == 1:
            return np.zeros(len(user), int)
        is_later = (time > self.until) & (self.until > 0)
        is_stranger = ~np.isin(user, self.people) & (self.until <= 0)
        return np.where(is_later | is_stranger, 0, 1 + fold_of(user))


def fold_of(user: UInt64[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    return (hashing.uniform(user, 4) * FOLDS).astype(int)


def liking(plays: Float[np.ndarray, " creators"]) -> Float[np.ndarray, " creators"]:
    """How much a number of plays says. The embeddings are learned and pooled with it."""
    return np.log1p(plays)
