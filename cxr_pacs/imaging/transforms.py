"""The Modality and VOI transforms of a header (PS3.3 C.11), as functions of a column of values."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset

from cxr_pacs.imaging.header import items, number, numbers, text

Values = NDArray[np.float64]

# Far beyond any real rescale or window, and small enough that no product of two overflows.
_HUGE = 1e30
_MAX_CHOICES = 16


def whole_depth(highest: float) -> int:
    """The top of the smallest whole bit depth, of eight or more, that holds a value."""
    return 2 ** max(8, math.ceil(highest).bit_length()) - 1


def raw_words(dataset: Dataset, keyword: str) -> NDArray[np.uint16]:
    """A binary attribute as unsigned words, whether it was labelled US, SS or OW."""
    element = dataset.get_item(keyword, keep_deferred=True)
    if not isinstance(element, RawDataElement) or not element.value:
        return np.empty(0, np.uint16)
    order = "<" if element.is_little_endian else ">"
    return np.frombuffer(element.value, f"{order}u2", len(element.value) // 2).astype(np.uint16)


@dataclass(frozen=True)
class Rescale:
    slope: float = 1
    intercept: float = 0

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        slope, intercept = number(dataset, "RescaleSlope", 1), number(dataset, "RescaleIntercept", 0)
        return cls(slope if 1 / _HUGE < abs(slope) < _HUGE else 1, intercept if abs(intercept) < _HUGE else 0)

    def __call__(self, values: Values) -> Values:
        return values * self.slope + self.intercept

    def __str__(self) -> str:
        return "" if self == Rescale() else f"rescale by {self.slope:g} and {self.intercept:+g}"


@dataclass(frozen=True, eq=False)
class Lut:
    """A table that trusts its data over its descriptor, whose length and depth are often wrong."""

    name: str
    first: int
    entries: NDArray

    @classmethod
    def of(cls, name: str, item: Dataset) -> Self | None:
        descriptor, entries = raw_words(item, "LUTDescriptor"), raw_words(item, "LUTData")
        if len(descriptor) != 3 or len(entries) < 2 or entries.min() == entries.max():
            return None
        count, first, bits = descriptor.tolist()
        count = count or 2**16
        if bits <= 8 and len(entries) == (count + 1) // 2 and entries.max() > 255:
            return cls(name, first, entries.astype("<u2").view(np.uint8)[:count])
        return cls(name, first, entries[: 2**16])

    def __call__(self, values: Values) -> Values:
        # The first mapped value may be signed or not, whatever its label: take the reading nearer the data.
        middle = (values.min() + values.max() - len(self.entries)) / 2
        readings = (self.first, self.first - 2**16) if self.first >= 2**15 else (self.first,)
        first = min(readings, key=lambda reading: abs(reading - middle))
        return np.interp(values - first, np.arange(len(self.entries)), self.entries)

    def levels(self, values: Values) -> Values:
        return self(values) / whole_depth(int(self.entries.max()))

    def __str__(self) -> str:
        return f"{self.name} of {len(self.entries)} entries"


@dataclass(frozen=True)
class Window:
    centre: float
    width: float
    function: str

    def levels(self, values: Values) -> Values:
        if self.function == "SIGMOID":
            return 0.5 + 0.5 * np.tanh(2 * (values - self.centre) / self.width)
        if self.function == "LINEAR_EXACT" or self.width <= 1:
            return ((values - self.centre) / self.width + 0.5).clip(0, 1)
        return ((values - self.centre + 0.5) / (self.width - 1) + 0.5).clip(0, 1)

    def __str__(self) -> str:
        return f"{self.function.lower().replace('_', ' ')} window at {self.centre:g}, {self.width:g} wide"


def modality_transform(dataset: Dataset) -> Lut | Rescale:
    tables = (Lut.of("modality LUT", item) for item in items(dataset, "ModalityLUTSequence"))
    return next(filter(None, tables), Rescale.of(dataset))


def voi_transforms(dataset: Dataset) -> list[Lut | Window]:
    """The header's well-formed VOI transforms, in the order of preference."""
    tables = [Lut.of("VOI LUT", item) for item in items(dataset, "VOILUTSequence")[:_MAX_CHOICES]]
    function = text(dataset, "VOILUTFunction").upper().replace(" ", "_").partition("\\")[0]
    pairs = zip(
        numbers(dataset, "WindowCenter")[:_MAX_CHOICES], numbers(dataset, "WindowWidth"), strict=False
    )
    windows = [
        Window(centre, width, function if function in ("SIGMOID", "LINEAR_EXACT") else "LINEAR")
        for centre, width in pairs
        if abs(centre) < _HUGE and 1 / _HUGE < width < _HUGE
    ]
    return [*filter(None, tables), *windows]
