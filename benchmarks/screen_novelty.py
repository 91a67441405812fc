"""Ways to tell a frontal chest from anything else, all on the same pooled features.

    python benchmarks/screen_novelty.py DATA [--model BUNDLE]

DATA holds views.csv and nih/. Nothing is fitted on the images that are counted.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
import typer
from numpy.typing import NDArray
from screen_pictures import novelties
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.svm import OneClassSVM

from cxr_pacs.inference.assessment import View
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.novelty import NoveltyGuard
from cxr_pacs.inference.screen_outputs import FRONTAL, Reading
from cxr_pacs.inference.screen_spec import GUARD, WEIGHTS
from cxr_pacs.training.datasets import Purpose
from cxr_pacs.training.screen_data import Films
from cxr_pacs.training.screen_limits import GUARD_COST, distorted_features, new_mixture
from cxr_pacs.training.screen_network import INPUT_SIZE, ScreenNetwork
from cxr_pacs.training.screen_table import read_views, training_films
from cxr_pacs.training.tensors import read_batches


class Method(NamedTuple):
    score: Callable[[NDArray], NDArray]
    threshold: float


def fit_methods(bundle: Bundle, network: ScreenNetwork, films: Films) -> dict[str, Method]:
    learning, held_out = films.split()
    _, chests = distorted_features(network, learning.where(learning.view == FRONTAL), 4000)
    _, others = distorted_features(network, learning.where(learning.view != FRONTAL), 4000)
    frontal, spare = distorted_features(network, held_out.where(held_out.view == FRONTAL), 3000)
    spec, guard = bundle.manifest.screen, NoveltyGuard.from_bytes(bundle.read(GUARD))
    forest = RandomForestClassifier(random_state=0).fit(np.vstack([chests, others]), np.repeat([1, 0], 4000))

    def one_class(model: GaussianMixture | OneClassSVM | IsolationForest) -> Method:
        scores = model.fit(chests).score_samples(spare[frontal >= spec.frontal_threshold])
        return Method(model.score_samples, np.quantile(scores, GUARD_COST))

    def head(features: NDArray) -> NDArray:
        last_layer = torch.from_numpy(features[:, -network.heads.in_features :])
        return Reading.from_logits(network.heads(last_layer).numpy()).view[:, FRONTAL]

    return {
        "Network": Method(head, spec.frontal_threshold),
        "Random forest at 0.8": Method(lambda features: forest.predict_proba(features)[:, 1], 0.8),
        "Gaussian, isotonic (the guard)": Method(guard.familiarity, spec.familiar_threshold),
        "Mixture of 4 Gaussians": one_class(new_mixture(4)),
        "One-class SVM": one_class(OneClassSVM(nu=0.05)),
        "Isolation forest": one_class(IsolationForest(random_state=0)),
    }


def unseen_images(data: Path) -> dict[str, NDArray]:
    entries = read_views(data / "views.csv", Purpose.TEST)
    images = np.concatenate(list(read_batches([entry.path for entry in entries], INPUT_SIZE, 1)))
    by_view = {str(view): images[[entry.view == view for entry in entries]] for view in View}
    return by_view | {kind: np.stack(pictures) for kind, pictures in novelties(INPUT_SIZE, 250).items()}


def row(name: str, method: Method, features: dict[str, NDArray]) -> str:
    scores = {kind: method.score(values) for kind, values in features.items()}
    chests, *rest = scores.values()
    pooled = np.concatenate([chests, *rest])
    auroc = roc_auc_score(np.arange(len(pooled)) < len(chests), pooled)
    start = time.process_time()
    for one in features[View.OTHER][:50]:
        method.score(one[None])
    milliseconds = (time.process_time() - start) * 1000 / 50
    taken = " | ".join(str(np.sum(values >= method.threshold)) for values in scores.values())
    return f"| {name} | {taken} | {auroc:.4f} | {milliseconds:.2f} |"


def main(data: Path, model: Path | None = None) -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    bundle, network = Bundle.load(model), ScreenNetwork().eval()
    network.load_state_dict(safetensors.torch.load(bundle.read(WEIGHTS)))
    methods = fit_methods(bundle, network, training_films(data / "views.csv", [data / "nih"]))
    features = {
        kind: np.concatenate([network(batch)[1] for batch in torch.from_numpy(images[:, None]).split(100)])
        for kind, images in unseen_images(data).items()
    }
    print("| Taken by |", *(f"{kind} ({len(values)}) |" for kind, values in features.items()), "AUROC | ms |")
    print("|---|" + "--:|" * (len(features) + 2))
    for name, method in methods.items():
        print(row(name, method, features))


if __name__ == "__main__":
    typer.run(main)
