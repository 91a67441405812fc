"""Small classifiers on a frozen network's features, kept as arrays so that they run on numpy alone."""

import io
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray]


def head_file(key: str) -> str:
    return f"head-{key}.npz"


def load_head(data: bytes) -> Arrays:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return dict(archive)


def head_logits(kind: str, head: Arrays, features: NDArray) -> NDArray:
    """One logit for each row of features. `projection` and `shift` hold the scaling and the PCA."""
    return _KINDS[kind](head, features @ head["projection"] + head["shift"])


def _logistic(head: Arrays, points: NDArray) -> NDArray:
    # Its weights are folded into the projection, which leaves one column.
    return points[:, 0]


def _svm(head: Arrays, points: NDArray) -> NDArray:
    vectors = head["vectors"]
    distances = (points**2).sum(1, keepdims=True) - 2 * points @ vectors.T + (vectors**2).sum(1)
    return np.exp(-head["gamma"] * distances) @ head["weights"] + head["bias"]


def _forest(head: Arrays, points: NDArray) -> NDArray:
    """All trees are walked together. A leaf leads to itself."""
    nodes = np.tile(head["roots"], (len(points), 1))
    for _ in range(int(head["depth"])):
        goes_left = np.take_along_axis(points, head["feature"][nodes], axis=1) <= head["split"][nodes]
        nodes = np.where(goes_left, head["left"][nodes], head["right"][nodes])
    share = head["positive"][nodes].mean(1).clip(1e-3, 1 - 1e-3)
    return np.log(share / (1 - share))


_KINDS = {"logistic": _logistic, "svm": _svm, "forest": _forest}
