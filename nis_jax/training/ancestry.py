"""The sessions that shaped the weights a run started from. They are not held out for that run."""

import io
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from etils import epath

from nis_jax.dataset.dataset import SESSION
from nis_jax.runtime import formats, storage

_FILE = "sessions.npy"


@dataclass(frozen=True)
class Ancestry:
    known: bool
    """False if some of the sessions are missing, because a run or its dataset was not found."""
    sessions: np.ndarray = field(default_factory=lambda: np.empty(0, SESSION))
    """`SESSION` records, in order of hash."""

    def including(self, sessions: np.ndarray) -> "Ancestry":
        return Ancestry(self.known, np.unique(np.concatenate([self.sessions, sessions])))

    def write(self, folder: epath.Path) -> None:
        with storage.scratch() as staged:
            np.save(staged / _FILE, self.sessions, allow_pickle=False)
            formats.ANCESTRY.publish(staged, folder, {"known": self.known})

    @classmethod
    def read(cls, folder: epath.Path) -> Self:
        manifest = formats.ANCESTRY.read(folder)
        data = formats.ANCESTRY.read_file(folder, manifest, _FILE)
        return cls(manifest["known"], np.load(io.BytesIO(data), allow_pickle=False))
