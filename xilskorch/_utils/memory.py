"""Keeping freed memory for the next step, and large things only while they are recent."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # the numbers of mallopt's parameters
_MB = 2**20


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc returns a step's tensors to the system, and faulting them in again can take longer than the step.

    In this block it keeps them. After it, the thresholds are those that glibc reaches by itself, but they no longer
    adapt. So it is for fits and explanations, and not for predictions, which may run in someone's server. A process
    that has its own allocator settings is left alone.
    """
    if not _IS_GLIBC or any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ):
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP_THRESHOLD, 32 * _MB)
    mallopt(_TRIM_THRESHOLD, 2047 * _MB)
    try:
        yield
    finally:
        mallopt(_TRIM_THRESHOLD, 64 * _MB)


def with_latest[K, V](kept: dict[K, V], key: K, value: V) -> dict[K, V]:
    """A cache of two large things: the new one, and the one that came before it."""
    return dict([*kept.items()][-1:]) | {key: value}
