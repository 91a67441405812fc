"""Running a network: ONNX Runtime on a CPU, torch on a GPU."""

import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

from cxr_pacs.errors import UserError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from cxr_pacs.inference.bundle import Bundle

CHESTNET = "folded-chestnet"
INPUT = "image"


class Engine(Protocol):
    def run(self, images: "NDArray[np.float32]") -> "dict[str, NDArray[np.float32]]":
        """Every output by name, for `[n, 1, size, size]` images."""


class OnnxEngine:
    def __init__(self, model: bytes, threads: int = 1) -> None:
        # Its official builds report to their maker unless this is set before the import.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        # Idle threads would otherwise spin, on cores that the decoders need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, images: "NDArray[np.float32]") -> "dict[str, NDArray[np.float32]]":
        return dict(zip(self._outputs, self._session.run(None, {INPUT: images}), strict=True))


def open_engine(bundle: "Bundle", network: str, device: str, threads: int = 1) -> Engine:
    """The engine for one of a bundle's networks. Those that came from elsewhere always run on the CPU."""
    if bundle.manifest.networks[network].architecture == CHESTNET and resolve_device(device) == "cuda":
        from cxr_pacs.inference.torch_engine import TorchEngine

        return TorchEngine(bundle.read(f"{network}.safetensors"), "cuda", half=True)
    return OnnxEngine(bundle.read(f"{network}.onnx"), threads)


def resolve_device(device: str) -> str:
    """The device that "auto", "cpu" or "cuda" stands for on this machine."""
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"The device must be auto, cpu or cuda, not {device!r}.")
    if device == "cpu":
        return "cpu"
    obstacle = _why_not_cuda()
    if obstacle and device == "cuda":
        raise UserError(f"The device is set to cuda, but {obstacle}. Set it to cpu or auto.")
    return "cpu" if obstacle else "cuda"


@cache
def _why_not_cuda() -> str | None:
    # Asking torch takes seconds, so machines without NVIDIA's driver are answered first.
    if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))):
        return "this machine has no CUDA device"
    if find_spec("torch") is None:
        return "torch is not installed (pip install 'cxr-pacs[torch]')"
    # In another process, because one that has touched CUDA can't fork workers that use it.
    probe = [sys.executable, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"]
    return "torch finds no CUDA device" if subprocess.run(probe, capture_output=True).returncode else None
