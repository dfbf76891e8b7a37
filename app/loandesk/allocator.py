"""Options of glibc's memory allocator. Under any other C library these functions do nothing."""

import ctypes
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def limit_malloc_arenas() -> None:
    """Make all threads share one heap. Call it before any thread starts.

    glibc otherwise keeps each thread's peak allocation, about 10 MB in a server under load.
    """
    _set_malloc_options({_M_ARENA_MAX: 1})


def retain_freed_memory() -> None:
    """Make glibc reuse freed arrays. Faulting in new pages takes a third of a batch's time."""
    _set_malloc_options({_M_TRIM_THRESHOLD: 2**28, _M_TOP_PAD: 2**26, _M_MMAP_THRESHOLD: 2**25})


def _set_malloc_options(values_by_parameter: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in values_by_parameter.items():
            ctypes.CDLL(None).mallopt(parameter, value)
