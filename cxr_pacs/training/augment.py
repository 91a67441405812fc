"""What differs between rooms and scanners, applied to whole batches. Left and right are never swapped."""

import torch
from torch import Tensor
from torch.nn import functional


def augment(images: Tensor) -> Tensor:
    """Vary `[n, 1, size, size]` images in position, contrast, noise and borders."""
    return expose(position(images, images.shape[-1]))


def expose(images: Tensor) -> Tensor:
    return _borders(_noise(_contrast(images)))


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One random number for each image."""
    return torch.empty(len(like), 1, 1, 1, device=like.device).uniform_(low, high)


def ramps(like: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's x and y, from -1 to 1."""
    size = like.shape[-1]
    ramp = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=like.device)
    return ramp.view(1, 1, 1, size), ramp.view(1, 1, size, 1)


def position(images: Tensor, size: int) -> Tensor:
    """The middle `size` pixels, after a random zoom, turn, shear and shift."""
    x, y = (ramp * size / images.shape[-1] for ramp in ramps(images[..., :size]))
    zoom, turn = uniform(images, 0.86, 1.14), uniform(images, -0.17, 0.17)
    width, shear = zoom * uniform(images, 0.9, 1.1), uniform(images, -0.06, 0.06)
    source_x = (width * turn.cos() * x + uniform(images, -0.09, 0.09)) - zoom * (turn.sin() + shear) * y
    source_y = (width * turn.sin() * x + uniform(images, -0.13, 0.1)) + zoom * turn.cos() * y
    grid = torch.stack([source_x[:, 0], source_y[:, 0]], dim=-1)
    # Bilinear sampling blurs, as some scanners do. Most batches stay as sharp as real images.
    mode = "bilinear" if torch.rand(()) < 0.35 else "bicubic"
    return functional.grid_sample(images, grid, mode=mode, align_corners=False).clamp_(0, 1)


def _contrast(images: Tensor) -> Tensor:
    """A random rising curve (a bend, then an S), then a gain that slopes across the field."""
    x, y = ramps(images)
    images = images.addcmul(uniform(images, -0.6, 0.6), images * (1 - images))
    images = images.addcmul(uniform(images, -1.0, 1.2), images * (1 - images) * (images - 0.5))
    gain = (uniform(images, 0.8, 1.15) + uniform(images, -0.08, 0.08) * x) + uniform(images, -0.08, 0.08) * y
    return images.mul_(gain).add_(uniform(images, -0.08, 0.1))


def _noise(images: Tensor) -> Tensor:
    strength = uniform(images, -0.018, 0.012).clamp_(min=0)
    return images.addcmul_(strength, torch.randn_like(images[:1])).clamp_(0, 1)


def _borders(images: Tensor) -> Tensor:
    """Collimator blades, black or white, on some of the edges."""
    x, y = ramps(images)
    columns = (x < -uniform(images, 0.88, 1.9)) | (x > uniform(images, 0.88, 1.9))
    rows = (y < -uniform(images, 0.94, 1.6)) | (y > uniform(images, 0.86, 1.9))
    return torch.where(columns | rows, (uniform(images, 0, 1) > 0.75).float(), images)
