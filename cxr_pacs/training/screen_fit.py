"""Fits the screen's network from random weights."""

import torch
from torch import Tensor
from torch.nn import functional

from cxr_pacs.inference.screen_outputs import FRONTAL, HEAD_SIZES
from cxr_pacs.training.muon import Muon
from cxr_pacs.training.progress import track
from cxr_pacs.training.screen_data import Films
from cxr_pacs.training.screen_examples import Examples, make_examples
from cxr_pacs.training.screen_network import INPUT_SIZE, ScreenNetwork

BATCH = 64


def fit_network(films: Films, steps: int) -> ScreenNetwork:
    network = ScreenNetwork().to(memory_format=torch.channels_last)
    filters = [p for p in network.parameters() if p.ndim == 4]
    optimisers = [
        Muon(filters, lr=0.006, weight_decay=0.1),
        torch.optim.AdamW([p for p in network.parameters() if p.ndim < 4], lr=0.01),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 30, 1 - step / steps))
        for optimiser in optimisers
    ]
    for _ in track(range(steps), "Training the screen"):
        examples = make_examples(*films.draw(BATCH), INPUT_SIZE)
        loss = _loss(network(examples.images)[0], examples)
        network.zero_grad()
        loss.backward()
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
    return network.to(memory_format=torch.contiguous_format).eval()


def _loss(logits: Tensor, examples: Examples) -> Tensor:
    """Smoothed, since a few published chests are mislabelled or turned. Only frontal chests have a pose."""
    targets = (examples.view, examples.turns, examples.negative, examples.mirrored)
    view, turns, negative, mirrored = (
        functional.cross_entropy(head, target.long(), reduction="none", label_smoothing=0.01)
        for head, target in zip(logits.split(HEAD_SIZES, dim=1), targets, strict=True)
    )
    return (view + (examples.view == FRONTAL) * (0.5 * turns + 0.5 * negative + 0.25 * mirrored)).mean()
