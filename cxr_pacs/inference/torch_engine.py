"""Our own network in torch, which is how it runs on a GPU."""

import numpy as np
import torch
from numpy.typing import NDArray

from cxr_pacs.inference.networks import Ensemble, load_network


class TorchEngine:
    def __init__(self, weights: bytes, device: str, *, half: bool = False) -> None:
        self._network = load_network(weights).to(device).eval()
        self._device, self._half = device, half

    def run(self, images: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        with (
            torch.inference_mode(),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),  # Full precision means just that.
            torch.autocast(self._device, torch.float16, enabled=self._half),
        ):
            outputs = self._network(torch.tensor(images, device=self._device))
        return {
            name: output.float().cpu().numpy() for name, output in zip(Ensemble.OUTPUTS, outputs, strict=True)
        }
