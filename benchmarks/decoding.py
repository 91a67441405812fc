"""CPU time and memory from file to scores in each transfer syntax, beside the same libraries used naively.

    python -m benchmarks.decoding

The naive path needs the `xrv` extra, and `python-gdcm` to read JPEG Lossless.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from pydicom import dcmread, uid
from pydicom.pixels import apply_voi_lut, get_decoder

from benchmarks.memory import peak_mb
from cxr_pacs.imaging.reader import read_tensor
from cxr_pacs.inference.assessor import Assessor
from tests.support.encodings import COMPRESSED, encode
from tests.support.radiographs import CHEST

SYNTAXES = (uid.ExplicitVRLittleEndian, *COMPRESSED)
ROUNDS = 5
LARGE = (5000, 4000)


def naive_scorer():
    import torch
    import torchxrayvision as xrv

    torch.set_num_threads(1)
    network, resize = xrv.models.DenseNet().eval(), xrv.datasets.XRayResizer(224)

    def score(path):
        dataset = dcmread(path)
        values = apply_voi_lut(dataset.pixel_array, dataset)
        image = resize(xrv.datasets.normalize(values.max() - values, 2**dataset.BitsStored)[None])
        with torch.no_grad():
            return network(torch.from_numpy(image)[None])

    return score


def milliseconds(functions, path):
    """Median CPU times, taken in turn so that a noisy machine slows all alike."""
    times = {function: [] for function in functions}
    for _ in range(ROUNDS):
        for function in functions:
            start = time.process_time()
            function(path)
            times[function].append(1000 * (time.process_time() - start))
    return [statistics.median(each) for each in times.values()]


def compare(path):
    tensor = partial(read_tensor, size=224)
    ours = [tensor, Assessor(device="cpu").assess, Assessor(device="cpu", pictures=True).assess]
    naive = naive_scorer()
    print("| Syntax | To tensor | To scores | With picture | Naive, to scores | Ratio, with picture |")
    for syntax in SYNTAXES:
        path.write_bytes(encode(dcmread(CHEST), syntax))
        times = milliseconds([*ours, naive] if get_decoder(syntax).is_available else ours, path)
        cells = [f"{each:.0f} ms" for each in times] + [f"{each / times[2]:.1f}x" for each in times[3:]]
        print(f"| {syntax.name} | {' | '.join(cells)} |", flush=True)


def scale(path):
    film = dcmread(CHEST)
    nearest = [np.arange(new) * old // new for new, old in zip(LARGE, film.pixel_array.shape, strict=True)]
    noise = np.random.default_rng(0).integers(0, 64, LARGE, np.uint16)
    film.PixelData = (film.pixel_array[np.ix_(*nearest)] + noise).tobytes()
    film.Rows, film.Columns = LARGE
    print("\n| 4000 x 5000 | To scores, with picture | Peak resident memory |")
    for syntax in SYNTAXES:
        path.write_bytes(encode(film, syntax))
        print(f"| {syntax.name} | ", end="", flush=True)
        subprocess.run([sys.executable, "-m", __spec__.name, path], check=True)


def measure_alone(path):
    assessor = Assessor(device="cpu", pictures=True)
    assessor.assess(CHEST)
    start = time.process_time()
    assert assessor.assess(path).findings
    spent = 1000 * (time.process_time() - start)
    print(f"{spent:.0f} ms | {peak_mb(psutil.Process())} MB |")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_alone(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder, "film.dcm"))
            scale(Path(folder, "film.dcm"))
