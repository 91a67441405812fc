"""`model import`: torchxrayvision's classifiers as bundles."""

import math
import pickle
import sys
import tempfile
import warnings
from collections import OrderedDict
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from cxr_pacs.errors import UserError
from cxr_pacs.inference.bundle import Bundle, check_vacant
from cxr_pacs.inference.manifest import CLASSIFIER, FindingSpec, NetworkSpec, Step
from cxr_pacs.training.columns import finding_key
from cxr_pacs.training.export import to_onnx
from cxr_pacs.training.new_bundle import check_name, save_new

# Its import turns off every warning in the process.
with warnings.catch_warnings():
    from torchxrayvision import models

PUBLISHED = {name: entry for name, entry in models.model_urls.items() if "-res" in name}
_DENSENET_PARTS = [
    *(models.DenseNet, models._DenseBlock, models._DenseLayer, models._Transition, OrderedDict, set),
    *(nn.Sequential, nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.MaxPool2d, nn.AvgPool2d, nn.Linear, nn.Upsample),
]


class Imported(nn.Module):
    """The library's scores as logits, without the outputs that were never trained.

    Its scores are rescaled so that 0.5 is each finding's operating point. That step is repeated here because
    the library's own writes through masks, which can't be exported.
    """

    operating_points: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        if isinstance(model, models.DenseNet):
            self.trunk = nn.Sequential(model.features, nn.ReLU(), nn.AdaptiveAvgPool2d(1))
            self.last = model.classifier
        else:
            self.trunk, self.last = nn.Sequential(*list(model.model.children())[:-1]), model.model.fc
        points = zip(model.targets, model.op_threshs.tolist(), strict=True)
        keys = [finding_key(name) if math.isfinite(point) else None for name, point in points]
        self.trained = [index for index, key in enumerate(keys) if key]
        self.findings = tuple(filter(None, keys))
        self.register_buffer("operating_points", model.op_threshs[self.trained].float())

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk((2 * images - 1) * 1024).flatten(1)
        raw, points = self.last(features)[:, self.trained].sigmoid(), self.operating_points
        scores = torch.where(raw < points, raw / (2 * points), 1 - (1 - raw) / (2 - 2 * points))
        scores = scores.clamp(1e-7, 1 - 1e-7)
        return (scores / (1 - scores)).log(), features


def import_weights(source: str, like: str | None, trust_pickle: bool, out: Path, name: str) -> Bundle:
    """`source` is a published model's name, or a file with the outputs of the one that it is `like`."""
    check_name(name)
    check_vacant(out)
    if like is not None and like not in PUBLISHED:
        raise UserError(f"--like takes one of {', '.join(PUBLISHED)}.")
    if Path(source).is_file():
        model = _from_file(Path(source), like, trust_pickle)
    elif source in models.model_urls:
        model = _download(source)
    else:
        raise UserError(f"{source} is neither a file nor one of {', '.join(PUBLISHED)}.")
    network, size = Imported(model), getattr(model, "input_resolution", 224)
    if not network.findings:
        raise UserError(f"{source} has no trained output for any finding that cxr-pacs knows.")
    return save_new(
        out,
        {f"{CLASSIFIER}.onnx": to_onnx(network, size, ["logits", "features"])},
        name=name,
        input_size=size,
        networks={CLASSIFIER: NetworkSpec(architecture="torchxrayvision", outputs=network.findings)},
        findings=dict.fromkeys(network.findings, FindingSpec()),
        history=[Step(action="import", settings={"source": Path(source).name, "like": like})],
    )


def _download(name: str) -> nn.Module:
    try:
        with redirect_stdout(sys.stderr):
            return models.get_model(name)
    except Exception as error:  # The library raises whatever its download or its unpickling did.
        raise UserError(
            f"torchxrayvision could not get {name} ({type(error).__name__}). Download "
            f"{models.model_urls[name]['weights_url']} yourself, and import that file."
        ) from error


def _from_file(path: Path, like: str | None, trust_pickle: bool) -> nn.Module:
    state = _read_state(path, trust_pickle)
    own_points = state.pop("op_threshs", None)
    like = like or next((name for name in PUBLISHED if _file_name(name) == path.name), None)
    if like is None and own_points is None:
        raise UserError(
            f"{path} does not say which of its outputs were trained. Name the published model that has "
            f"the same ones with --like: {', '.join(PUBLISHED)}."
        )
    try:
        model = _resnet(state, like) if like and like.startswith("resnet") else _densenet(state)
    except RuntimeError as error:
        raise UserError(f"{path} does not hold the weights of {like or 'a DenseNet-121'}.") from error
    model.op_threshs = torch.tensor(PUBLISHED[like]["op_threshs"]) if own_points is None else own_points
    if like:
        model.targets = PUBLISHED[like]["labels"]
    return model


def _read_state(path: Path, trust_pickle: bool) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_DENSENET_PARTS), warnings.catch_warnings(action="ignore"):
            saved = torch.load(path, map_location="cpu", weights_only=not trust_pickle)
        if not isinstance(saved, nn.Module):
            return dict(saved)
        for module in saved.modules():
            # The published DenseNets were saved before torch had this attribute.
            vars(module).setdefault("_non_persistent_buffers_set", set())
        points = getattr(saved, "op_threshs", None)
        return saved.state_dict() | ({} if points is None else {"op_threshs": points})
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} is damaged, or holds more than weights, so that loading it could run code. "
            "If you trust where it came from, add --trust-pickle."
        ) from error
    except Exception as error:  # A damaged pickle can raise anything.
        raise UserError(f"{path} is not a file of torch weights ({type(error).__name__}).") from error


def _densenet(state: dict[str, Tensor]) -> nn.Module:
    model = models.DenseNet()
    model.load_state_dict(state)
    return model


def _resnet(state: dict[str, Tensor], like: str) -> nn.Module:
    """The library builds a ResNet only from its cache, so it is given one that holds these weights."""
    with tempfile.TemporaryDirectory() as cache, redirect_stdout(None):
        torch.save(
            {name.removeprefix("model."): state[name] for name in state}, Path(cache, _file_name(like))
        )
        return models.ResNet(like, cache_dir=cache)


def _file_name(published: str) -> str:
    return PUBLISHED[published]["weights_url"].rpartition("/")[2]
