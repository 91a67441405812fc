"""torchxrayvision as its README shows it. The weights are random, which changes nothing about the time.

python -m benchmarks.naive.model FOLDER
"""

import sys
import warnings
from functools import cache
from pathlib import Path

import torch
import torchxrayvision as xrv

warnings.simplefilter("ignore")


@cache
def network():
    torch.manual_seed(0)
    return xrv.models.DenseNet().eval()


def score(path):
    image = xrv.utils.read_xray_dcm(path)[None]
    image = xrv.datasets.XRayResizer(224)(xrv.datasets.XRayCenterCrop()(image))
    with torch.no_grad():
        outputs = network()(torch.from_numpy(image)[None]).sigmoid()[0]
    return dict(zip(xrv.datasets.default_pathologies[:14], outputs.tolist(), strict=False))


if __name__ == "__main__":
    for file in sorted(Path(sys.argv[1]).iterdir()):
        print(file, score(file))
