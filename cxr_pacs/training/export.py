"""A torch network as the files of a bundle."""

import io
import warnings
from collections.abc import Sequence

import safetensors.torch
import torch
from torch import nn

from cxr_pacs.inference.engines import INPUT


def to_onnx(network: nn.Module, size: int, outputs: Sequence[str]) -> bytes:
    """A network that takes `[n, 1, size, size]`, with its outputs named in order."""
    stream = io.BytesIO()
    # The tracing exporter is several times quicker than the newer one, and writes no local paths in the file.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network.eval(),
            (torch.zeros(2, 1, size, size),),
            stream,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=list(outputs),
            dynamic_axes={name: {0: "n"} for name in (INPUT, *outputs)},
            opset_version=18,
            dynamo=False,
        )
    return stream.getvalue()


def to_safetensors(network: nn.Module) -> bytes:
    return safetensors.torch.save(
        {name: values.contiguous() for name, values in network.state_dict().items()}
    )
