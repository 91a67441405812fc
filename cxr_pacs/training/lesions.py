"""Drawn lesions for normal films. A report says that a nodule is somewhere; a drawn one also says where."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cxr_pacs.training.augment import ramps, uniform

Range = tuple[float, float]


class Kind(NamedTuple):
    #: It teaches the first of these that the labels have.
    findings: tuple[str, ...]
    share: float
    #: In half-widths of the image.
    radius: Range
    #: Width over height.
    stretch: Range
    #: 0.5 is the sharp edge of a ball; more is hazier.
    softness: Range
    density: Range
    mottle: Range
    #: It lies below this height, where the top of the image is -1.
    below: float = -1


KINDS = (
    Kind(("nodule", "lung_lesion"), 0.4, (0.022, 0.08), (0.7, 1.5), (0.5, 1.2), (0.2, 0.5), (0.01, 0.15)),
    Kind(("mass", "lung_lesion"), 0.25, (0.08, 0.22), (0.6, 1.6), (0.5, 1.2), (0.4, 1.1), (0.01, 0.15)),
    Kind(("consolidation",), 0.2, (0.13, 0.35), (0.6, 1.6), (1.2, 2.2), (0.35, 1.1), (0.1, 0.45)),
    Kind(("atelectasis",), 0.15, (0.045, 0.11), (4, 12), (0.8, 1.8), (0.25, 0.7), (0.05, 0.3), below=-0.1),
)
#: A film with a drawn lesion keeps its labels for these. Its others are ignored.
UNAFFECTED = frozenset(
    [
        "cardiomegaly",
        "edema",
        "emphysema",
        "enlarged_cardiomediastinum",
        "fracture",
        "hernia",
        "pleural_effusion",
        "pleural_thickening",
        "pneumothorax",
        "support_devices",
    ]
)
_CELLS = 32


def draw(films: Tensor, kinds: list[Kind]) -> tuple[Tensor, Tensor]:
    """Each of `[n, 1, size, size]` films with one lesion of its kind in a lung, and the lesion's shape."""

    def pick(name: str) -> Tensor:
        low, high = films.new_tensor([getattr(kind, name) for kind in kinds]).T[..., None, None, None]
        return low * (high / low) ** uniform(films, 0, 1)

    right, down, brightest = _spot(films, films.new_tensor([kind.below for kind in kinds]))
    x, y = ramps(films)
    x, y, stretch = x - right, y - down, pick("stretch")
    y = y + x * (uniform(films, -0.5, 0.5) + x * uniform(films, -1, 1))
    distance = (x**2 / stretch + y**2 * stretch) / pick("radius").clamp_(min=3 / films.shape[-1]) ** 2
    lumps = (1 + uniform(films, 0.05, 0.3) * _noise(films, 24)).clamp_(min=0.4)
    shape = (1 - distance * lumps).clamp_(min=1e-6) ** pick("softness") * (distance * lumps < 1)
    texture = (1 + pick("mottle") * _noise(films, 40) + pick("mottle") * _noise(films, 96)).clamp_(min=0)
    # Tissue absorbs a share of what still gets through, so it shows less where the film is already white.
    absorbed = 1 - (-pick("density") * shape * texture).exp()
    return films + absorbed * (brightest - films).clamp_(min=0), shape


def _spot(films: Tensor, below: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A random point in the darker part of where lungs usually lie, and the brightest value there."""
    cells = functional.adaptive_avg_pool2d(films, _CELLS)
    x, y = (ramp.flatten() for ramp in torch.broadcast_tensors(*ramps(cells)))
    usual = (x.abs() > 0.1) & (y < 0.6) & ((x / 0.78) ** 2 + (y.clamp(max=0) / 0.85) ** 2 < 1)
    x, y, values = x[usual], y[usual], cells.flatten(1)[:, usual]
    lung = (values <= values.quantile(0.6, dim=1, keepdim=True)) + 1e-3
    chosen = torch.multinomial(lung * (y > below[:, None]), 1)[..., None, None]
    right, down = (axis[chosen] + uniform(films, -1, 1) / _CELLS for axis in (x, y))
    return right, down, values.amax(1).view(-1, 1, 1, 1)


def _noise(like: Tensor, cells: int) -> Tensor:
    coarse = torch.randn(len(like), 1, cells, cells, device=like.device)
    return functional.interpolate(coarse, size=like.shape[-1], mode="bilinear")
