"""Limits glibc's malloc arenas, since one thread cannot reuse memory freed in another's."""

import ctypes
import platform

_M_ARENA_MAX = -8  # from glibc's malloc.h


def limit_malloc_arenas() -> None:
    """Use one arena. Call it before importing libraries, whose threads create permanent arenas."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
