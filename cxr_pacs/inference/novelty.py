"""The novelty guard: how much an image's pooled features resemble those of frontal chests."""

import io
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class NoveltyGuard(NamedTuple):
    """A Gaussian mixture, and an isotonic map from its log density to a probability."""

    weights: NDArray
    means: NDArray
    #: For each component, the Cholesky factor of the inverse of its covariance.
    whiteners: NDArray
    densities: NDArray
    probabilities: NDArray

    @classmethod
    def from_bytes(cls, data: bytes) -> "NoveltyGuard":
        return cls(**np.load(io.BytesIO(data)))

    def to_bytes(self) -> bytes:
        stream = io.BytesIO()
        np.savez(stream, **self._asdict())
        return stream.getvalue()

    def log_density(self, features: NDArray) -> NDArray:
        white = (np.atleast_2d(features) - self.means[:, None]) @ self.whiteners
        scales = np.log(self.whiteners.diagonal(axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(1)
        components = np.log(self.weights) + scales - 0.5 * (white**2).sum(2).T
        return np.logaddexp.reduce(components, axis=1).reshape(features.shape[:-1])

    def familiarity(self, features: NDArray) -> NDArray:
        """The probability of a frontal chest, were chests and other pictures equally common."""
        return np.interp(self.log_density(features), self.densities, self.probabilities)
