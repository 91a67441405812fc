"""The novelty guard: how much an image's pooled features resemble those of frontal chests."""

import io
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class NoveltyGuard(NamedTuple):
    """A Gaussian mixture with diagonal covariances, and an isotonic map from its log density to a probability."""

    weights: NDArray
    means: NDArray
    variances: NDArray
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
        distances = (features[..., None, :] - self.means) ** 2 / self.variances
        components = np.log(self.weights) - 0.5 * (distances + np.log(2 * np.pi * self.variances)).sum(-1)
        return np.logaddexp.reduce(components, axis=-1)

    def familiarity(self, features: NDArray) -> NDArray:
        """The probability of a frontal chest, were chests and other pictures equally common."""
        return np.interp(self.log_density(features), self.densities, self.probabilities)
