"""Keep freed memory for the next study.

glibc gives a few megabytes back to the kernel as soon as they are free, and the next picture then takes a
page fault for every 4 kB of them.
"""

import ctypes

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """For this process and those that it forks. Blocks past 16 MB still go back at once."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 48 * 2**20)
