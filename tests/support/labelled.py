"""Small labelled sets whose findings are bright patches, and bundles that have learnt them."""

import csv
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from typer.testing import CliRunner

from cxr_pacs.cli.app import app
from cxr_pacs.findings import FINDINGS
from cxr_pacs.imaging.reader import read_tensor
from tests.support import radiographs

SIZE = 128
#: Where each finding's patch is: left, top, and side, in pixels.
PATCHES = {"pleural_effusion": (16, 72, 28), "cardiomegaly": (84, 24, 28)}
CHEXPERT = [finding.chexpert for finding in FINDINGS.values() if finding.chexpert]


def model(*arguments):
    """Run `cxr-pacs model ...` in this process, and return what it printed."""
    result = CliRunner().invoke(app, ["model", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def film(findings, seed):
    """The sample chest in 0..1, with a patch for each finding, and a contrast and noise of its own."""
    random = np.random.default_rng(seed)
    pixels = _chest() * random.uniform(0.85, 1) + random.normal(0, 0.01, (SIZE, SIZE))
    for key in findings:
        left, top, side = PATCHES[key]
        pixels[top : top + side, left : left + side] = 0.95
    return pixels.clip(0, 1)


@cache
def _chest():
    return read_tensor(radiographs.CHEST, SIZE)


def save_film(path, findings=(), seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * film(findings, seed)).astype(np.uint8)).save(path)
    return path


def write_csv(path, rows):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return path


def findings_of(number):
    """A third of the films have an effusion, and a quarter a large heart."""
    return [key for key, period in (("pleural_effusion", 3), ("cardiomegaly", 4)) if number % period == 0]


@cache
def _folder():
    return TemporaryDirectory(prefix="cxr-pacs-labelled-")


@cache
def chexpert_folder():
    """120 frontal films of 60 patients in CheXpert's layout, and a lateral that has no file."""
    folder = Path(_folder().name, "CheXpert-v1.0-small")
    rows = [["Path", "Sex", "Age", "Frontal/Lateral", "AP/PA", *CHEXPERT]]
    for number in range(120):
        name = f"{folder.name}/train/patient{number // 2:05}/study{number % 2 + 1}/view1_frontal.jpg"
        keys = findings_of(number)
        save_film(folder.parent / name, keys, number)
        present = [FINDINGS[key].chexpert for key in keys] or ["No Finding"]
        about = [
            ("Female", "Male")[number // 2 % 2],
            20 + number // 2,
            "Frontal",
            ("AP", "PA")[number % 5 > 1],
        ]
        rows.append([name, *about, *("1.0" if column in present else "" for column in CHEXPERT)])
    lateral = f"{folder.name}/train/patient00001/study1/view2_lateral.jpg"
    write_csv(folder / "train.csv", [*rows, [lateral, "Male", 21, "Lateral", "", *[""] * len(CHEXPERT)]])
    return folder


TRAINING = ("--size", 64, "--batch-size", 8, "--validation-share", 0.3, "--threads", 1, "--device", "cpu")


@cache
def chexpert_bundle():
    """A bundle trained on that set, once for all tests. It assesses the two findings with patches."""
    out = Path(_folder().name, "bundle")
    model("train", chexpert_folder(), "--out", out, "--epochs", 6, *TRAINING)
    return out
