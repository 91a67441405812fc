"""Trains a whole screen, and puts it into a copy of a bundle."""

from collections import Counter
from pathlib import Path

import torch

from cxr_pacs.errors import UserError
from cxr_pacs.inference.assessment import View
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.manifest import Step
from cxr_pacs.inference.screen_outputs import FRONTAL
from cxr_pacs.inference.screen_spec import GUARD, NETWORK, WEIGHTS, ScreenSpec
from cxr_pacs.training.export import to_onnx, to_safetensors
from cxr_pacs.training.screen_data import Films
from cxr_pacs.training.screen_fit import fit_network
from cxr_pacs.training.screen_limits import distorted_features, fit_guard, fit_quality
from cxr_pacs.training.screen_network import INPUT_SIZE

FRONTAL_THRESHOLD = 0.5


def replace_screen(base: Bundle, out: Path, films: Films, steps: int, seed: int) -> Bundle:
    spec, files = train_screen(films, steps, seed)
    step = Step(action="train-screen", images=len(films.view), settings={"steps": steps, "seed": seed})
    return base.revise(out, files, screen=spec, history=(*base.manifest.history, step))


def train_screen(films: Films, steps: int, seed: int) -> tuple[ScreenSpec, dict[str, bytes]]:
    learning, held_out = films.split()
    for part, name in ((learning, "to learn from"), (held_out, "to hold out (one patient in eight)")):
        if len(set(part.view == FRONTAL)) < 2:
            raise UserError(f"There are too few {View.FRONTAL_CHEST} images or too few others {name}.")
    torch.manual_seed(seed)
    network = fit_network(learning, steps)
    _, chests = distorted_features(network, learning.where(learning.view == FRONTAL), 4000)
    frontal, held_out_chests = distorted_features(network, held_out.where(held_out.view == FRONTAL), 3000)
    _, held_out_others = distorted_features(network, held_out.where(held_out.view != FRONTAL), 1000)
    # The guard sees only what the network takes, so its cost is counted among those.
    taken = frontal >= FRONTAL_THRESHOLD
    if not taken.any():
        raise UserError("The new screen takes none of the held-out frontal chests. Train it for more steps.")
    guard, familiar_threshold = fit_guard(chests, held_out_chests[taken], held_out_others)
    spec = ScreenSpec(
        input_size=INPUT_SIZE,
        frontal_threshold=FRONTAL_THRESHOLD,
        familiar_threshold=familiar_threshold,
        quality=fit_quality(films.where(films.view == FRONTAL)),
        trained_on=Counter(films.source.tolist()),
    )
    return spec, {
        NETWORK: to_onnx(network, INPUT_SIZE, ["logits", "features"]),
        WEIGHTS: to_safetensors(network),
        GUARD: guard.to_bytes(),
    }
