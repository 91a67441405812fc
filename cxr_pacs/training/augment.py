"""What differs between rooms and scanners, applied to whole batches. Left and right are never swapped."""

import torch
from torch import Tensor
from torch.nn import functional


def shrink(images: Tensor, size: int) -> Tensor:
    if images.shape[-1] == size:
        return images
    return functional.interpolate(images, size=size, mode="bilinear", antialias=True)


def augment(images: Tensor) -> Tensor:
    """Vary `[n, 1, size, size]` images in position, contrast, noise and borders."""
    return _borders(_noise(_contrast(_position(images))))


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(len(like), 1, 1, 1, device=like.device).uniform_(low, high)


def _ramps(like: Tensor) -> tuple[Tensor, Tensor]:
    size = like.shape[-1]
    ramp = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=like.device)
    return ramp.view(1, 1, 1, size), ramp.view(1, 1, size, 1)


def _position(images: Tensor) -> Tensor:
    x, y = _ramps(images)
    zoom, turn = _uniform(images, 0.8, 1.08), _uniform(images, -0.17, 0.17)
    width, shear = zoom * _uniform(images, 0.9, 1.1), _uniform(images, -0.06, 0.06)
    source_x = (width * turn.cos() * x + _uniform(images, -0.1, 0.1)) - zoom * (turn.sin() + shear) * y
    source_y = (width * turn.sin() * x + _uniform(images, -0.1, 0.1)) + zoom * turn.cos() * y
    grid = torch.stack([source_x[:, 0], source_y[:, 0]], dim=-1)
    # Interpolation blurs, so some batches go without it and stay as sharp as real images.
    mode = "nearest" if torch.rand(()) < 0.35 else "bilinear"
    return functional.grid_sample(images, grid, mode=mode, align_corners=False)


def _contrast(images: Tensor) -> Tensor:
    """A random rising curve (a bend, then an S), then a gain that slopes across the field."""
    x, y = _ramps(images)
    images = images.addcmul(_uniform(images, -0.6, 0.6), images * (1 - images))
    images = images.addcmul(_uniform(images, -1.0, 1.2), images * (1 - images) * (images - 0.5))
    gain = (_uniform(images, 0.8, 1.15) + _uniform(images, -0.08, 0.08) * x) + _uniform(
        images, -0.08, 0.08
    ) * y
    return images.mul_(gain).add_(_uniform(images, -0.08, 0.1))


def _noise(images: Tensor) -> Tensor:
    strength = _uniform(images, -0.02, 0.02).clamp_(min=0)
    return images.addcmul_(strength, torch.randn_like(images[:1])).clamp_(0, 1)


def _borders(images: Tensor) -> Tensor:
    """Collimator blades, black or white, on some of the edges."""
    x, y = _ramps(images)
    columns = (x < -_uniform(images, 0.86, 1.9)) | (x > _uniform(images, 0.86, 1.9))
    rows = (y < -_uniform(images, 0.92, 1.6)) | (y > _uniform(images, 0.82, 1.9))
    return torch.where(columns | rows, (_uniform(images, 0, 1) > 0.75).float(), images)
