"""Everything that depends on how `jax.pmap` lays arrays out, and on what the machine has."""

import ctypes
import os
import platform
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src import hardware_utils

T = TypeVar("T")

AXIS = "devices"


def on_all_devices(function: Callable[..., Any]) -> Any:
    """Maps over the devices of every host, along `AXIS`. The first argument is donated."""
    return jax.pmap(function, axis_name=AXIS, donate_argnums=0)


def on_local_devices(function: Callable[..., Any]) -> Any:
    """Maps over this host's devices. Other hosts need not make the same calls."""
    return jax.pmap(function, devices=jax.local_devices())


def replicate(tree: T) -> T:
    """A copy on each local device, along a new first axis."""
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()), (AXIS,))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(AXIS))

    def copies(leaf: Any) -> jax.Array:
        return jax.device_put(np.broadcast_to(leaf, (mesh.size, *np.shape(leaf))), sharding)

    return jax.tree.map(copies, tree)


def shard(tree: T) -> T:
    """Splits the first axis over the local devices."""
    return jax.tree.map(lambda x: x.reshape(jax.local_device_count(), -1, *x.shape[1:]), tree)


def first_replica(tree: T) -> T:
    """As NumPy arrays of their own, which outlive a donation."""
    return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data).reshape(x.shape[1:]), tree)


def is_accelerated() -> bool:
    return jax.default_backend() != "cpu"


def compute_dtype() -> str:
    return "bfloat16" if is_accelerated() else "float32"


def attached_accelerator() -> str | None:
    """What the machine has, whether or not JAX can use it; nothing if the CPU was asked for."""
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return None
    if hardware_utils.num_available_tpu_chips_and_device_id()[0]:
        return "TPU"
    return "GPU" if hardware_utils.has_visible_nvidia_gpu() else None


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


def configure_process() -> None:
    """Settings for a process that is ours alone. Call it before JAX starts its threads."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        jax.config.update("jax_compilation_cache_dir", os.path.join(cache, "nis-jax"))
    if platform.libc_ver()[0] == "glibc":
        # XLA allocates its CPU work space anew for each step. Unless malloc keeps it, faulting
        # those pages in again takes as long as the step itself.
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
