"""Several hosts that run the same command. With one host, every call here is local."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src import distributed
from jax.experimental import multihost_utils

from nis_jax.core.errors import NisError, describe
from nis_jax.runtime import devices

T = TypeVar("T")

LOST = (
    "Error: this host is stopping, because a host died or could not be reached. "
    "Run the same command on every host again; training resumes from its last checkpoint."
)


class SharedError(NisError):
    """Raised on every host at the same point, so they can shut down together."""


@dataclass(frozen=True)
class Cluster:
    coordinator: str | None = None
    count: int | None = None
    index: int | None = None
    timeout_seconds: int = 60
    """A host that is silent for this long counts as dead."""

    def arguments(self) -> dict[str, Any] | None:
        """For `jax.distributed.initialize`; None on a single machine.

        JAX's own detection asks cloud metadata servers, so it runs only on a TPU VM.
        """
        if (self.coordinator, self.count, self.index) != (None, None, None):
            if self.coordinator is None or self.count is None or self.index is None:
                raise NisError(
                    "--coordinator, --hosts and --host-index go together. Give all three."
                )
            if (
                not 0 <= self.index < self.count
                or not self.coordinator.rpartition(":")[2].isdigit()
            ):
                raise NisError("Expected --coordinator HOST:PORT, and --host-index below --hosts.")
            is_local = self.coordinator.startswith(("127.", "localhost:", "[::1]:"))
            return {
                "coordinator_address": self.coordinator,
                "coordinator_bind_address": self.coordinator if is_local else None,
                "num_processes": self.count,
                "process_id": self.index,
                "cluster_detection_method": "deactivate",
            }
        if "SLURM_STEP_NODELIST" in os.environ and int(os.environ.get("SLURM_NTASKS", 1)) > 1:
            return {"cluster_detection_method": "slurm"}
        if devices.attached_accelerator() == "TPU" and devices.has_tpu_library():
            workers = os.environ.get("TPU_WORKER_HOSTNAMES")
            if "," in workers if workers else "TPU_SKIP_MDS_QUERY" not in os.environ:
                return {}
        return None


@contextmanager
def joined(cluster: Cluster) -> Iterator[None]:
    arguments = cluster.arguments()
    if arguments is None:
        devices.start()
        yield
        return
    # When a peer dies, XLA may abort this process without returning to Python. The watcher
    # outlives it, and says what happened unless it is told that all is well.
    watcher = subprocess.Popen(
        ["sh", "-c", 'read -r _ || echo "$0" >&2', LOST],
        stdin=subprocess.PIPE,
        start_new_session=True,
    )
    jax.config.update("jax_enable_preemption_service", False)  # The loop handles SIGTERM.
    stdout = os.dup(1)
    os.dup2(2, 1)  # Collective libraries print there, and it is for results.
    is_alone = False
    try:
        jax.distributed.initialize(**arguments, heartbeat_timeout_seconds=cluster.timeout_seconds)
        is_alone = distributed.global_state.num_processes == 1  # As on a TPU VM that is no pod.
        devices.start()
        if not is_alone:
            devices.share_compilation_cache_or_drop_it()
        yield
    except BaseException as error:
        if is_alone or isinstance(error, SharedError):
            watcher.communicate(b"\n")
            raise
        # An orderly exit would wait for the other hosts, which are waiting in a collective.
        print(f"Host stopped by: {describe(error)}", file=sys.stderr, flush=True)
        os._exit(1)
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
    watcher.communicate(b"\n")


def worker_number() -> int:
    """As the cluster counts its machines. On a pod, JAX's process index follows the chips."""
    return int(distributed.global_state.process_id)


def is_leader() -> bool:
    return worker_number() == 0


def share(total: int) -> range:
    """This host's part of `range(total)`."""
    index, count = jax.process_index(), jax.process_count()
    return range(total * index // count, total * (index + 1) // count)


def gather(array: np.ndarray) -> list[np.ndarray]:
    """Every host's array, in order. Their first axes may differ."""
    if jax.process_count() == 1:
        return [array]
    # As bytes, because JAX would narrow 64-bit values.
    data = np.frombuffer(array.tobytes(), np.uint8)
    sizes = multihost_utils.process_allgather(np.int32(len(data)))
    padded = multihost_utils.process_allgather(np.pad(data, (0, 1 + sizes.max() - len(data))))
    return [
        np.frombuffer(row[:size].tobytes(), array.dtype).reshape(-1, *array.shape[1:])
        for row, size in zip(padded, sizes, strict=True)
    ]


def together(work: Callable[[], T]) -> T:
    """Runs `work` on every host, and waits for all. If it fails on one, all raise its error.

    Hosts check in once a second meanwhile, since a collective that waits too long times out.
    """
    if jax.process_count() == 1:
        return work()
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not multihost_utils.process_allgather(np.bool_(bool(wait([future], 1).done))).all():
        if future.done():
            threading.Event().wait(0.2)
    error = future.exception()
    for index, message in enumerate(_exchange(error and describe(error))):
        if message:
            raise SharedError(f"Host {index}: {message}" if index else message)
    return future.result()


def on_leader(work: Callable[[], T]) -> T:
    """Runs `work` on the first host while the others wait. All get its result, through JSON."""
    return _exchange(together(lambda: work() if is_leader() else None))[0]


def least(value: int | None) -> int | None:
    """Of the hosts' values that are not None."""
    return min((each for each in _exchange(value) if each is not None), default=None)


def differ(value: Any) -> bool:
    first, *others = _exchange(value)
    return any(other != first for other in others)


def _exchange(value: Any) -> list[Any]:
    """Every host's value, by worker number."""
    parts = gather(np.frombuffer(json.dumps([worker_number(), value]).encode(), np.uint8))
    by_worker = dict(json.loads(part.tobytes()) for part in parts)
    return [by_worker[worker] for worker in sorted(by_worker)]
