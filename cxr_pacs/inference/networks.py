"""The classifier's network, in torch. Only training and the GPU engine import this."""

from collections.abc import Iterable
from itertools import chain

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (32, 48, 96, 192)
FUSED_WIDTH = 96
STRIDE = 32


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs)
    )


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _convolution(width, width)
        self.second = _convolution(width, width)
        nn.init.constant_(self.second.get_parameter("1.weight"), 0.3)

    def forward(self, values: Tensor) -> Tensor:
        return (values + self.second(self.first(values).relu_())).relu_()


def _stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    residuals = (_Residual(outputs) for _ in range(blocks))
    return nn.Sequential(_convolution(inputs, outputs, stride=2), nn.ReLU(inplace=True), *residuals)


def _coordinates(like: Tensor) -> Tensor:
    """Two channels that tell each cell where it is: most findings have a usual place."""
    ramp = torch.linspace(-1, 1, like.shape[-1], device=like.device)
    return torch.stack(torch.meshgrid(ramp, ramp, indexing="ij"))[None]


class ChestNet(nn.Module):
    """A small residual network that scores every 16 px cell for each finding, then pools the cells."""

    def __init__(self, findings: int) -> None:
        super().__init__()
        stem, fine, middle, coarse = WIDTHS
        self.stem = _convolution(1, stem, kernel=8, stride=4)
        self.fine = _stage(stem, fine, blocks=1)
        self.place = nn.Conv2d(2, fine, 1, bias=False)
        self.middle = _stage(fine, middle, blocks=2)
        self.coarse = _stage(middle, coarse, blocks=1)
        self.from_middle = _convolution(middle, FUSED_WIDTH, kernel=1)
        self.from_coarse = _convolution(coarse, FUSED_WIDTH, kernel=1)
        self.from_whole = nn.Conv2d(coarse, FUSED_WIDTH, 1)
        self.score = nn.Conv2d(FUSED_WIDTH, findings, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Logits, the map behind each, and the last three stages, for `[n, 1, size, size]` in 0..1."""
        fine = self.fine(self.stem(images - 0.5).relu_())
        middle = self.middle(fine + self.place(_coordinates(fine)))
        coarse = self.coarse(middle)
        context = self.from_coarse(coarse) + self.from_whole(coarse.mean((2, 3), keepdim=True))
        fused = (
            self.from_middle(middle) + functional.interpolate(context, scale_factor=2, mode="bilinear")
        ).relu_()
        maps = self.score(fused).float()
        return log_mean_exp(maps), maps, [middle, coarse, fused]


def log_mean_exp(maps: Tensor) -> Tensor:
    """Pooling between the mean and the maximum, so that one small bright spot can carry a finding."""
    cells = maps.flatten(2)
    return cells.logsumexp(2) - torch.tensor(float(cells.shape[2])).log()


class Served(nn.Module):
    """One trained network, or the mean of several, with pooled features for heads fitted later."""

    OUTPUTS = ("logits", "maps", "features")

    def __init__(self, members: Iterable[ChestNet]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, maps, stages = zip(*(member(images) for member in self.members), strict=True)
        pooled = [pool(stage, (2, 3)) for stage in chain(*stages) for pool in (torch.mean, torch.amax)]
        return torch.stack(logits).mean(0), torch.stack(maps).mean(0), torch.cat([*logits, *pooled], dim=1)


def load_members(weights: bytes) -> list[ChestNet]:
    """The networks in a bundle's safetensors file."""
    state = safetensors.torch.load(weights)
    members = [ChestNet(len(values)) for name, values in state.items() if name.endswith(".score.bias")]
    Served(members).load_state_dict(state)
    return members
