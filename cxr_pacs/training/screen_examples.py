"""Turns a few thousand images into the endless, varied stream that the screen learns from."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cxr_pacs.inference.screen_outputs import FRONTAL, OTHER
from cxr_pacs.training.screen_looks import chance, enlarge, level, uniform, vary_look

# Half-width, half-height, and the centre's distance from the midline and from mid-height.
_CHEST_PARTS = (
    (0.45, 0.45, 0.55, -0.55),  # shoulder
    (0.42, 0.8, 0.58, 0.0),  # ribs of one side
    (0.28, 0.9, 0.0, 0.0),  # thoracic spine
    (0.8, 0.27, 0.0, 0.75),  # upper abdomen
    (0.7, 0.25, 0.0, -0.78),  # clavicles
)
# The lower part of a whole spine is an abdomen or a lumbar spine, of which there are few.
_OTHER_PARTS = ((0.9, 0.5, 0.0, 0.5), (0.6, 0.5, 0.0, 0.5), (0.5, 1.0, 0.0, 0.0))


class Examples(NamedTuple):
    images: Tensor
    view: Tensor
    #: Quarter turns anticlockwise, made after any mirroring.
    turns: Tensor
    negative: Tensor
    mirrored: Tensor


def make_examples(images: Tensor, view: Tensor, size: int) -> Examples:
    """Distorted and misposed copies of upright (n, 1, s, s) images. Some give way to made-up others."""
    count = len(images)
    fragment = chance(count, 0.1) & (view == FRONTAL)
    cropped = chance(count, 0.15) & (view == OTHER)
    invented = chance(count, 0.05)
    mirrored = chance(count, 0.3)
    frames = _frames(view)
    frames[fragment] = _part_frames(int(fragment.sum()), _CHEST_PARTS)
    frames[cropped] = _part_frames(int(cropped.sum()), _OTHER_PARTS)
    frames[mirrored, :, 0] *= -1
    images = _reframe(_fill_lungs(images, view), frames, size)
    images[invented] = _patterns(int(invented.sum()), size)
    decoy = chance(count, 0.35) & (invented | (view == OTHER))
    images[decoy] = _decoys(images[decoy])
    images = vary_look(images)

    turns = torch.randint(1, 4, (count,)) * chance(count, 0.27)
    negative = chance(count, 0.17)
    for turn in (1, 2, 3):
        images[turns == turn] = images[turns == turn].rot90(turn, (2, 3))
    images[negative] = 1 - images[negative]
    return Examples(images, view.masked_fill(fragment | invented, OTHER), turns, negative, mirrored)


def distort(images: Tensor, view: Tensor, size: int) -> Tensor:
    """Copies as another hospital might have made them, still upright and of the same view."""
    return vary_look(_reframe(_fill_lungs(images, view), _frames(view), size))


def _fill_lungs(images: Tensor, view: Tensor) -> Tensor:
    """White out part or all of a lung: the sickest chests look least like chests, and must be taken."""
    ill = chance(len(images), 0.1) & (view == FRONTAL)
    chests, count, size = images[ill], int(ill.sum()), images.shape[-1]
    fluid = _lung_shapes(count, size) * level(count, 0.6, 1)
    heart = chests[..., size // 2 : size * 3 // 4, size * 7 // 16 : size * 9 // 16].mean((2, 3), keepdim=True)
    return images.index_put((ill,), chests + fluid * (heart - chests).relu())


def _decoys(images: Tensor) -> Tensor:
    """Others with what a lazy network takes for a chest: symmetry, two dark fields, a dark surround."""
    count, size = len(images), images.shape[-1]
    images = images.lerp(images.roll(1, 0), level(count, 0.2, 0.6, share=0.3))
    shifted = images.roll(int(torch.randint(size // 3, ())), 3)[..., size // 2 :]
    images = images.lerp(torch.cat([shifted.flip(3), shifted], 3), level(count, 1, 1, share=0.65))
    images = images.lerp(1 - images, level(count, 1, 1, share=0.3))
    lung = _lung_shapes(count, size)
    images = images * (1 - torch.maximum(lung, lung.flip(3)) * level(count, 0.2, 0.7, share=0.3))
    axis = torch.linspace(-1, 1, size)
    return images * ((axis**2 + axis[:, None] ** 2) * level(count, 0.7, 1.3, share=0.25) < 1)


def _lung_shapes(count: int, size: int) -> Tensor:
    """A soft oval about where one lung or the other lies."""
    axis = torch.linspace(-1, 1, size)
    across = (axis - 0.4 * level(count, -1, 1).sign()) / level(count, 0.25, 0.42)
    down = (axis[:, None] - level(count, -0.2, 0.4)) / level(count, 0.4, 0.8)
    return (4 * (1 - across**2 - down**2)).sigmoid()


def _frames(view: Tensor) -> Tensor:
    """Affine maps from the new picture to the old. A frontal chest keeps both lungs; others roam more."""
    count = len(view)
    reach = torch.where(view == FRONTAL, 1, 1.6) * uniform(count, 0.2, 1)
    angle = uniform(count, -0.3, 0.3) * reach
    zoom = uniform(count, -0.2, 0.35) * reach
    width, height = ((zoom + uniform(count, -0.12, 0.12) * reach).exp() for _ in range(2))
    x, y = (uniform(count, -0.18, 0.18) * reach for _ in range(2))
    return _affine(angle, width, height, x, y)


def _part_frames(count: int, parts: tuple[tuple[float, ...], ...]) -> Tensor:
    width, height, x, y = torch.tensor(parts)[torch.randint(len(parts), (count,))].T
    side = torch.where(chance(count, 0.5), 1, -1)
    shrink = uniform(count, 0.8, 1.05)
    return _affine(uniform(count, -0.1, 0.1), width * shrink, height * shrink, x * side, y)


def _affine(angle: Tensor, width: Tensor, height: Tensor, x: Tensor, y: Tensor) -> Tensor:
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([width * cos, -height * sin, x, width * sin, height * cos, y], 1).view(-1, 2, 3)


def _reframe(images: Tensor, frames: Tensor, size: int) -> Tensor:
    """Resample with a smooth random warp, which makes many bodies out of few."""
    count = len(images)
    coarse = functional.affine_grid(frames, [count, 1, 5, 5], align_corners=True).permute(0, 3, 1, 2)
    coarse = coarse + torch.randn(count, 2, 5, 5) * level(count, 0, 0.04)
    grid = enlarge(coarse.contiguous(), size).permute(0, 2, 3, 1)
    surround = level(count, 0, 1.5, share=0.3).clamp(max=1)
    return functional.grid_sample(images - surround, grid, align_corners=True) + surround


def _patterns(count: int, size: int) -> Tensor:
    """Clouds, blots and ruled lines."""
    clouds = torch.zeros(count, 1, size, size)
    for grain in (3, 6, 12, size):
        clouds += enlarge(torch.randn(count, 1, grain, grain), size) * level(count, 0, 1) ** 3
    clouds += torch.randn(count, 1, size, 1) * level(count, 0, 1, share=0.25)
    return (clouds * level(count, -0.5, 2.5).exp() + level(count, -3, 3, share=0.4)).sigmoid()
