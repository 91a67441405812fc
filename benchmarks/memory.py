"""Peak resident memory. getrusage would report the parent's, which survives a fork."""

from pathlib import Path


def peak_mb(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024
