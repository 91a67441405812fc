"""The screen's section of a bundle's manifest."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

NETWORK, WEIGHTS, GUARD = FILES = ("screen.onnx", "screen.safetensors", "screen.npz")

Probability = Annotated[float, Field(ge=0, le=1)]


class QualityLimits(BaseModel):
    """The values of `quality.Quality` past which a chest gets a warning."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    least_sharpness: float
    least_contrast: float
    least_brightness: float
    most_brightness: float


class ScreenSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    input_size: int = Field(ge=16, le=512)
    #: The network's probability of a frontal chest at which an image is taken.
    frontal_threshold: Probability
    #: The guard's probability of a chest below which an image is refused all the same.
    familiar_threshold: Probability
    quality: QualityLimits
    #: The number of images from each source.
    trained_on: dict[str, int]
