"""Several processes behind one port, and the one that watches them."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait

from nis_jax.core.errors import NisError, describe
from nis_jax.runtime.monitor import Monitor
from nis_jax.runtime.signals import deferred_signals

Announce = Callable[[int], None]
Work = Callable[[Announce], None]
"""Serves until SIGTERM. When it is ready, it announces how many items it has."""

SECONDS_TO_STOP = 9
SECONDS_BETWEEN_TRIES = 5

_SPAWN = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork.


class _Worker:
    def __init__(self, work: Work) -> None:
        self._news, sender = _SPAWN.Pipe(duplex=False)
        self.process = _SPAWN.Process(target=_live, args=(work, sender))
        self.process.start()
        self.is_ready = False
        sender.close()

    def when_ready(self) -> int:
        try:
            news = self._news.recv()
        except EOFError:
            news = "A worker died as it started. If memory is short, use fewer --workers."
        if isinstance(news, str):
            raise NisError(news)
        self.is_ready = True
        return int(news)


def supervise(work: Work, count: int, announce: Announce, monitor: Monitor) -> None:
    """Replaces a worker that dies. However this ends, the workers end too."""
    workers: list[_Worker] = []

    def pass_on(number: int, _: object) -> None:
        for worker in workers:
            if worker.is_ready and worker.process.pid and worker.process.is_alive():
                os.kill(worker.process.pid, number)

    signal.signal(signal.SIGUSR1, pass_on)
    try:
        # The first builds the index and imports the history. The others find that done.
        _start(workers, 0, work)
        items = workers[0].when_ready()
        for place in range(1, count):
            _start(workers, place, work)
        for worker in workers[1:]:
            worker.when_ready()
        announce(items)
        while True:
            _replace_one(workers, work, monitor)
    finally:
        _stop(workers)


def _start(workers: list[_Worker], place: int, work: Work) -> None:
    """A signal to stop waits until the worker is listed. Otherwise nothing would stop that one."""
    with deferred_signals() as received:
        workers[place : place + 1] = [_Worker(work)]
    if received:
        signal.raise_signal(received[0])


def _replace_one(workers: list[_Worker], work: Work, monitor: Monitor) -> None:
    sentinels = [worker.process.sentinel for worker in workers]
    place = sentinels.index(wait(sentinels)[0])  # type: ignore[arg-type]
    dead = workers[place].process
    dead.join()
    monitor.notice(f"Worker {dead.pid} ended with status {dead.exitcode}. Starting another.")
    _start(workers, place, work)
    try:
        workers[place].when_ready()
        monitor.notice(f"Worker {workers[place].process.pid} is ready.")
    except NisError as error:
        monitor.notice(str(error))
        time.sleep(SECONDS_BETWEEN_TRIES)


def _stop(workers: list[_Worker]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second one must not cut this short.
    for worker in workers:
        worker.process.terminate()
    deadline = time.monotonic() + SECONDS_TO_STOP
    for worker in workers:
        worker.process.join(max(deadline - time.monotonic(), 0))
        worker.process.kill()


def _live(work: Work, sender: Connection) -> None:
    # Unwinding, where the default would not, removes scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        work(sender.send)
    except (NisError, OSError) as error:
        sender.send(describe(error))
        sys.exit(1)
    except KeyboardInterrupt:  # A terminal sends it to every process, and the first reports it.
        sys.exit(128 + signal.SIGINT)


def _end_with_parent() -> None:
    """Or a worker would hold the port after `kill -9` of the first process."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
