"""The whole screen, as the service runs it, on sources that it never learnt from. Also its cost.

    python benchmarks/screen_accuracy.py DATA [--model BUNDLE]

DATA holds views.csv and nih/.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, uniform_filter1d
from screen_pictures import novelties

from cxr_pacs.imaging.reader import read_tensor
from cxr_pacs.inference.assessment import View
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.screen import Screen
from cxr_pacs.training.datasets import Purpose
from cxr_pacs.training.screen_table import read_chests, read_views

Image = NDArray[np.float32]

FAULTS: dict[str, tuple[Callable[[Image], Image], str]] = {
    "Gaussian blur, sigma 0.3% of the width": (lambda x: gaussian_filter(x, 0.003 * len(x)), "blurred"),
    "Gaussian blur, sigma 0.8% of the width": (lambda x: gaussian_filter(x, 0.008 * len(x)), "blurred"),
    "Gaussian blur, sigma 2% of the width": (lambda x: gaussian_filter(x, 0.02 * len(x)), "blurred"),
    "Movement over 3% of the width": (lambda x: uniform_filter1d(x, round(0.03 * len(x))), "blurred"),
    "Values times 0.4": (lambda x: x * 0.4, "too dark"),
    "Values times 2, clipped": (lambda x: np.minimum(x * 2, 1), "too bright"),
    "Contrast times 0.25": (lambda x: 0.375 + x / 4, "low contrast"),
    "Mirrored": (lambda x: x[:, ::-1], "mirrored"),
}


def table(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def tally(words: Iterable[str | None]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(filter(None, words)).most_common())


def gist(warning: str) -> str:
    return re.split(r",| \(", warning)[0].removeprefix("The image ")


def show_sources(screen: Screen, groups: dict[tuple[str, str], list[Image]]) -> None:
    table("Source", "View", "Images", "Taken", "Refused as", "Turned or inverted", "Warnings")
    for (source, view), images in groups.items():
        verdicts = [screen.judge(image) for image in images]
        row(
            *(source, view, len(images), sum(verdict.accepted for verdict in verdicts)),
            tally(verdict.reason_code for verdict in verdicts),
            sum(bool(verdict.turns or verdict.negative) for verdict in verdicts),
            tally(gist(warning) for verdict in verdicts for warning in verdict.warnings),
        )


def show_poses(screen: Screen, chests: Sequence[Image]) -> None:
    table("Quarter turns", "Negative", "Put right", "Skipped", "Scored in a wrong pose", "CPU ms")
    for negative, turns in np.ndindex(2, 4):
        posed = [np.rot90(1 - chest if negative else chest, turns).copy() for chest in chests]
        start = time.process_time()
        verdicts = [screen.judge(image) for image in posed]
        milliseconds = (time.process_time() - start) * 1000 / len(chests)
        right = [
            (verdict.turns, verdict.negative) == (turns, negative) for verdict in verdicts if verdict.accepted
        ]
        row(
            turns,
            bool(negative),
            sum(right),
            len(chests) - len(right),
            right.count(False),
            f"{milliseconds:.2f}",
        )


def show_faults(screen: Screen, chests: Sequence[Image]) -> None:
    table("Fault", "Chests", "Taken", "With the right warning")
    for name, (spoil, words) in FAULTS.items():
        taken = [verdict for verdict in map(screen.judge, map(spoil, chests)) if verdict.accepted]
        row(name, len(chests), len(taken), sum(words in " ".join(verdict.warnings) for verdict in taken))


def main(data: Path, model: Path | None = None) -> None:
    bundle = Bundle.load(model)
    screen, size = Screen(bundle), bundle.manifest.input_size
    groups = defaultdict[tuple[str, str], list[Image]](list)
    for entry in read_views(data / "views.csv", Purpose.TEST):
        groups[entry.source, entry.view].append(read_tensor(entry.path, size))
    chests = [image for (_, view), images in groups.items() if view == View.FRONTAL_CHEST for image in images]
    nih = [read_tensor(entry.path, size) for entry in read_chests(data / "nih", Purpose.TEST)]
    made_up = {(kind, "none"): pictures for kind, pictures in novelties(size, 250).items()}
    show_sources(screen, {**groups, ("nih, test list", View.FRONTAL_CHEST): nih, **made_up})
    show_poses(screen, chests[::2])
    show_faults(screen, chests[::4])


if __name__ == "__main__":
    typer.run(main)
