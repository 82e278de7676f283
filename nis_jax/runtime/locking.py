"""One writer to a folder at a time. A killed writer leaves no lock to clear by hand."""

import fcntl
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from etils import epath

from nis_jax.core.errors import NisError, is_from_a_bucket
from nis_jax.runtime import buckets, storage

LEASE_SECONDS = 5.0


@contextmanager
def locked(folder: epath.Path) -> Iterator[str]:
    """Yields a token that `holder` returns on any machine that sees the same folder.

    Should the lock pass to another process, the next write through `storage` raises.
    """
    token = uuid.uuid4().hex
    with (_lease if storage.is_remote(folder) else _file_lock)(folder, token):
        yield token


def holder(folder: epath.Path) -> str:
    return _read(folder).partition(" ")[0]


def _lock_file(folder: epath.Path) -> epath.Path:
    return folder / f"{storage.TEMPORARY}.lock"


def _read(folder: epath.Path) -> str:
    try:
        return storage.read_bytes(_lock_file(folder)).decode()
    except FileNotFoundError:
        return ""


def _busy(folder: epath.Path) -> NisError:
    return NisError(f"Another process is writing to {folder}. Wait for it, or use another --out.")


def _check_held(folder: epath.Path, token: str) -> None:
    if holder(folder) != token:
        raise NisError(
            f"This process lost its lock on {folder}: it was paused or cut off until another "
            "took over, or the lock was removed. It has stopped writing there. If no other "
            "process is at work on that folder, run the same command again."
        )


@contextmanager
def _file_lock(folder: epath.Path, token: str) -> Iterator[None]:
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    with Path(_lock_file(folder)).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _busy(folder) from None
        file.truncate(0)
        file.write(token)
        file.flush()
        if holder(folder) != token:  # The last holder removed the file as we opened it.
            raise _busy(folder)
        try:
            with storage.guarded(folder, lambda: _check_held(folder, token)):
                yield
        finally:
            with suppress(OSError):
                if holder(folder) == token:
                    _lock_file(folder).unlink()
                if is_new:
                    Path(folder).rmdir()  # Only if nothing was written.


@contextmanager
def _lease(folder: epath.Path, token: str) -> Iterator[None]:
    """Object stores have no locks. The holder rewrites a file; one that stops changing is stale."""
    generation = _generation(folder)
    if seen := _read(folder):
        time.sleep(4 * LEASE_SECONDS)
        generation = _generation(folder)
        if _read(folder) not in (seen, ""):
            raise _busy(folder)
    _write_if_unchanged(folder, token, generation)
    if holder(folder) != token:
        raise _busy(folder)
    released = threading.Event()

    def rewrite(content: str) -> bool:
        """Says whether the lease may still be ours. After a refusal, the next try may work."""
        try:
            generation = _generation(folder)
            if holder(folder) != token:
                return False
            _write_if_unchanged(folder, content, generation)
        except Exception as error:
            if not is_from_a_bucket(error):
                raise
        return True

    def renew() -> None:
        while not released.wait(LEASE_SECONDS):
            if not rewrite(f"{token} {time.time()}"):
                return

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        with storage.guarded(folder, lambda: _check_held(folder, token)):
            yield
    finally:
        released.set()
        thread.join()
        rewrite("")  # A delete takes no precondition, and could remove a successor's lease.


def _generation(folder: epath.Path) -> int:
    """The store's number for the lock file as it is now, or 0 if there is none."""
    try:
        return int(buckets.system(folder).info(str(_lock_file(folder))).get("generation", 0))
    except FileNotFoundError:
        return 0


def _write_if_unchanged(folder: epath.Path, content: str, generation: int) -> None:
    """Of two that write together, the store accepts only one."""
    from gcsfs.retry import GenerationMismatchError  # A local run must not need gcsfs.

    with suppress(FileExistsError, GenerationMismatchError):
        buckets.system(folder).pipe_file(
            str(_lock_file(folder)), content.encode(), if_generation_match=generation
        )
