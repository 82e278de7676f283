"""A file's size, whoever owns it."""

import os

from etils import epath

from nis_jax.runtime import storage


def size(path: epath.PathLike) -> int:
    """epath's `stat` looks up the owner's name, and in a container a local owner may have none."""
    return epath.Path(path).stat().length if storage.is_remote(path) else os.path.getsize(path)
