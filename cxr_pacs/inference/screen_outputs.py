"""What the screen's network says of an image."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.inference.assessment import View

FRONTAL, LATERAL, OTHER = (list(View).index(v) for v in (View.FRONTAL_CHEST, View.LATERAL_CHEST, View.OTHER))
#: The number of logits of each field of `Reading`, in order.
HEAD_SIZES = (len(View), 4, 2, 2)


class Reading(NamedTuple):
    """Each field holds the probabilities of its classes along the last axis."""

    view: NDArray
    #: None, one, two or three quarter turns anticlockwise.
    turns: NDArray
    #: No, yes.
    negative: NDArray
    mirrored: NDArray

    @classmethod
    def from_logits(cls, logits: NDArray) -> "Reading":
        heads = np.split(logits, np.cumsum(HEAD_SIZES[:-1]), axis=-1)
        return cls(*(np.exp(head - np.logaddexp.reduce(head, axis=-1, keepdims=True)) for head in heads))
