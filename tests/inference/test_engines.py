import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from cxr_pacs.errors import UserError
from cxr_pacs.imaging.reader import read_tensor
from cxr_pacs.inference import classifier
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.engines import open_engine, resolve_device
from cxr_pacs.inference.torch_engine import TorchEngine
from tests.support import radiographs

NEEDS_CUDA = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
def test_torch_agrees_with_onnx_runtime(device):
    bundle = Bundle.load(None)
    size = bundle.manifest.input_size
    images = np.stack([read_tensor(path, size) for path in (radiographs.CHEST, radiographs.LEG)])[:, None]
    expected = open_engine(bundle, "classifier", "cpu").run(images)
    outputs = TorchEngine(bundle.read("classifier.safetensors"), device).run(images)
    assert outputs.keys() == expected.keys()
    for name, values in outputs.items():
        np.testing.assert_allclose(values, expected[name], atol=1e-4, rtol=0)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
def test_half_precision_keeps_the_probabilities(device, monkeypatch):
    bundle = Bundle.load(None)
    film = read_tensor(radiographs.CHEST, bundle.manifest.input_size)
    images = np.stack([film, film**0.5, film**2])

    def probabilities():
        predictions = classifier.Classifier(bundle).classify(images)
        return np.array([[score.probability for score in each.findings.values()] for each in predictions])

    expected = probabilities()
    engine = TorchEngine(bundle.read("classifier.safetensors"), device, half=True)
    monkeypatch.setattr(classifier, "open_engine", lambda *_: engine)
    assert 0 < np.abs(probabilities() - expected).max() < 0.005


def run_python(code, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment | variables, capture_output=True, text=True
    )


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_an_error():
    code = "from cxr_pacs.inference.engines import resolve_device as r; print(r('auto')); r('cuda')"
    result = run_python(code, CUDA_VISIBLE_DEVICES="")
    assert result.stdout == "cpu\n"
    assert "UserError: The device is set to cuda, but" in result.stderr


def test_an_unknown_device_is_refused():
    with pytest.raises(UserError, match="auto, cpu or cuda"):
        resolve_device("tpu")


def test_classifying_needs_no_torch_and_leaves_no_telemetry_files(tmp_path):
    code = """
import os, sys, numpy
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.classifier import Classifier
classifier = Classifier(Bundle.load(None))
classifier.classify(numpy.zeros((1, classifier.input_size, classifier.input_size), "float32"))
print(os.environ["ORT_DISABLE_TELEMETRY"], {"torch", "sklearn", "matplotlib"} & set(sys.modules))
"""
    assert run_python(code, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path)).stdout == "1 set()\n"
    assert not list(tmp_path.iterdir())
