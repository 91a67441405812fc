"""The classifier's network, in torch. Only training and the GPU engine import this."""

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
    """A trained network as bundles hold it, with pooled features for the heads that are fitted later."""

    OUTPUTS = ("logits", "maps", "features")

    def __init__(self, network: ChestNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, maps, stages = self.network(images)
        parts = [quadrant for stage in (*stages, maps) for quadrant in _quadrants(stage)]
        pooled = [pool(part, (2, 3)) for part in parts for pool in (torch.mean, torch.amax)]
        return logits, maps, torch.cat([logits, *pooled], dim=1)


def _quadrants(stage: Tensor) -> list[Tensor]:
    """Pooled apart, they let a head tell an apex from a base. An odd middle row is in both halves."""
    half = (int(stage.shape[-1]) + 1) // 2
    halves = (slice(None, half), slice(-half, None))
    return [stage[..., rows, columns] for rows in halves for columns in halves]


def load_network(weights: bytes) -> ChestNet:
    """The network in a bundle's safetensors file."""
    state = safetensors.torch.load(weights)
    network = ChestNet(len(state["score.bias"]))
    network.load_state_dict(state)
    return network
