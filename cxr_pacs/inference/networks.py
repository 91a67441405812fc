"""The classifier's network, in torch. Only training and the GPU engine import this."""

from collections.abc import Iterable

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (32, 48, 96, 160)
FUSED_WIDTH = 96
STRIDE = 32


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, gain: float = 1) -> nn.Module:
    norm = nn.BatchNorm2d(outputs)
    nn.init.constant_(norm.weight, gain)
    padding = (kernel - stride + 1) // 2
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), norm)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _convolution(width, width)
        self.second = _convolution(width, width, gain=0.3)

    def forward(self, values: Tensor) -> Tensor:
        return (values + self.second(self.first(values).relu_())).relu_()


def _stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    residuals = (_Residual(outputs) for _ in range(blocks))
    return nn.Sequential(_convolution(inputs, outputs, stride=2), nn.ReLU(inplace=True), *residuals)


def _sharpen(images: Tensor) -> Tensor:
    """Add back each pixel's difference from its surroundings, softly clipped so that edges don't rule.

    Lung markings have a tenth of the contrast of the body's outline, and would be learnt last.
    """
    blurred = functional.avg_pool2d(functional.avg_pool2d(images, 4), 3, 1, 1, count_include_pad=False)
    detail = images - functional.interpolate(blurred, scale_factor=4, mode="bilinear")
    return images - 0.5 + detail / (0.05 + detail.abs())


def fold(images: Tensor) -> Tensor:
    """`n` images as `2n` halves that all run outward from the midline: the patient's right ones first."""
    middle = int(images.shape[-1]) // 2
    return torch.cat([images[..., :middle].flip(-1), images[..., middle:]])


def unfold(halves: Tensor) -> Tensor:
    right, left = halves.chunk(2)
    return torch.cat([right.flip(-1), left], dim=-1)


def _opposite(halves: Tensor) -> Tensor:
    return torch.cat(halves.chunk(2)[::-1])


def _places(halves: Tensor) -> Tensor:
    """For each side, three channels that tell a cell its height, distance from the midline, and side."""
    rows, columns = (torch.arange(int(length), device=halves.device) for length in halves.shape[2:])
    sides = torch.tensor([-0.5, 0.5], device=halves.device)
    side, height, distance = torch.meshgrid(
        sides, (rows - (len(rows) - 1) / 2) / 14, columns / 7 - 1, indexing="ij"
    )
    return torch.stack([height, distance, side], dim=1)


class ChestNet(nn.Module):
    """A small residual network that scores every 16 px cell for each finding, then pools the cells.

    The two halves of the chest share its filters, so what one lung teaches holds for the other. Each half
    is told its side, and is shown the same place in the opposite half, as a reader compares the two.
    """

    def __init__(self, findings: int) -> None:
        super().__init__()
        stem, fine, middle, coarse = WIDTHS
        self.stem = _convolution(1, stem, kernel=8, stride=4)
        self.fine = _stage(stem, fine, blocks=1)
        self.place = nn.Conv2d(3, fine, 1, bias=False)
        self.middle = _stage(fine, middle, blocks=2)
        self.from_opposite = _convolution(middle, middle, kernel=1, gain=0.3)
        self.coarse = _stage(middle, coarse, blocks=1)
        self.from_middle = _convolution(middle, FUSED_WIDTH, kernel=1)
        self.from_coarse = _convolution(coarse, FUSED_WIDTH, kernel=1)
        self.from_whole = nn.Conv2d(coarse, FUSED_WIDTH, 1)
        self.score = nn.Conv2d(FUSED_WIDTH, findings, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """For `[n, 1, size, size]` in 0..1: logits, the map behind each, and three late stages, folded."""
        fine = self.fine(self.stem(fold(_sharpen(images))).relu_())
        sides = zip(fine.chunk(2), self.place(_places(fine)).chunk(2), strict=True)
        middle = self.middle(torch.cat([side + place for side, place in sides]))
        coarse = self.coarse(middle + self.from_opposite(_opposite(middle)))
        whole = coarse.mean((2, 3), keepdim=True)
        context = self.from_coarse(coarse) + self.from_whole((whole + _opposite(whole)) / 2)
        context = functional.interpolate(context, scale_factor=2, mode="bilinear")
        fused = (self.from_middle(middle) + context[..., : int(middle.shape[-1])]).relu_()
        maps = unfold(self.score(fused).float())
        return log_mean_exp(maps), maps, [middle, coarse, fused]


def log_mean_exp(maps: Tensor) -> Tensor:
    """Pooling between the mean and the maximum, so that one small bright spot can carry a finding."""
    cells = maps.flatten(2)
    return cells.logsumexp(2) - torch.tensor(float(cells.shape[2])).log()


class Ensemble(nn.Module):
    """The classifier as bundles hold it: the mean of its members, and pooled features for later heads."""

    OUTPUTS = ("logits", "maps", "features")

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        each_logits, each_maps, each_stages = zip(*(member(images) for member in self.members), strict=True)
        logits, maps = (torch.stack(each).mean(0) for each in (each_logits, each_maps))
        stages = [fold(maps), *(stage for stages in each_stages for stage in stages)]
        return logits, maps, torch.cat([logits, *map(_pooled, stages)], dim=1)


def _pooled(halves: Tensor) -> Tensor:
    """The mean and maximum of each quadrant, which let a head tell an apex from a base."""
    rows = (int(halves.shape[2]) + 1) // 2
    parts = (halves[:, :, :rows], halves[:, :, -rows:])
    pooled = torch.cat([pool(part, (2, 3)) for part in parts for pool in (torch.mean, torch.amax)], dim=1)
    return torch.cat(pooled.chunk(2), dim=1)


def load_network(weights: bytes) -> Ensemble:
    """The network in a bundle's safetensors file."""
    state = safetensors.torch.load(weights)
    network = Ensemble(ChestNet(len(bias)) for name, bias in state.items() if name.endswith("score.bias"))
    network.load_state_dict(state)
    return network
