"""Our own network in torch, which is how it runs on a GPU."""

import numpy as np
import torch
from numpy.typing import NDArray

from cxr_pacs.inference.networks import Served, load_network


class TorchEngine:
    def __init__(self, weights: bytes, device: str) -> None:
        self._network = Served(load_network(weights)).to(device).eval()
        self._device = device

    def run(self, images: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        # TF32 would move a score in its third decimal, and a result should not depend on the device.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            outputs = self._network(torch.tensor(images, device=self._device))
        return {name: output.cpu().numpy() for name, output in zip(Served.OUTPUTS, outputs, strict=True)}
