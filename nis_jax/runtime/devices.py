"""Everything that depends on how `jax.pmap` lays arrays out, and on what the machine has."""

import ctypes
import os
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src import cloud_tpu_init, hardware_utils, xla_bridge

from nis_jax.core.errors import NisError
from nis_jax.runtime import storage

T = TypeVar("T")

AXIS = "devices"
MOST_CPU_DEVICES = 8
WSL_CUDA = "/usr/lib/wsl/lib/libcuda.so.1"


def on_all_devices(function: Callable[..., Any]) -> Any:
    """Maps over the devices of every host, along `AXIS`. The first argument is donated."""
    return jax.pmap(function, axis_name=AXIS, donate_argnums=0)


def on_local_devices(function: Callable[..., Any]) -> Any:
    """Maps over this host's devices. Other hosts need not make the same calls."""
    return jax.pmap(function, devices=jax.local_devices())


def replicate(tree: T) -> T:
    """A copy on each local device, along a new first axis."""
    count = jax.local_device_count()
    return _on_devices(jax.tree.map(lambda x: np.broadcast_to(x, (count, *np.shape(x))), tree))


def _on_devices(tree: T) -> T:
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()), (AXIS,))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(AXIS))
    return jax.tree.map(lambda leaf: jax.device_put(leaf, sharding), tree)


def shard(tree: T) -> T:
    """Splits the first axis over the local devices."""
    return split_rows(tree, jax.local_device_count())


def split_rows(tree: T, parts: int) -> T:
    """Each array as `parts` equal parts, along a new first axis."""
    return jax.tree.map(lambda x: x.reshape(parts, len(x) // parts, *x.shape[1:]), tree)


def first_replica(tree: T) -> T:
    """As NumPy arrays of their own, which outlive a donation."""
    return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data).reshape(x.shape[1:]), tree)


def is_accelerated() -> bool:
    return jax.default_backend() != "cpu"


def memory_limit() -> int | None:
    """The bytes that JAX may use on one accelerator. A CPU has no such figure."""
    limit: int | None = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit


def compute_dtype() -> str:
    return "bfloat16" if is_accelerated() else "float32"


def attached_accelerator() -> str | None:
    """What the machine has, whether or not JAX can use it; nothing if the CPU was asked for."""
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return None
    if hardware_utils.num_available_tpu_chips_and_device_id()[0]:
        return "TPU"
    # WSL2 has the same device file for any maker's graphics.
    is_other_graphics = os.path.exists("/dev/dxg") and not os.path.exists(WSL_CUDA)
    has_gpu = hardware_utils.has_visible_nvidia_gpu() and not is_other_graphics
    return "GPU" if has_gpu and not _gpus_are_hidden() else None


def _gpus_are_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1", "NoDevFiles")


def has_tpu_library() -> bool:
    return cloud_tpu_init.running_in_cloud_tpu_vm


def start() -> None:
    """Starts JAX's backend now, so that a failure gets a message."""
    asked = jax.config.values["jax_platforms"]
    if not asked and _gpus_are_hidden() and attached_accelerator() is None:
        jax.config.update("jax_platforms", "cpu")  # CUDA's plugin fails if it finds no GPU.
    try:
        jax.devices()
    except (AssertionError, RuntimeError) as error:
        cause = str(error).partition(" (set JAX_PLATFORMS")[0] or "the machine has no such device"
        raise NisError(
            f"JAX could not start{f' with JAX_PLATFORMS={asked}' * bool(asked)}: "
            f"{cause.rstrip('. ')}. Set JAX_PLATFORMS=cpu to use the CPU."
        ) from None


def unused_accelerator() -> str | None:
    """A message, if the machine has an accelerator and JAX has fallen back to the CPU."""
    kind = attached_accelerator()
    if kind is None or is_accelerated():
        return None
    extra = "tpu" if kind == "TPU" else "cuda13"
    return (
        f"This machine has a {kind}, but JAX sees only the CPU. Run "
        f'`pip install "jax[{extra}]=={jax.__version__}"`, or set JAX_PLATFORMS=cpu to use the CPU.'
    )


def use_compilation_cache() -> None:
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(RuntimeError):  # A container's user may have no home.
            jax.config.update("jax_compilation_cache_dir", str(storage.cache_folder()))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def share_compilation_cache_or_drop_it() -> None:
    """For several GPU hosts, which split autotuning between them.

    Only the first writes the cache. If it alone then finds a program there, the others wait for
    its share of the tuning. So they use no cache, unless it is in a bucket.
    """
    folder = jax.config.values["jax_compilation_cache_dir"] or ""
    if jax.default_backend() == "gpu" and not storage.is_remote(folder):
        jax.config.update("jax_enable_compilation_cache", False)
        jax.config.update("jax_compilation_cache_dir", None)


def release_programs() -> None:
    """A compiled CPU program holds thousands of memory maps, and XLA crashes at Linux's limit."""
    jax.clear_caches()


def configure_process(alone: bool = True) -> None:
    """For a process that trains or evaluates, `alone` or as one host. Best before JAX starts."""
    use_compilation_cache()
    if (
        alone
        and not xla_bridge.backends_are_initialized()  # In a notebook they may be.
        and jax.config.values["jax_num_cpu_devices"] < 0
        and "device_count" not in os.getenv("XLA_FLAGS", "")
    ):
        # Our operations are too small for XLA to share one between cores. So each core is a device.
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        jax.config.update("jax_num_cpu_devices", min(cores, MOST_CPU_DEVICES))
    if platform.libc_ver()[0] == "glibc":
        # XLA allocates its CPU work space anew for each step. Unless malloc keeps it, faulting
        # those pages in again takes as long as the step itself. A thread's arena keeps up to
        # 64 MiB in one piece, if padded. One arena for all would keep more, but compiling leaves
        # it so fragmented that steps then take half as long again.
        trim_threshold, top_pad, mmap_max = -1, -2, -4
        settings = {trim_threshold: 2**31 - 1, top_pad: 2**26, mmap_max: 0}
        for option, value in settings.items():
            ctypes.CDLL(None).mallopt(option, value)
