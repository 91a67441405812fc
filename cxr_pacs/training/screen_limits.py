"""Fits what stands beside the screen's network: the novelty guard and the limits of image quality."""

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.isotonic import IsotonicRegression
from sklearn.mixture import GaussianMixture

from cxr_pacs.inference.novelty import NoveltyGuard
from cxr_pacs.inference.quality import Quality, measure
from cxr_pacs.inference.screen_outputs import FRONTAL, Reading
from cxr_pacs.inference.screen_spec import QualityLimits
from cxr_pacs.training.screen_data import Films
from cxr_pacs.training.screen_examples import distort
from cxr_pacs.training.screen_network import INPUT_SIZE, ScreenNetwork

_BATCH = 100
#: The share of distorted, held-out chests that the guard may refuse.
GUARD_COST = 0.001
#: The share of chests past each limit of quality.
_TAIL = 0.002
#: Films are area-averaged once here but twice in use, by way of the classifier's size, which softens them.
_SOFTENING = 0.8


@torch.no_grad()
def distorted_features(network: ScreenNetwork, films: Films, count: int) -> tuple[NDArray, NDArray]:
    """For random distorted copies, the probability of a frontal chest and the pooled features."""
    outputs = [network(distort(*films.draw(_BATCH), INPUT_SIZE)) for _ in range(count // _BATCH)]
    logits, features = (torch.cat(part).double().numpy() for part in zip(*outputs, strict=True))
    return Reading.from_logits(logits).view[:, FRONTAL], features


def new_mixture(components: int = 1) -> GaussianMixture:
    """On sources that were left out of training, each further component let more through."""
    return GaussianMixture(components, reg_covar=1e-3, tol=0.05, random_state=0)


def fit_guard(
    chests: NDArray, held_out_chests: NDArray, held_out_others: NDArray
) -> tuple[NoveltyGuard, float]:
    """The guard and its threshold, from the features of three sets of images."""
    mixture = new_mixture().fit(chests)
    counts = [len(held_out_chests), len(held_out_others)]
    isotonic = IsotonicRegression().fit(
        mixture.score_samples(np.concatenate([held_out_chests, held_out_others])),
        np.repeat([1.0, 0.0], counts),
        sample_weight=1 / np.repeat(counts, counts),
    )
    guard = NoveltyGuard(
        mixture.weights_,
        mixture.means_,
        mixture.precisions_cholesky_,
        isotonic.X_thresholds_,
        isotonic.y_thresholds_,
    )
    return guard, float(np.quantile(guard.familiarity(held_out_chests), GUARD_COST, method="lower"))


def fit_quality(chests: Films) -> QualityLimits:
    measures = [measure(image.astype(np.float32)) for image in chests.images]
    low, high = (Quality(*row) for row in np.quantile(measures, [_TAIL, 1 - _TAIL], axis=0).tolist())
    return QualityLimits(
        least_sharpness=low.sharpness * _SOFTENING,
        least_contrast=low.contrast,
        least_brightness=low.brightness,
        most_brightness=high.brightness,
    )
