"""Settings of glibc's allocator. They last for the process, so a Python call leaves them to its caller."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def reuse_freed_memory() -> None:
    """glibc hands each large array back to the system, and getting it again is a quarter of a large tile's time."""
    _set(_M_MMAP_MAX, 0)
    _set(_M_TRIM_THRESHOLD, 2**31 - 1)


def share_one_heap() -> None:
    """Each of a server's threads would keep a heap of its own, as large as the largest case that it has served."""
    _set(_M_ARENA_MAX, 1)


def _set(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
