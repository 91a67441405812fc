"""Pretrained timm networks as frozen feature extractors."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from cxr_pacs.errors import UserError


class Backbone(nn.Module):
    """Feeds our grey tensor to a network as it was trained: its size, its channels, its mean and deviation.

    The whole field is kept, where timm would crop the centre.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        try:
            self.network = timm.create_model(name.removeprefix("timm/"), pretrained=True, num_classes=0)
        except Exception as error:  # timm and the hub raise many kinds, for a wrong name or no network.
            raise UserError(f"timm could not load {name}: {error}") from error
        config = timm.data.resolve_model_data_config(self.network)
        self.size, self.interpolation = config["input_size"][1:], config["interpolation"]
        self.register_buffer("mean", torch.tensor(config["mean"]).view(1, -1, 1, 1))
        self.register_buffer("deviation", torch.tensor(config["std"]).view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        mode = "bicubic" if self.interpolation == "bicubic" else "bilinear"
        images = functional.interpolate(images, size=tuple(self.size), mode=mode)
        return self.network((images - self.mean) / self.deviation)
