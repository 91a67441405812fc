"""Progress bars, on standard error so that a command's output stays clean."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")


_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(line: str) -> None:
    _console.print(line)


def bar() -> Progress:
    return Progress(console=_console, transient=True, refresh_per_second=2, disable=not _console.is_terminal)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with bar() as progress:
        yield from progress.track(items, total=total, description=description)
