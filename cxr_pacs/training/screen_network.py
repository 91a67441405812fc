"""The screen's network: about 10 million multiplications at 64 px."""

import torch
from torch import Tensor, nn

from cxr_pacs.inference.screen_outputs import HEAD_SIZES

INPUT_SIZE = 64
#: The last layer keeps little but the answer, so a guard on it alone would repeat the network's mistakes.
_POOLED_LAYERS = 3


class ScreenNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _layer(1, 16, stride=2, kernel=4),
            _layer(16, 32, stride=2),
            _layer(32, 32),
            _layer(32, 64, stride=2),
            _layer(64, 64),
            _layer(64, 96, stride=2),
            _layer(96, 96),
        )
        self.heads = nn.Linear(96, sum(HEAD_SIZES))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of every head side by side, and the pooled features that the novelty guard reads."""
        maps, pooled = self.body[:-_POOLED_LAYERS](image - 0.5), []
        for layer in self.body[-_POOLED_LAYERS:]:
            maps = layer(maps)
            pooled.append(maps.mean((2, 3)))
        return self.heads(pooled[-1]), torch.cat(pooled, 1)


def _layer(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
