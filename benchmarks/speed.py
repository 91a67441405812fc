"""The product against the same libraries used naively, timed from outside. See docs/performance.md.

    python -m benchmarks.speed [--rounds 3] [SCENARIO...]

Needs DCMTK, Orthanc, PostgreSQL, Redis and the `test` extra, and `python-gdcm` for the baseline to read
JPEG Lossless.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from pydicom import uid

from benchmarks.films import write_studies
from benchmarks.rig import rig
from tests.support.service import COMMAND

WARM_UP = 8
#: The baseline gets fewer studies, so that both sides run for seconds.
OURS, NAIVE = 240, 40


def throughput(made, files):
    made.round_trip(files[:WARM_UP])
    return (len(files) - WARM_UP) / made.round_trip(files[WARM_UP:])


def measured(contender, files, **options):
    with rig(contender, **options) as made:
        return throughput(made, files)


def lone_study(made, files):
    """Long enough after the last for every association to have closed."""
    return median(1000 * made.round_trip([file]) for file in files if not time.sleep(1.5))


def service(folder, rounds):
    files, densenet = write_studies(folder / "films", WARM_UP + OURS + 5), import_densenet(folder)
    files, lone = files[:-5], files[-5:]
    for _ in range(rounds):
        with rig("baseline") as made:
            naive, naive_wait = throughput(made, files[: WARM_UP + NAIVE]), lone_study(made, lone)
        with rig("product") as made:
            yield "SR only, embedded", "studies/s", throughput(made, files), naive
            yield "One study on an idle service", "ms", lone_study(made, lone), naive_wait
        yield (
            "SR only, PostgreSQL and Redis",
            "studies/s",
            measured("product", files, distributed=True),
            naive,
        )
        yield "With the summary image", "studies/s", measured("product", files, summary_image=True), naive
        yield "With DenseNet-121", "studies/s", measured("product", files[:108], model=densenet), naive


def import_densenet(folder):
    import torch

    from benchmarks.naive.model import network

    torch.save(network().state_dict(), folder / "densenet.pt")
    command = ["model", "import", folder / "densenet.pt", "--like", "densenet121-res224-all"]
    subprocess.run([*COMMAND, *command, "--out", folder / "densenet"], check=True, capture_output=True)
    return folder / "densenet"


def receiving(folder, rounds):
    files = write_studies(folder / "films", WARM_UP + OURS)

    def rate(contender, **options):
        with rig(contender, **options) as made:
            made.send(files[:WARM_UP])
            return OURS / made.send(files[WARM_UP:])

    for _ in range(rounds):
        yield (
            "Receiving alone, against Orthanc",
            "studies/s",
            rate("product", commands=["listen"]),
            rate("orthanc"),
        )


def compressed(folder, rounds):
    syntaxes = {
        "JPEG Lossless": uid.JPEGLosslessSV1,
        "JPEG-LS": uid.JPEGLSLossless,
        "JPEG 2000": uid.JPEG2000Lossless,
    }
    for name, syntax in syntaxes.items():
        files = write_studies(folder / name, WARM_UP + 80, syntax)
        for _ in range(rounds):
            yield name, "studies/s", measured("product", files), measured("baseline", files[: WARM_UP + 20])


def analyze(folder, rounds):
    write_studies(folder / "films", 200)

    def rate(*command):
        start = time.perf_counter()
        subprocess.run([*command, folder / "films"], check=True, capture_output=True)
        return 200 / (time.perf_counter() - start)

    for _ in range(rounds):
        ours, naive = (
            rate(*COMMAND, "analyze", "--json"),
            rate(sys.executable, "-m", "benchmarks.naive.model"),
        )
        yield "`analyze` on 200 files, start-up included", "files/s", ours, naive


SCENARIOS = {scenario.__name__: scenario for scenario in (service, receiving, compressed, analyze)}


def run(scenario, rounds):
    folder, results = Path(tempfile.mkdtemp(prefix="cxr-pacs-films-")), {}
    try:
        for name, unit, ours, theirs in scenario(folder, rounds):
            results.setdefault((name, unit), []).append((ours, theirs))
            print(f"{name}: {ours:.1f} against {theirs:.1f} {unit}", file=sys.stderr)
    finally:
        shutil.rmtree(folder)
    for (name, unit), pairs in results.items():
        ratios = [theirs / ours if unit == "ms" else ours / theirs for ours, theirs in pairs]
        figures = " | ".join(f"{median(side):.3g} {unit}" for side in zip(*pairs, strict=True))
        print(
            f"| {name} | {figures} | {median(ratios):.1f}x | {min(ratios):.1f} to {max(ratios):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Measure | cxr-pacs | Baseline | Median ratio | Range |\n|---|---|---|---|---|")
    for name in arguments.scenarios or SCENARIOS:
        run(SCENARIOS[name], arguments.rounds)
