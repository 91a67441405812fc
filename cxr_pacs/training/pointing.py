"""`model check-maps`: how often a heat map's peak falls inside a radiologist's box."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.errors import UserError
from cxr_pacs.inference.bundle import Bundle, check_vacant
from cxr_pacs.inference.classifier import Classifier
from cxr_pacs.inference.manifest import Estimate, Step
from cxr_pacs.training.columns import finding_key, suggestion
from cxr_pacs.training.label_table import Locator
from cxr_pacs.training.metrics import bootstrap, ratio
from cxr_pacs.training.scoring import Hardware
from cxr_pacs.training.tables import read_table
from cxr_pacs.training.tensors import read_batches

LEAST_HIT_RATE = 0.5
LEAST_IMAGES = 20
#: NIH's boxes are in the pixels of its 1024 px images.
_FRAME = 1024

#: Left, top, width and height, as shares of the field.
Box = Sequence[float]
Boxes = dict[Path, list[Box]]


def check_maps(bundle: Bundle, table: Path, out: Path, hardware: Hardware) -> Bundle:
    """The next version of a bundle, which draws maps only for the findings whose peaks hit half the time."""
    check_vacant(out)
    boxes = {key: found for key, found in read_boxes(table).items() if len(found) >= LEAST_IMAGES}
    paths = sorted({path for found in boxes.values() for path in found})
    peaks = _peaks(bundle, paths, hardware)
    if not (keys := sorted(boxes.keys() & peaks.keys())):
        raise UserError(
            f"No finding has both a heat map in this model and {LEAST_IMAGES} boxed images in {table}."
        )
    measured: dict[str, Estimate | None] = {}
    findings = dict(bundle.manifest.findings)
    for key in keys:
        rates = hit_rates(boxes[key], peaks[key])
        measured |= {f"{key}.{name}": rate for name, rate in rates.items()}
        trusted = rates["peak"] is not None and rates["peak"].value >= LEAST_HIT_RATE
        findings[key] = findings[key].model_copy(update={"heat_map": trusted})
    step = Step(action="check-maps", data=table.name, images=len(paths), measured=measured)
    return bundle.revise(out, findings=findings, history=(*bundle.manifest.history, step))


def read_boxes(path: Path) -> dict[str, Boxes]:
    """A table in the layout of NIH's BBox_List: file, finding, x, y, width, height."""
    table, locate = read_table(path, ["image_index"]), Locator(path, None)
    boxes: dict[str, Boxes] = defaultdict(lambda: defaultdict(list))
    for line, (name, finding, *cells) in table.rows():
        if (key := finding_key(finding)) is None:
            raise table.fault(line, f"{suggestion(finding)} is not a known finding")
        if (image := locate(name)) is None:
            raise table.fault(line, f"{name} was not found")
        try:
            x, y, width, height = (float(cell.replace(",", ".")) / _FRAME for cell in cells[:4])
        except ValueError as error:
            raise table.fault(line, "a box is four numbers: x, y, width and height") from error
        boxes[key][image].append((x, y, width, height))
    return boxes


def _peaks(bundle: Bundle, paths: Sequence[Path], hardware: Hardware) -> dict[str, dict[Path, NDArray]]:
    classifier = Classifier(bundle, hardware.device, hardware.threads)
    points: dict[str, list[NDArray]] = defaultdict(list)
    for batch in read_batches(paths, classifier.input_size, hardware.threads):
        for key, maps in classifier.logits_and_maps(batch)[1].items():
            points[key] += map(peak, maps)
    return {key: dict(zip(paths, found, strict=True)) for key, found in points.items()}


def peak(cells: NDArray) -> NDArray:
    """The middle of the highest cell, as x and y shares of the field."""
    row, column = divmod(int(cells.argmax()), len(cells))
    return (np.array([column, row]) + 0.5) / len(cells)


def hit_rates(boxes: Boxes, peaks: dict[Path, NDArray]) -> dict[str, Estimate | None]:
    """The peaks' rate, beside that of the one fixed point that is inside the most of these boxes."""
    ramp = np.linspace(0, 1, 65)
    grid = np.stack(np.meshgrid(ramp, ramp), axis=-1).reshape(-1, 2)
    covered = np.array([_inside(grid, found) for found in boxes.values()])
    hits = {
        "peak": np.array([_inside(peaks[path], found) for path, found in boxes.items()]),
        "usual_place": covered[:, covered.sum(0).argmax()],
    }
    # NIH's file names begin with the patient's number.
    patients = np.unique([path.name.partition("_")[0] for path in boxes], return_inverse=True)[1]
    return bootstrap(
        lambda weights: {name: ratio(weights @ hits[name], weights.sum()) for name in hits}, patients
    )


def _inside(points: NDArray, boxes: Sequence[Box]) -> NDArray[np.bool_]:
    return np.any([((points >= (x, y)) & (points <= (x + w, y + h))).all(-1) for x, y, w, h in boxes], axis=0)
