"""The cores, devices and memory at hand, and a function's work spread over all local devices."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from ..cores import n_cores

MOST_ROOMINESS = 128


def host_threads() -> int:
    """How many threads can keep the hardware busy. One CPU device runs a call on each core that we may use."""
    if jax.default_backend() != "cpu" or jax.local_device_count() > 1:
        return 1
    return n_cores()


def host_bytes() -> int:
    """The memory of the machine or its container, or a modest guess where the system does not tell."""
    whole = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**33
    with suppress(OSError, ValueError):  # it reads "max" if there is no limit
        return min(whole, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return whole


def device_kind() -> str:
    """What this thread computes on: "cpu", or an accelerator's model, such as "NVIDIA L4"."""
    chosen = jax.config.jax_default_device
    return (chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]).device_kind


def accelerator_bytes() -> int | None:
    """The free memory of the fullest accelerator, or None on a CPU or where the allocator keeps no count."""
    statistics = [device.memory_stats() or {} for device in jax.local_devices() if device.platform != "cpu"]
    free = [each["bytes_limit"] - each["bytes_in_use"] for each in statistics if each.get("bytes_limit", 0) > 0]
    return min(free, default=None)


def roominess() -> int:
    """How many times a CPU's block to give the device: small ones leave an accelerator idle, so one for each GB."""
    if jax.default_backend() == "cpu":
        return 1
    limit = min((device.memory_stats() or {}).get("bytes_limit", 0) for device in jax.local_devices())
    return max(1, min(MOST_ROOMINESS, limit >> 30)) if limit > 0 else 8


def over_devices(function: Callable[[Any, Any], Any], shared: Any, own: Any) -> Any:
    """`function(shared, own)`, with the leading axis of `own` and of the result dealt out among the local devices.

    Each device runs its own loops, so none waits for another's slowest member.
    """
    if jax.local_device_count() == 1:
        return function(shared, own)
    mesh, dealt = Mesh(np.array(jax.local_devices()), ("members",)), PartitionSpec("members")
    return jax.shard_map(function, mesh=mesh, in_specs=(PartitionSpec(), dealt), out_specs=dealt, check_vma=False)(
        shared, own
    )
