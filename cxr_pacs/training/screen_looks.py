"""Random changes to how a batch of (n, 1, s, s) radiographs looks, which leave the anatomy where it is."""

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional


def vary_look(images: Tensor) -> Tensor:
    """Other detectors, processing and exposure, with collimation, labels and shields."""
    count, size = len(images), images.shape[-1]
    gamma = level(count, -0.7, 0.7, share=0.7) + level(count, -1, 1, share=0.1)
    images = _vary_sharpness(images.clamp(1e-3, 1).log().mul(gamma.exp()).exp())
    images += enlarge(torch.randn(count, 1, 3, 3) * level(count, 0, 0.1, share=0.4), size)
    gain = (level(count, -0.5, 0.4, share=0.7) + level(count, -1.4, 0.6, share=0.12)).exp()
    images = images * gain + (1 - gain) * level(count, 0, 1) + gain * level(count, -0.25, 0.3, share=0.3)
    images += gain * torch.randn(size, size) * level(count, 0, 0.05, share=0.2)
    pixels = images.clamp_(0, 1).numpy()
    for image, draws in zip(pixels[:, 0], torch.rand(count, 7).tolist(), strict=True):
        _cover_parts(image, *draws)
    return images


def _vary_sharpness(images: Tensor) -> Tensor:
    """Towards the smooth copy is blur; away from it is edge enhancement."""
    count, size = len(images), images.shape[-1]
    distance = torch.arange(size)[:, None] - torch.arange(size)
    down, across = ((-0.5 * (distance / spread) ** 2).softmax(1) for spread in uniform(2, 0.6, 1.9))
    smooth = down @ images @ across.T
    return images.lerp(smooth, level(count, -1.5, 1.4, share=0.4).clamp(max=1))


def _cover_parts(image: NDArray, collimated: float, labelled: float, shade: float, *places: float) -> None:
    size = len(image)
    grey = min(max(3 * shade - 1.3, 0), 1)
    if collimated < 0.2:
        top, bottom, left, right = (int(place**2 * size / 7) for place in places)
        image[:top] = image[size - bottom :] = image[:, :left] = image[:, size - right :] = grey
    elif labelled < 0.3:
        top, left = (int(place * size) for place in places[:2])
        height, width = (int(place * size / 4) for place in places[2:])
        image[top : top + height, left : left + width] = grey


def enlarge(images: Tensor, size: int) -> Tensor:
    return functional.interpolate(images, size, mode="bilinear", align_corners=True)


def uniform(count: int, low: float, high: float) -> Tensor:
    return torch.empty(count).uniform_(low, high)


def chance(count: int, share: float) -> Tensor:
    return torch.rand(count) < share


def level(count: int, low: float, high: float, share: float = 1) -> Tensor:
    """A random amount for a share of the images, and zero for the rest."""
    return (uniform(count, low, high) * chance(count, share)).view(-1, 1, 1, 1)
