"""What a bundle says about itself: the contents of its manifest.json."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from cxr_pacs.inference.screen_spec import ScreenSpec

CLASSIFIER = "classifier"
KEY_PATTERN = r"^[a-z][a-z0-9_]{0,47}$"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._+-]{0,63}$"

Key = Annotated[str, Field(pattern=KEY_PATTERN)]
#: Also a file name, so it can't lead out of the bundle's folder.
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
HeadKind = Literal["logistic", "svm", "forest"]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class NetworkSpec(Section):
    """A network in `<name>.onnx`. It takes `image` and gives some of `logits`, `maps` and `features`."""

    #: What it is, or where it came from. torch can also run "folded-chestnet", from `<name>.safetensors`.
    architecture: str
    #: The finding behind each logit and map.
    outputs: tuple[Key, ...] = ()


class HeadSpec(Section):
    """A small classifier on a frozen network's features, in `head-<finding>.npz`."""

    network: Name
    kind: HeadKind


class Validation(Section):
    """How a finding did on the cases that set its threshold, which no weight had learnt from."""

    positives: int
    negatives: int
    auroc: Share | None = None
    sensitivity: Share | None = None
    specificity: Share | None = None


class FindingSpec(Section):
    #: Why the finding is not assessed, or None if it is.
    withheld: str | None = None
    #: The probability is sigmoid(scale * logit + offset).
    scale: float = 1
    offset: float = 0
    #: False while the scores are a source's own, and not probabilities.
    calibrated: bool = False
    threshold: Share = 0.5
    #: Whether its heat map was measured, and points at the finding often enough to be drawn.
    heat_map: bool = False
    head: HeadSpec | None = None
    validation: Validation | None = None


class Estimate(Section):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


class Epoch(Section):
    epoch: int
    size: int
    loss: float
    validation_auroc: Share | None


class Step(Section):
    """One command in the making of a bundle."""

    action: str
    data: str | None = None
    images: int | None = None
    settings: dict[str, str | int | float | None] = {}
    measured: dict[str, Estimate | None] = {}
    epochs: tuple[Epoch, ...] = ()


class Manifest(Section):
    format: Literal[1] = 1
    name: Name
    #: A revision number and a digest of the contents, given when the bundle is saved.
    version: Name = "0"
    input_size: int = Field(ge=32, le=2048)
    networks: dict[Name, NetworkSpec]
    findings: dict[Key, FindingSpec]
    screen: ScreenSpec
    history: tuple[Step, ...] = ()
    #: SHA-256 of every other file.
    checksums: dict[Name, str] = {}

    @model_validator(mode="after")
    def _every_finding_has_a_source(self) -> Self:
        if CLASSIFIER not in self.networks:
            raise ValueError(f"no network is named {CLASSIFIER}")
        for key, spec in self.findings.items():
            if not (
                spec.head.network in self.networks if spec.head else key in self.networks[CLASSIFIER].outputs
            ):
                raise ValueError(f"no network scores {key}")
        return self
