"""Fitting a head with scikit-learn, and turning it into the plain arrays that `inference.heads` runs."""

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from cxr_pacs.inference.heads import Arrays

COMPONENTS = 128


def fit_pipeline(kind: str, features: NDArray, labels: NDArray, seed: int) -> Pipeline:
    """Scaling, PCA and the classifier, on `[images, copies, features]`. Copies count as one case."""
    images, copies, width = features.shape
    classifier: BaseEstimator = {
        "logistic": LogisticRegression(C=10 / (copies * width), max_iter=1000),
        "svm": SVC(C=3 / copies, gamma=0.5 / width),
        "forest": RandomForestClassifier(300, min_samples_leaf=2 * copies, random_state=seed),
    }[kind]
    pipeline = make_pipeline(
        StandardScaler(), PCA(min(COMPONENTS, images, width), random_state=seed), classifier
    )
    return pipeline.fit(features.reshape(-1, width).astype(np.float64), labels.repeat(copies))


def to_arrays(pipeline: Pipeline) -> Arrays:
    scaler, pca, classifier = (step for _, step in pipeline.steps)
    projection = (pca.components_ / scaler.scale_).T
    shift = -scaler.mean_ @ projection - pca.components_ @ pca.mean_
    if isinstance(classifier, LogisticRegression):
        weights = classifier.coef_.T
        return {"projection": projection @ weights, "shift": shift @ weights + classifier.intercept_}
    rest = _svm_arrays(classifier) if isinstance(classifier, SVC) else _forest_arrays(classifier)
    # In double precision, the projection would be larger than a network.
    return {"projection": projection.astype(np.float32), "shift": shift, **rest}


def _svm_arrays(svm: SVC) -> Arrays:
    return {
        "vectors": svm.support_vectors_.astype(np.float32),
        "weights": svm.dual_coef_[0],
        "bias": svm.intercept_,
        "gamma": np.array(svm.gamma),
    }


def _forest_arrays(forest: RandomForestClassifier) -> Arrays:
    """The nodes of all trees, end to end."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])

    def children(side: str) -> NDArray:
        local = [
            np.where(getattr(tree, side) < 0, np.arange(tree.node_count), getattr(tree, side))
            for tree in trees
        ]
        return np.concatenate([nodes + root for nodes, root in zip(local, roots, strict=True)])

    return {
        "roots": roots,
        "depth": np.array(max(tree.max_depth for tree in trees)),
        "left": children("children_left"),
        "right": children("children_right"),
        "feature": np.concatenate([tree.feature.clip(min=0) for tree in trees]),
        "split": np.concatenate([tree.threshold for tree in trees]),
        "positive": np.concatenate([tree.value[:, 0, 1] for tree in trees]),
    }
