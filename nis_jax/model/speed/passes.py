"""How many lists a device takes at once: few enough for a CPU's cache, or for a card's memory."""

import math
from collections.abc import Callable
from typing import Any

import jax

from nis_jax.core.errors import NisError
from nis_jax.model.config import ModelConfig

CACHED_TOKENS, CACHED_TOKENS_IF_DEEP = 60_000, 16_000
CACHED_VALUES = 2_000_000
"""Tokens times width times layers, so that a pass's work space stays with malloc between steps."""
MEMORY_SHARE = 0.7
"""Of a device's memory, for one program. The rest is for validation, and for fragmentation."""


def lists_for_the_cache(tokens_per_list: float, config: ModelConfig) -> int:
    """A power of two, as batch sizes are."""
    tokens = CACHED_TOKENS if config.layers == 1 else CACHED_TOKENS_IF_DEEP
    tokens = min(tokens, CACHED_VALUES // (config.width * config.layers))
    return int(2 ** round(math.log2(max(tokens / max(tokens_per_list, 1), 1))))


def lists_that_fit(most: int, compiled_for: Callable[[int], Any], limit: int | None) -> int:
    """Up to `most`, so that the program that `compiled_for` gives fits in `limit` bytes."""
    if limit is None:
        return most
    lists, allowed = most, MEMORY_SHARE * limit
    while (needed := _bytes_needed(compiled_for, lists, limit)) > allowed:
        if lists == 1:
            raise NisError(
                f"One list needs {needed / 1e9:.1f} GB, and the device has {limit / 1e9:.1f} GB. "
                "Lower `candidates` in a --config file, or use a smaller preset or catalog."
            )
        lists = max(lists // 2 ** math.ceil(math.log2(needed / allowed)), 1)
    return lists


def _bytes_needed(compiled_for: Callable[[int], Any], lists: int, limit: int) -> float:
    try:
        memory = compiled_for(lists).memory_analysis()
    except jax.errors.JaxRuntimeError as error:  # A TPU refuses to compile what cannot fit.
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return 2.0 * limit
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return float(held + memory.temp_size_in_bytes)
