"""How much to do at once."""

import os


def usable_cores(most: int = 8) -> int:
    """Those that this process may run on, which a container or systemd can narrow."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, most)
